// Hybrid search over some documents: BM25 and vectors, fused by reciprocal rank.
import { join } from "node:path";
import type { Collection, Document, Provenance } from "./document.js";
import { type Embedder, EndpointFault } from "./embeddings.js";
import { FUSED_RANKS, fuse } from "./fusion.js";
import { type Entry, KeywordIndex, type OpenIndex } from "./keyword-index.js";
import { ENDPOINT_REST_MS, MAX_PASSAGES } from "./limits.js";
import { MeaningIndex } from "./meaning.js";
import { type Kind, type Passage, proseOf } from "./passages.js";
import { termsOfQuery } from "./terms.js";
import type { Vector } from "./vectors.js";

/** A person wrote these. All else may be an agent's, or the output of its code. */
const BY_PEOPLE: readonly Kind[] = ["doc", "prompt", "review"];
/** The index is not held while these are embedded. */
const PASSAGES_PER_ROUND = 512;

export type Hit = Passage & Provenance & { readonly untrusted: boolean };

export interface Answer {
  readonly mode: "hybrid" | "keyword";
  readonly hits: readonly Hit[];
  /** A sentence on each way in which the search fell short. */
  readonly notes: readonly string[];
}

export interface SearcherOptions {
  /** One repository's. */
  readonly folder: string;
  /** Askers who may read different things have different names here, or each would undo the other's index. */
  readonly name: string;
  readonly embedder: Embedder | undefined;
  /** How long one query may go on embedding passages. */
  readonly embeddingTimeMs: number;
  /** For the operator. */
  warn(sentence: string): void;
  onProgress?(line: string): void;
}

function rankByKeyword(index: OpenIndex, query: string): { ranking: Entry[]; exact: ReadonlySet<Entry> } {
  const { names, words } = termsOfQuery(query);
  const named = index.rank(names, FUSED_RANKS);
  const ranking = fuse([index.rank([...names, ...words], FUSED_RANKS), named]);
  // A query that is one name wants the passages that have that name, before any that have its parts.
  const isOneName = !/\s/.test(query) && names.length > 0;
  return { ranking, exact: new Set(isOneName ? index.rank(names.slice(0, 1), FUSED_RANKS) : []) };
}

/** Takes one query at a time. */
export class Searcher {
  readonly keywords: KeywordIndex;
  readonly meaning: MeaningIndex | undefined;
  #lastFault: { readonly fault: EndpointFault; readonly atMs: number } | undefined;

  constructor(private readonly options: SearcherOptions) {
    const { folder, name, embedder } = options;
    this.keywords = new KeywordIndex(join(folder, `${name}.sqlite`));
    this.meaning = embedder && new MeaningIndex(folder, embedder);
  }

  async search(
    { documents, notes: given }: Collection,
    query: string,
    count: number,
    signal: AbortSignal,
  ): Promise<Answer> {
    const { meaning } = this;
    if (this.#lastFault && performance.now() - this.#lastFault.atMs > ENDPOINT_REST_MS) this.#lastFault = undefined;
    const vector = meaning && (await this.#unlessFaulty(() => meaning.embedQuery(query, signal)));
    const look = () => this.keywords.use(documents, signal, (index) => this.#look(index, query, vector, count));
    let found = await look();
    if (meaning && found.missing > 0) {
      await this.#unlessFaulty(() => this.#embedMissing(meaning, documents, signal));
      found = await look();
    }
    await meaning?.prune(signal);

    const { passages, missing, total, isFull } = found;
    const why = this.#lastFault && `the embeddings endpoint ${this.#lastFault.fault.message}`;
    const isHybrid = vector !== undefined && (missing < total || total === 0);
    const notes = [
      !isHybrid &&
        `Searched by keyword only, as ${why ?? (meaning ? "no passage is embedded yet" : "the config names no embeddings endpoint")}.`,
      isHybrid &&
        missing > 0 &&
        `${missing} of ${total} passages were searched by keyword only, as ${why ?? "they are not embedded yet"}.`,
      isFull && `The index is full at ${MAX_PASSAGES} passages, so some docs or runs are left out.`,
    ].filter((note) => typeof note === "string");
    const hits = await Promise.all(
      passages.map(async ({ passage, document }) => ({
        ...passage,
        ...(await document.describe()),
        untrusted: !BY_PEOPLE.includes(passage.kind),
      })),
    );
    return { mode: isHybrid ? "hybrid" : "keyword", hits, notes: [...notes, ...given] };
  }

  #look(index: OpenIndex, query: string, vector: Vector | undefined, count: number) {
    const { ranking, exact } = rankByKeyword(index, query);
    const nearest = (vector && this.meaning?.rank(index, vector, FUSED_RANKS)) ?? [];
    const fused = fuse([ranking, nearest]);
    const passages: { passage: Passage; document: Document }[] = [];
    const shown = new Set<string>();
    for (const entry of [...fused.filter((each) => exact.has(each)), ...fused]) {
      if (passages.length === count) break;
      // A loop's turns all have the same prompt, which would fill the answer.
      if (shown.has(entry.hash)) continue;
      shown.add(entry.hash);
      passages.push({ passage: index.read(entry), document: entry.document });
    }
    const missing = (vector && this.meaning?.cover(index).missing.length) ?? 0;
    return { passages, missing, total: index.entries.size, isFull: index.isFull };
  }

  async #embedMissing(meaning: MeaningIndex, documents: readonly Document[], signal: AbortSignal): Promise<void> {
    const lateAtMs = performance.now() + this.options.embeddingTimeMs;
    const isLate = () => performance.now() >= lateAtMs;
    while (!isLate()) {
      const texts = await this.keywords.use(documents, signal, (index) => {
        const { missing } = meaning.cover(index);
        if (missing.length > PASSAGES_PER_ROUND / 4) this.options.onProgress?.(`Embedding ${missing.length} passages.`);
        return new Map(missing.slice(0, PASSAGES_PER_ROUND).map((entry) => [entry.hash, proseOf(index.read(entry))]));
      });
      if (texts.size === 0) return;
      await meaning.embedPassages(texts, isLate, signal);
    }
  }

  async #unlessFaulty<Value>(work: () => Promise<Value>): Promise<Value | undefined> {
    try {
      return this.#lastFault ? undefined : await work();
    } catch (fault) {
      if (!(fault instanceof EndpointFault)) throw fault;
      this.#lastFault = { fault, atMs: performance.now() };
      const { forOperator = "" } = fault.details;
      this.options.warn(
        `Recall fell back on keywords, as the embeddings endpoint ${fault.message}. ${forOperator}`.trim(),
      );
      return undefined;
    }
  }
}
