import { dirname, join } from "node:path";
import { hasJournal } from "../../journal/chunks.js";
import { isRunId, type RunFolder } from "../../journal/store.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { scanJournal } from "../audit/scan.js";
import { asksWhatWasTouched, compileFilter, type EventFilter } from "../event-filter.js";
import { cacheEntryOf, makerOf } from "./derive.js";
import { MAX_REMEMBERED_EVENTS } from "./limits.js";

/** Finds what a set-up did for the runs that restored it from the cache, in the journal of the run that made it. */
export class CachedEvents {
  readonly #isWanted: (event: StoredEvent) => boolean;
  readonly #passes: (event: StoredEvent) => boolean;
  readonly #known = new Map<string, StoredEvent[] | undefined>();
  #remembered = 0;

  constructor(
    private readonly filter: EventFilter,
    private readonly onGap: (runId: string, problem: string) => void = () => {},
  ) {
    // The time and the phase that count are those of the restoring.
    this.#isWanted = compileFilter({ ...filter, sinceMs: undefined, untilMs: undefined, phase: undefined });
    this.#passes = compileFilter(filter);
  }

  /** Only a search for something that was touched looks behind the cache. */
  appliesTo({ type }: StoredEvent): boolean {
    return type === "setup.restored" && asksWhatWasTouched(this.filter);
  }

  /** The matching events, as if this run had made them when it restored the set-up, each with `cachedBy`. */
  async behind(run: RunFolder, restoring: StoredEvent): Promise<StoredEvent[]> {
    const entry = cacheEntryOf(restoring);
    const cachedBy = makerOf(entry);
    const events = this.#known.has(entry) ? this.#known.get(entry) : await this.#read(run, entry);
    if (events === undefined) this.onGap(run.id, `its set-up was cached by run ${cachedBy}, which is gone or damaged`);
    const { time, phase } = restoring;
    return (events ?? []).map((event) => ({ ...event, runId: run.id, time, phase, cachedBy })).filter(this.#passes);
  }

  async #read({ dir }: RunFolder, entry: string): Promise<StoredEvent[] | undefined> {
    const id = makerOf(entry);
    const maker = { id, dir: join(dirname(dirname(dir)), "runs", id) };
    const wanted: StoredEvent[] = [];
    let phase: string | undefined;
    if (isRunId(id) && hasJournal(maker.dir)) {
      await scanJournal(maker, (event) => {
        if (event.type === "setup.cached" && cacheEntryOf(event) === entry) phase = event.phase;
        else if (event.phase.endsWith("setup") && this.#isWanted(event)) wanted.push(event);
      });
    }
    const events = phase === undefined ? undefined : wanted.filter((event) => event.phase === phase);
    this.#remembered += wanted.length;
    if (this.#remembered <= MAX_REMEMBERED_EVENTS) this.#known.set(entry, events);
    return events;
  }
}
