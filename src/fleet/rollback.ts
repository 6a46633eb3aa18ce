// Whoever can write to the store can delete a log's last entries. What is left is still signed, so only a memory that
// is kept elsewhere shows it: a machine's own copy, a request's signature, or Temporal.
import * as z from "zod";
import { MayflyError } from "../base/errors.js";
import type { Position } from "./log.js";

/** An entry that a run's log is known to have had. */
export const landmarkSchema = z.object({ seq: z.int().positive(), hash: z.string().regex(/^[0-9a-f]{64}$/) });
export type Landmark = z.output<typeof landmarkSchema>;

export const landmarkOf = ({ seq, hash }: Position): Landmark | undefined => (seq > 0 ? { seq, hash } : undefined);

export const rolledBack = (id: string, sign: string): MayflyError =>
  new MayflyError(
    "record_changed",
    `The store's log of run ${id} was rolled back: ${sign}.`,
    "Find out who can delete from the store. Restore the log from the bucket's versions, or start a new run.",
  );

/** What Temporal remembers of a run's earlier requests. */
export interface Memory {
  /** Those that a worker answered. */
  readonly served: readonly string[];
  /** Entries that a worker wrote, and that the next one did not find. */
  readonly missed: readonly Landmark[];
}

/** `hashes` are those of the log's entries, in order. */
export const passesThrough = (hashes: readonly string[], { seq, hash }: Landmark): boolean => hashes[seq - 1] === hash;

export const fitsMemory = ({ answers }: Position, hashes: readonly string[], { served, missed }: Memory): boolean =>
  served.every((ticket) => Object.hasOwn(answers, ticket)) && missed.every((each) => passesThrough(hashes, each));
