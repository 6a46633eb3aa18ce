// What a task's agent would find with `recall`, for a person.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { MayflyError } from "../base/errors.js";
import { outsideAnyRun } from "../engine/forge/lookups.js";
import { fetchSource } from "../engine/forge/open.js";
import { ForgeSession } from "../engine/forge/session.js";
import type { Plan } from "../engine/plan.js";
import { askerOf } from "../engine/recall/asker.js";
import { isJailed } from "../jail/spawn.js";
import type { Spend } from "../journal/events/models.js";
import { createEmbedder, type Reserve } from "../recall/embeddings.js";
import { Recall, type SharedPast } from "../recall/index.js";
import { asOneLine } from "../recall/passages.js";
import { queryProblem } from "../recall/query.js";
import type { Answer } from "../recall/searcher.js";
import { planHiding } from "../repo/history.js";
import { startInspector } from "../repo/inspector.js";
import { maskCredentials } from "../repo/scanning.js";

export interface SearchOptions {
  readonly query: string;
  readonly count: number;
  readonly shared: SharedPast | undefined;
  /** Default: the embeddings have no cap. */
  readonly reserve?: Reserve;
  /** Default: until every passage is embedded. */
  readonly embeddingTimeMs?: number;
  readonly signal: AbortSignal;
  say(line: string): void;
}

export interface SearchResult extends Answer {
  readonly version: 1;
  readonly query: string;
  /** On embeddings. No run pays for it. */
  readonly spend: Spend;
}

async function openBase(plan: Plan, scratch: string, { signal, say }: SearchOptions) {
  const lender = {
    ...outsideAnyRun(plan.places.home, signal),
    facts: {},
    warn: (...lines: string[]) => say(lines.join(" ")),
  };
  const forge = plan.forge?.needs.includes("fetch")
    ? await ForgeSession.open(lender, plan, { ...plan.forge, needs: ["fetch"] })
    : undefined;
  return fetchSource(plan, forge, scratch, signal);
}

export async function searchAsTask(plan: Plan, options: SearchOptions): Promise<SearchResult> {
  const { count, embeddingTimeMs = Infinity, reserve: reserveWithinCap = async () => () => {}, signal, say } = options;
  const { config, places } = plan;
  const refusal = queryProblem(asOneLine(options.query), count);
  if (refusal) throw new MayflyError("bad_arguments", refusal.problem, refusal.remedy);
  await using inspector = startInspector({
    isJailed: isJailed(config),
    cache: places.cache,
    readable: [],
    writable: [],
  });
  const mask = (text: string) =>
    maskCredentials(text, { inspector, placeholders: [], waivers: config.scan?.waive ?? [] });
  const scratch = mkdtempSync(join(tmpdir(), "mayfly-search-"));
  using _scratch = { [Symbol.dispose]: () => rmSync(scratch, { recursive: true, force: true }) };
  await using source = await openBase(plan, scratch, options);
  const { files, withholding } = await planHiding(source, plan.grant.files, signal);

  let spend: Spend = { tokens: 0, usd: 0 };
  const reserve: Reserve = async (worst) => {
    const settle = await reserveWithinCap(worst, signal);
    if (settle === undefined) return undefined;
    return (cost) => {
      spend = { tokens: spend.tokens + cost.tokens, usd: spend.usd + cost.usd };
      return settle(cost);
    };
  };
  const recall = new Recall({
    ...askerOf(plan),
    source,
    hiding: { ...withholding, files },
    shared: options.shared,
    isWanted: () => true,
    mask,
    embedder: config.embeddings && createEmbedder(config.embeddings, config, reserve),
    embeddingTimeMs,
    warn: say,
    onProgress: say,
    signal,
  });
  const query = await mask(asOneLine(options.query));
  const answer = await recall.search(query, count);
  return { version: 1, query, ...answer, spend };
}
