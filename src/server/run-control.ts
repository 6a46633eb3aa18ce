import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "hono";
import * as z from "zod";
import { messageOf } from "../base/errors.js";
import { parseMilliseconds } from "../base/units.js";
import { stopRun } from "../engine/kill.js";
import type { PlaceOptions } from "../engine/options.js";
import type { Runner } from "../engine/runner.js";
import { readResult } from "../journal/reader.js";
import type { RunResult } from "../journal/result.js";
import { findRunFolder } from "../journal/run-folders.js";
import { loopNames, placesFor, readLoop, settleLoop } from "../loops/index.js";
import { RunListing, type RunPage, type RunQuery, STATE_WORDS } from "../reports/listing/index.js";
import { computeStats } from "../reports/stats/index.js";
import { MAX_NAME_CHARACTERS, MAX_REASON_CHARACTERS, MAX_RUNS_IN_A_REPLY, RUNS_IN_A_PAGE } from "./limits.js";
import { checked, Refusal } from "./refusal.js";

/** How often a fleet is asked for its list, and how long a page waits for it. */
const REFRESH_MS = 2000;

const unlessBlank = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === "" ? undefined : value), schema.optional());
const name = unlessBlank(z.string().max(200));

export const runFilterSchema = z.object({
  state: unlessBlank(z.enum(STATE_WORDS)),
  /** Part of a run's id, name or branch. */
  q: name,
  task: name,
  loop: name,
  agent: name,
  since: unlessBlank(z.string().refine((text) => parseMilliseconds(text), "must be a time such as 24h or 7d")),
  offset: z.coerce.number().int().min(0).default(0),
  limit: z.coerce.number().int().min(1).max(MAX_RUNS_IN_A_REPLY).default(RUNS_IN_A_PAGE),
});
export type RunFilter = z.output<typeof runFilterSchema>;

export const filterOf = (c: Context): RunFilter => checked(runFilterSchema, c.req.query());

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

const queryOf = ({ state, task, loop, agent, since }: RunFilter): RunQuery => ({
  ...{ task, loop, agent },
  states: state ? [state] : [],
  sinceMs: since ? Date.now() - (parseMilliseconds(since) ?? 0) : undefined,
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
  #refreshing: Promise<void> | undefined;

  constructor(readonly options: RunControlOptions) {
    this.#listing = new RunListing(options.places.home);
  }

  async listRuns(query?: RunQuery): Promise<RunPage> {
    this.#refreshing ??= this.#refresh();
    await Promise.race([this.#refreshing, sleep(REFRESH_MS, undefined, { ref: false })]);
    return this.#listing.list(query);
  }

  async findRuns(filter: RunFilter): Promise<RunPage> {
    const page = await this.listRuns(queryOf(filter));
    const part = filter.q?.trim().toLowerCase();
    const runs = part
      ? page.runs.filter(({ id, name, branch }) => `${id} ${name} ${branch ?? ""}`.toLowerCase().includes(part))
      : page.runs;
    return { ...page, total: runs.length, runs: runs.slice(filter.offset, filter.offset + filter.limit) };
  }

  async measureRuns(filter: RunFilter): Promise<ReturnType<typeof computeStats>> {
    return computeStats((await this.listRuns(queryOf(filter))).runs);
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

  async #refresh(): Promise<void> {
    this.staleness = await this.options.runner.refresh().then(() => undefined, messageOf);
    setTimeout(() => (this.#refreshing = undefined), REFRESH_MS).unref();
  }
}
