import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { packagePath } from "../../src/base/places.js";
import { type Passage, wholeOf } from "../../src/recall/passages.js";
import { makeTempFolder } from "../support/repos.js";
import { loadRealModel, startEmbeddings } from "./embeddings-server.js";
import { CORPORA, type Labelled } from "./labelled-queries.js";
import { docOf, embedderAt, never, searcherIn } from "./searching.js";

const FIRST = 5;

/** How many of the labelled queries each way of searching answers in its first five. */
export async function measureQuality(name: keyof typeof CORPORA) {
  const { byName, byParaphrase } = CORPORA[name];
  const docs = packagePath(CORPORA[name].folder);
  await using folder = makeTempFolder();
  await using endpoint = await startEmbeddings(await loadRealModel());
  const paths = readdirSync(docs, { recursive: true, encoding: "utf8" }).filter((path) => path.endsWith(".md"));
  const documents = paths.sort().map((path) => docOf(path, readFileSync(join(docs, path), "utf8")));
  const collection = { documents, notes: [] };
  const [keyword, hybrid] = [searcherIn(folder.path), searcherIn(folder.path, embedderAt(endpoint.baseUrl))];
  const all = await keyword.keywords.use(documents, never, (index) => [...index.entries.values()].map(index.read));
  const ways: Record<"hybrid" | "keyword" | "vectors", (query: string) => Promise<readonly Passage[]>> = {
    async hybrid(query) {
      const { hits, notes } = await hybrid.search(collection, query, FIRST, never);
      if (notes.length > 0) throw new Error(notes.join(" "));
      return hits;
    },
    keyword: async (query) => (await keyword.search(collection, query, FIRST, never)).hits,
    async vectors(query) {
      const vector = await hybrid.meaning!.embedQuery(query, never);
      return hybrid.keywords.use(documents, never, (index) =>
        hybrid.meaning!.rank(index, vector, FIRST).map(index.read),
      );
    },
  };
  const count = async (queries: Labelled) => {
    const found = { hybrid: 0, keyword: 0, vectors: 0 };
    for (const [query, answer] of queries) {
      const answers = (passage: Passage) => answer.test(wholeOf(passage));
      if (!all.some(answers)) throw new Error(`${name}'s docs no longer answer "${query}". Label it again.`);
      for (const way of ["hybrid", "keyword", "vectors"] as const)
        found[way] += Number((await ways[way](query)).some(answers));
    }
    return found;
  };
  return { passages: all.length, byName: await count(byName), byParaphrase: await count(byParaphrase) };
}
