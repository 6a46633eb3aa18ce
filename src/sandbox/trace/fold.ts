import { FOLD_GENERATION_BYTES } from "./limits.js";

const KEY_OVERHEAD_BYTES = 80;

/** Knows repeats. It keeps whole keys and forgets old ones, so it can only err by calling a repeat new. */
export class Fold {
  #recent = new Set<string>();
  #older = new Set<string>();
  #recentBytes = 0;

  isNew(key: string): boolean {
    if (this.#recent.has(key)) return false;
    const isNew = !this.#older.has(key);
    if (this.#recentBytes > FOLD_GENERATION_BYTES) {
      [this.#older, this.#recent, this.#recentBytes] = [this.#recent, new Set(), 0];
    }
    this.#recent.add(key);
    this.#recentBytes += key.length + KEY_OVERHEAD_BYTES;
    return isNew;
  }
}
