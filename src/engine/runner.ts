import type { PublicKey } from "../attest/receipt/keys.js";
import type { RunResult } from "../journal/result.js";
import type { Order } from "./grants/orders.js";
import type { DecisionOptions, ResumeOptions, RunOptions } from "./options.js";

/** A run that was killed before any worker had begun it. */
export interface Withdrawn {
  readonly withdrawn: string;
}

/** What reaches a fleet's workers, where a local run's controller is reached through the home. */
export interface FleetControl {
  /** Gives nothing if no worker has the run, and none is about to. */
  kill(id: string): Promise<RunResult | Withdrawn | undefined>;
  /** Resolves when the runs that were live have stopped, or are taken not to answer. */
  freeze(note: string): Promise<{ readonly stopped: readonly string[]; readonly problems: readonly string[] }>;
  /** Like `refresh()`, but copies only what a listing shows of each run. */
  refreshListing(): Promise<void>;
  /** Like `refresh()`, but with every run since the last search, however old. */
  refreshForSearch(): Promise<void>;
  /** For the worker that has the run, or the next to have it. Gives a way to take it back. */
  sendOrder(id: string, order: Order): Promise<() => Promise<void>>;
  /** Whether it was frozen. */
  liftFreeze(): Promise<boolean>;
  /** As of the last refresh. True also while the run is between two workers, when its state says `blocked`. */
  isUnderWay(id: string): boolean;
  trustedKeys(): readonly PublicKey[];
}

/** Whatever drives runs: this process, or a fleet. Each resolves once the run's folder is in the local home. */
export interface Runner {
  readonly fleet?: FleetControl;
  run(options: RunOptions): Promise<RunResult>;
  resume(id: string, options: ResumeOptions): Promise<RunResult>;
  approve(id: string, options: DecisionOptions): Promise<RunResult>;
  reject(id: string, options: DecisionOptions): Promise<RunResult>;
  /** Brings the local home up to date with what other machines have recorded: of one run, or else of the list. */
  refresh(id?: string): Promise<void>;
}
