// The half of a search that goes by meaning: it keeps the passages' vectors current, and finds the nearest.
import { join } from "node:path";
import { type Embedder, EndpointFault } from "./embeddings.js";
import { nameFor } from "./folders.js";
import type { Contents, Entry } from "./keyword-index.js";
import { BATCH_EMBEDDING_TIMEOUT_MS, EMBEDDING_BATCH, QUERY_EMBEDDING_TIMEOUT_MS } from "./limits.js";
import { asProse } from "./passages.js";
import { findNearest, type Vector, VectorFile } from "./vectors.js";

/** A text that the endpoint refuses is halved, down to this. */
const MIN_SHORTENED_CHARACTERS = 100;

/** Which passages have a vector. */
interface Coverage {
  readonly entries: Contents["entries"];
  readonly embedded: readonly { readonly entry: Entry; readonly vector: Vector }[];
  readonly missing: readonly Entry[];
}

export class MeaningIndex {
  #file: VectorFile | undefined;
  #coverage: Coverage | undefined;

  constructor(
    private readonly folder: string,
    private readonly embedder: Embedder,
  ) {}

  /** Comes first, as it tells how many dimensions the model has. */
  async embedQuery(query: string, signal: AbortSignal): Promise<Vector> {
    const [numbers = []] = await this.embedder.embed([asProse(query) || query], QUERY_EMBEDDING_TIMEOUT_MS, signal);
    if (this.#file?.dimensions !== numbers.length) {
      this.#file = await VectorFile.open(join(this.folder, nameFor(this.embedder.name)), numbers.length);
      this.#coverage = undefined;
    }
    return this.#file.encode(numbers);
  }

  cover({ entries }: Contents): Coverage {
    if (this.#coverage?.entries === entries) return this.#coverage;
    const [embedded, missing]: [Coverage["embedded"][number][], Entry[]] = [[], []];
    for (const entry of entries.values()) {
      const vector = this.#file?.get(entry.hash);
      if (vector) embedded.push({ entry, vector });
      else missing.push(entry);
    }
    this.#coverage = { entries, embedded, missing };
    return this.#coverage;
  }

  rank(contents: Contents, query: Vector, count: number): Entry[] {
    return findNearest(this.cover(contents).embedded, query, count).map(({ entry }) => entry);
  }

  /** Takes texts by their hashes, and starts no call once `isLate`. What it has embedded is kept, even if it rejects. */
  async embedPassages(texts: ReadonlyMap<string, string>, isLate: () => boolean, signal: AbortSignal): Promise<void> {
    const file = this.#file;
    if (!file) throw new TypeError("No query was embedded");
    const embed = async (batch: (readonly [hash: string, text: string])[]): Promise<void> => {
      if (isLate()) return;
      try {
        const vectors = await this.embedder.embed(
          batch.map(([, text]) => text),
          BATCH_EMBEDDING_TIMEOUT_MS,
          signal,
        );
        if (vectors.some(({ length }) => length !== file.dimensions))
          throw new EndpointFault("sent vectors of two sizes");
        this.#coverage = undefined;
        await file.add(new Map(batch.map(([hash], index) => [hash, vectors[index] ?? []])), signal);
      } catch (error) {
        if (!(error instanceof EndpointFault && error.details.isTooMuch)) throw error;
        if (batch.length > 1) {
          await embed(batch.slice(0, batch.length >> 1));
          return embed(batch.slice(batch.length >> 1));
        }
        const [hash = "", text = ""] = batch[0] ?? [];
        if (text.length < 2 * MIN_SHORTENED_CHARACTERS) throw error;
        await embed([[hash, [...text].slice(0, [...text].length >> 1).join("")]]);
      }
    };
    const all = [...texts];
    for (let start = 0; start < all.length; start += EMBEDDING_BATCH)
      await embed(all.slice(start, start + EMBEDDING_BATCH));
  }

  async prune(signal: AbortSignal): Promise<void> {
    if (this.#coverage)
      await this.#file?.prune(
        this.#coverage.embedded.map(({ vector }) => vector),
        signal,
      );
  }
}
