import type { PublicKey } from "../attest/receipt/keys.js";
import type { RunFacts } from "../journal/result.js";
import type { RunFolder } from "../journal/store.js";
import type { SharedPast } from "../recall/index.js";

/** The part of a live run that its replica uses. */
export interface ReplicatedRun {
  readonly facts: RunFacts;
  redact(text: string): string;
  stop(reason: unknown): void;
}

/** A copy of a run's folder that outlives this machine, so that another machine can carry the run on. */
export interface Replica {
  /** Where the run is driven. */
  readonly folder: RunFolder;
  /** Stands in the journal in place of a process id, which means nothing elsewhere. */
  readonly controller: string;
  /** How many controllers the run has had, this one included. */
  readonly controllerCount: number;
  /** Those of the machines whose checkpoints are trusted. */
  readonly keys: readonly PublicKey[];
  readonly past?: SharedPast | undefined;
  /** From here on, the replica stops the run when it is told to, or cannot be written. */
  attach(run: ReplicatedRun): void;
  /** Resolves once the folder, as it is now, is copied. Rejects, for good, if it cannot be or the run has moved on. */
  save(): Promise<void>;
  /** Does not wait for the next look at whether the run was killed or the fleet frozen. */
  lookForStop(): Promise<void>;
}
