import { createHash } from "node:crypto";
import type { Document } from "../../src/recall/document.js";
import { createEmbedder, type Embedder, type Reserve } from "../../src/recall/embeddings.js";
import { Searcher } from "../../src/recall/searcher.js";

export const never = new AbortController().signal;

export const docOf = (path: string, content: string): Document => ({
  key: `${path} ${createHash("sha1").update(content).digest("hex")}`,
  read: async () => [{ kind: "doc", title: path, content }],
  describe: async () => ({ path, blob: "" }),
});

export const embedderAt = (baseUrl: string, reserve: Reserve = async () => () => {}) =>
  createEmbedder(
    { url: `${baseUrl}/embeddings`, model: "local", key: undefined },
    { upstream: { connectTo: new Map() }, models: undefined },
    reserve,
  );

export const searcherIn = (folder: string, embedder?: Embedder, embeddingTimeMs = Number.POSITIVE_INFINITY) =>
  new Searcher({ folder, name: "test", embedder, embeddingTimeMs, warn() {} });

/** Its numbers lie between -0.5 and 0.5. */
export function seededRandom(): () => number {
  let state = 1;
  return () => {
    state = (state * 48271) % 2147483647;
    return state / 2147483647 - 0.5;
  };
}
