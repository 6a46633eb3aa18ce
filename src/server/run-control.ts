import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { messageOf } from "../base/errors.js";
import { stopRun } from "../engine/kill.js";
import type { PlaceOptions } from "../engine/options.js";
import type { Runner } from "../engine/runner.js";
import { readResult } from "../journal/reader.js";
import type { RunResult } from "../journal/result.js";
import { findRunFolder } from "../journal/run-folders.js";
import { loopNames, placesFor, readLoop, settleLoop } from "../loops/index.js";
import { isSearch, type MayView, RunListing, type RunPage, type RunQuery } from "../reports/listing/index.js";
import { computeStats } from "../reports/stats/index.js";
import { MAX_NAME_CHARACTERS, MAX_REASON_CHARACTERS } from "./limits.js";
import { Refusal } from "./refusal.js";
import { queryOf, type RunFilter } from "./run-filter.js";

export { filterOf, type RunFilter, runFilterSchema } from "./run-filter.js";

/** How often a fleet is asked for its list, and how long a page waits for it. */
const REFRESH_MS = 2000;
const FLEET_NOT_COPIED = "Some of the fleet's runs may not have been copied here yet. Search again in a while.";

const unlessBlank = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === "" ? undefined : value), schema.optional());

export const reasonSchema = z.object({ reason: unlessBlank(z.string().trim().max(MAX_REASON_CHARACTERS)) });
export const decisionSchema = reasonSchema.extend({
  commit: z.string().regex(/^[0-9a-f]{40}(?:[0-9a-f]{24})?$/, "must be the whole id of the commit that you reviewed"),
  by: z
    .string()
    .trim()
    .min(1)
    .max(MAX_NAME_CHARACTERS)
    .regex(/^\P{C}*$/u, "must be one line of plain text"),
});

export interface RunControlOptions {
  readonly places: PlaceOptions & { readonly home: string };
  readonly runner: Runner;
  /** Once aborted, no decision is taken. */
  readonly stopping: AbortSignal;
  /** Cancels those under way. */
  readonly cancelling: AbortSignal;
  log(line: string): void;
}

/** What the page and the API can both see of runs, and do to them. */
export class RunControl {
  /** Why the list may lack a fleet's news. */
  staleness: string | undefined;
  readonly #listing: RunListing;
  readonly #decisions = new Set<Promise<unknown>>();
  readonly #refreshing: { runs?: Promise<boolean>; summaries?: Promise<boolean> } = {};

  constructor(readonly options: RunControlOptions) {
    this.#listing = new RunListing(options.places.home);
  }

  async listRuns(query: RunQuery = {}): Promise<RunPage> {
    const copies = isSearch(query) ? "runs" : "summaries";
    this.#refreshing[copies] ??= this.#refresh(copies);
    const isFresh = await Promise.race([this.#refreshing[copies], sleep(REFRESH_MS, false, { ref: false })]);
    const page = await this.#listing.list(query);
    return isFresh || page.gaps === undefined ? page : { ...page, gaps: [...page.gaps, FLEET_NOT_COPIED] };
  }

  findRuns(filter: RunFilter, mayView?: MayView): Promise<RunPage> {
    return this.listRuns({ ...queryOf(filter), mayView });
  }

  async measureRuns(filter: RunFilter, mayView?: MayView): Promise<ReturnType<typeof computeStats>> {
    return computeStats((await this.listRuns({ ...queryOf(filter), offset: 0, limit: undefined, mayView })).runs);
  }

  async listCandidates(query: Parameters<RunListing["candidates"]>[0]) {
    await this.options.runner.refresh();
    return (await this.#listing.candidates(query)).runs;
  }

  async readRun(reference: string): Promise<RunResult> {
    const { runner, places } = this.options;
    await runner.refresh(reference);
    return readResult(findRunFolder(places.home, reference));
  }

  /** Nothing once the loop has been removed. */
  loopOf({ loop }: RunResult) {
    const { places } = this.options;
    return loop && loopNames(places).includes(loop) ? readLoop(places, loop) : undefined;
  }

  /** A loop may have a config of its own. */
  placesOf(result: RunResult): PlaceOptions {
    const loop = this.loopOf(result);
    return loop ? placesFor(loop, this.options.places) : this.options.places;
  }

  stop(reference: string): ReturnType<typeof stopRun> {
    return stopRun(this.options.runner, this.options.places.home, reference);
  }

  /** Everyone shares one token, so `by` is only what the person says, and is recorded with the way that it came. */
  async decide(
    verdict: "approve" | "reject",
    reference: string,
    { commit, reason, by }: z.output<typeof decisionSchema>,
    way: "web page" | "API",
  ): Promise<RunResult> {
    const { runner, places, stopping, cancelling: signal, log } = this.options;
    const { id, loop } = await this.readRun(reference);
    if (stopping.aborted)
      throw new Refusal(503, "serve_failed", "The server is stopping.", "Try again once it is back.");
    const own = loop && loopNames(places).includes(loop) ? readLoop(places, loop) : undefined;
    const deciding = runner[verdict](id, {
      ...(own ? placesFor(own, places) : places),
      commit,
      reason,
      by: `${by} (${way})`,
      signal,
    });
    this.#decisions.add(deciding);
    const result = await deciding.finally(() => this.#decisions.delete(deciding));
    log(`${by} chose to ${verdict} run ${id}: ${result.reason}.`);
    if (own) await settleLoop(places, own.name, { runner }).catch((error) => log(`Loop ${loop}: ${messageOf(error)}`));
    return result;
  }

  async decisionsEnded(): Promise<void> {
    await Promise.allSettled(this.#decisions);
  }

  /** Says whether it worked. */
  async #refresh(copies: "runs" | "summaries"): Promise<boolean> {
    const { runner } = this.options;
    const refreshing = copies === "runs" ? runner.refresh() : runner.fleet?.refreshListing();
    this.staleness = await refreshing?.then(() => undefined, messageOf);
    setTimeout(() => delete this.#refreshing[copies], REFRESH_MS).unref();
    return this.staleness === undefined;
  }
}
