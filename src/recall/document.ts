import type { Text } from "./passages.js";

/** Where a hit is from, and when that last changed. */
export type Provenance =
  | {
      readonly path: string;
      readonly blob: string;
      /** Absent if git could not say. */
      readonly time?: string | undefined;
      /** The history is cut off, so the file may be older. */
      readonly mayBeOlder?: boolean | undefined;
    }
  | { readonly run: string; readonly task: string; readonly outcome: string; readonly time: string };

/** A doc or an earlier run that the asker may read. */
export interface Document {
  /** Differs whenever the texts do. */
  readonly key: string;
  /** Called only if the index lacks the key. */
  read(): Promise<Text[]>;
  /** Called only for a hit. */
  describe(): Promise<Provenance>;
}

/** Some documents, and a sentence on each thing that was left out for its size or by a fault. */
export interface Collection {
  readonly documents: readonly Document[];
  readonly notes: readonly string[];
}
