import type { Embedder } from "../src/recall/embeddings.js";
import { DEFAULT_HITS } from "../src/recall/limits.js";
import { docOf, never, searcherIn, seededRandom } from "../test/recall/searching.js";
import { makeTempFolder } from "../test/support/repos.js";
import { interleave, type Row } from "./measure.js";

const [DOCS, PASSAGES_IN_A_DOC, WORDS_IN_A_PASSAGE, VOCABULARY] = [2500, 20, 60, 50_000];
/** As text-embedding-3-small has. */
const DIMENSIONS = 1536;

const centred = seededRandom();
const random = () => centred() + 0.5;
/** By Zipf's law. Rank 30, the commonest that a query here has, is in a sixth of all passages. */
const word = (leastRank = 1) =>
  Math.floor(leastRank * (VOCABULARY / leastRank) ** random())
    .toString(26)
    .replace(/\d/g, (digit) => "qrstuvwxyz"[Number(digit)]!);
const words = (count: number, leastRank?: number) => Array.from({ length: count }, () => word(leastRank)).join(" ");
const makeDoc = (index: number) =>
  docOf(
    `docs/${index}.md`,
    Array.from(
      { length: PASSAGES_IN_A_DOC },
      (_, at) => `## ${words(3)}\n\n${words(WORDS_IN_A_PASSAGE)} getItem${index}x${at}`,
    ).join("\n\n"),
  );

/** Its vectors are made up, and take no time, so that the figures are those beside the embedding. */
const pool = Array.from({ length: 2 ** 20 }, centred);
const embedder: Embedder = {
  name: "made up",
  embed: async (texts) =>
    texts.map(() => Math.floor(random() * (pool.length - DIMENSIONS))).map((at) => pool.slice(at, at + DIMENSIONS)),
};

export default async function measure(): Promise<Row[]> {
  await using folder = makeTempFolder();
  let collection = { documents: Array.from({ length: DOCS }, (_, index) => makeDoc(index)), notes: [] };
  const searcher = searcherIn(folder.path, embedder);
  const ask = async (query: string, asked = searcher) => {
    const { mode, notes, hits } = await asked.search(collection, query, DEFAULT_HITS, never);
    if (mode !== "hybrid" || notes.length > 0 || hits.length === 0) throw new Error(`It fell short. ${notes}`);
  };
  const startedAt = performance.now();
  await ask(words(6, 30));
  const whole = [performance.now() - startedAt];
  const { question, name } = await interleave(20, {
    question: () => ask(words(6, 30)),
    name: () => ask("getItem77x7"),
  });
  const { change } = await interleave(5, {
    change() {
      collection = { documents: collection.documents.with(9, makeDoc(9)), notes: [] };
      return ask(words(6, 30), searcherIn(folder.path, embedder));
    },
  });
  const row = (work: string, ours: number[], reach?: string) => ({
    work: `${work}, 50,000 passages`,
    ours,
    unit: "ms",
    reach,
  });
  return [
    row("`recall` of a question, beside its embedding", question, "under 100 ms"),
    row("`recall` of a name, beside its embedding", name, "under 100 ms"),
    {
      ...row("A run's first `recall` after a one-file change: load, index and answer", change, "under 1 s"),
      beside: "Indexing all of it",
      theirs: whole,
    },
  ];
}
