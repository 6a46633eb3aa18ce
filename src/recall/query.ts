import { MAX_HITS, MAX_QUERIES_PER_MINUTE, MAX_QUERY_CHARACTERS } from "./limits.js";

/** A preset's task is planned only with a prompt, which may be left to `run --prompt`. No search reads it. */
export const STAND_IN_PROMPT = "Search";

interface Refusal {
  readonly problem: string;
  readonly remedy: string;
}

/** What it gives counts a query, or refuses it. One that is refused does not count. */
export function createRateLimit(nowMs = () => performance.now()): () => Refusal | undefined {
  let recent: number[] = [];
  return () => {
    recent = recent.filter((atMs) => nowMs() - atMs < 60_000);
    if (recent.length < MAX_QUERIES_PER_MINUTE) return void recent.push(nowMs());
    return {
      problem: `There were ${MAX_QUERIES_PER_MINUTE} queries in the last minute.`,
      remedy: "Wait, and ask again.",
    };
  };
}

/** Why this cannot be searched for, and what to do, if it cannot. */
export function queryProblem(query: string, count: number): Refusal | undefined {
  if (query.length > MAX_QUERY_CHARACTERS)
    return { problem: `The query is over ${MAX_QUERY_CHARACTERS} characters.`, remedy: "Ask for one thing at a time." };
  if (!/[\p{L}\p{N}]/u.test(query))
    return { problem: "The query has no word.", remedy: "Give a name, such as validateToken, or a question." };
  if (Number.isInteger(count) && count >= 1 && count <= MAX_HITS) return undefined;
  return { problem: "That is no number of hits that can be given.", remedy: `Give -n a number from 1 to ${MAX_HITS}.` };
}
