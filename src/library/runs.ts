// Runs that exist, whichever process started them. With a fleet in the config, these reach the fleet's runs too.
// An `id` is a run's id, a unique start of one, or `last`.
import { readKeptText as readText } from "../journal/kept-text.js";
import { exitCodeOf as codeOf } from "../journal/result.js";
import { checked, guarded, guardedEach } from "./internal/edge.js";
import { findRun } from "./internal/find-run.js";
import { homeOf, runnerFor } from "./internal/runner.js";
import type { FollowOptions, ListOptions, ReadOptions, SearchOptions, VerifyOptions } from "./options.js";
import type { Audit, JournalEvent, RunList, RunResult, Verification, WithdrawnRun } from "./results.js";

export const listRuns = (options: ListOptions = {}): Promise<RunList> =>
  guarded(async () => {
    const given = checked("list", options);
    const query = (await import("./internal/queries.js")).toRunQuery(given);
    await (await runnerFor(given)).fleet?.refreshListing();
    const { RunListing } = await import("../reports/listing/index.js");
    const { runs, total, unreadable } = await new RunListing(homeOf(given)).list(query);
    return { runs, total, unreadable };
  });

/** A run's result or, while it is live, all that is known so far. */
export const showRun = (id: string, options: ReadOptions = {}): Promise<RunResult> =>
  guarded(async () => {
    const run = await findRun(checked("id", id), checked("read", options));
    return (await import("../journal/recovery.js")).readCurrentResult(run);
  });

/** A run's events from the first, and then each new one, until the run is no longer live. */
export const followRun = (id: string, options: FollowOptions = {}): AsyncGenerator<JournalEvent, void> =>
  guardedEach(
    async () => (await import("./internal/events.js")).follow(checked("id", id), checked("follow", options)),
    options?.signal,
  );

/** Resolves once the run has cleaned up. Rejects as `wrong_state` if it is not live. */
export const stopRun = (id: string, options: ReadOptions = {}): Promise<RunResult | WithdrawnRun> =>
  guarded(async () => {
    const given = checked("read", options);
    return (await import("../engine/kill.js")).stopRun(await runnerFor(given), homeOf(given), checked("id", id));
  });

/** The hosts, files, programs, secrets and models that a run touched, and what it was refused. */
export const auditRun = (id: string, options: ReadOptions = {}): Promise<Audit> =>
  guarded(async () => {
    const run = await findRun(checked("id", id), checked("read", options), ["runs", "execs"]);
    return (await import("../reports/audit/digest.js")).digestRun(run);
  });

/** The events that pass the filters, in one run or in all, oldest run first. */
export const searchEvents = (options: SearchOptions = {}): AsyncGenerator<JournalEvent, void> =>
  guardedEach(async () => (await import("./internal/events.js")).search(checked("search", options)), options?.signal);

/** Checks a run's record or a commit's receipt, offline. A bad record is a value. */
export const verifyEvidence = (options: VerifyOptions): Promise<Verification> =>
  guarded(async () => (await import("../ops/verify.js")).verifyEvidence(checked("verify", options)));

/** What `mayfly run` exits with for this result. */
export const exitCodeOf: (result: Pick<RunResult, "reason">) => number = codeOf;

/** The text of a result's `report` or `memory`, checked against its hash. It came from a sandbox. */
export const readKeptText: (dir: string, kept: NonNullable<RunResult["report"]>) => string = readText;
