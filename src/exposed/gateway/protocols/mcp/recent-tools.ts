import { LIST_REUSE_MS, MAX_KNOWN_TOOLS } from "./limits.js";

/** The tools that were found unchanged a moment ago, so that a burst of calls costs one list. */
export class RecentTools {
  #freshUntil = new Map<string, number>();

  has(key: string): boolean {
    return performance.now() < (this.#freshUntil.get(key) ?? 0);
  }

  /** Call it before the list is asked for. What it gives takes the list's `ttlMs`, and is void after a `forget`. */
  expect(key: string): (ttlMs: unknown) => void {
    const [freshUntil, askedAt] = [this.#freshUntil, performance.now()];
    return (ttlMs) => {
      if (freshUntil.size >= MAX_KNOWN_TOOLS) freshUntil.clear();
      freshUntil.set(key, askedAt + (typeof ttlMs === "number" ? Math.min(ttlMs, LIST_REUSE_MS) : LIST_REUSE_MS));
    };
  }

  forget(): void {
    this.#freshUntil = new Map();
  }
}
