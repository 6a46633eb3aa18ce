import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../base/errors.js";
import type { PlaceOptions } from "../engine/options.js";
import type { Runner } from "../engine/runner.js";
import { readResult } from "../journal/reader.js";
import type { RunResult } from "../journal/result.js";
import { findRunFolder } from "../journal/run-folders.js";
import { loopNames, placesFor, readLoop } from "../loops/index.js";
import { isSearch, RunListing, type RunPage, type RunQuery } from "../reports/listing/index.js";

/** How often a fleet is asked for its list, and how long a page waits for it. */
const REFRESH_MS = 2000;
const FLEET_NOT_COPIED = "Some of the fleet's runs may not have been copied here yet. Search again in a while.";

export interface RunControlOptions {
  readonly places: PlaceOptions & { readonly home: string };
  readonly runner: Runner;
  /** Once aborted, no decision is taken. */
  readonly stopping: AbortSignal;
  /** Cancels those under way. */
  readonly cancelling: AbortSignal;
  log(line: string): void;
}

/** Reads runs for the server itself, whatever their repository. A request goes through `Actions`. */
export class RunControl {
  /** Why the list may lack a fleet's news. */
  staleness: string | undefined;
  readonly #listing: RunListing;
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

  async listCandidates(query: Parameters<RunListing["candidates"]>[0]) {
    await this.options.runner.fleet?.refreshForSearch();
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

  /** Says whether it worked. */
  async #refresh(copies: "runs" | "summaries"): Promise<boolean> {
    const { runner } = this.options;
    const refreshing = copies === "runs" ? runner.fleet?.refreshForSearch() : runner.fleet?.refreshListing();
    this.staleness = await refreshing?.then(() => undefined, messageOf);
    setTimeout(() => delete this.#refreshing[copies], REFRESH_MS).unref();
    return this.staleness === undefined;
  }
}
