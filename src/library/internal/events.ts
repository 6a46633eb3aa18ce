import { setImmediate as letOthersRun } from "node:timers/promises";
import { MayflyError } from "../../base/errors.js";
import { ChainChecker } from "../../journal/chain.js";
import { deepFreeze } from "../../journal/frozen.js";
import { lineBatches } from "../../journal/lines.js";
import { readJournalBatches } from "../../journal/reader.js";
import { listRunFolders } from "../../journal/run-folders.js";
import type { RunFolder } from "../../journal/store.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { liesOutside } from "../../reports/audit/period.js";
import { asksWhatWasTouched, compileFilter, type EventFilter } from "../../reports/event-filter.js";
import { RunListing } from "../../reports/listing/index.js";
import { CachedEvents } from "../../reports/search/cached-events.js";
import type { FollowOptions, SearchOptions } from "../options.js";
import type { JournalEvent } from "../results.js";
import { findRun } from "./find-run.js";
import { toEventFilter } from "./queries.js";
import { homeOf, runnerFor } from "./runner.js";
import { watchRun } from "./watch.js";

const published = (event: StoredEvent) => deepFreeze(event) as unknown as JournalEvent;

function refuseDamage(id: string, problem: string): never {
  const remedy = `\`mayfly audit ${id} --events\` shows what can be read of it.`;
  throw new MayflyError("unreadable_journal", `The journal of run ${id} is damaged: ${problem}.`, remedy);
}

/** Gives a function that reads the whole lines that were added since its last call. It checks the hash chain. */
function tail({ id, dir }: RunFolder): () => Generator<StoredEvent[]> {
  const chain = new ChainChecker((code, problem) => code === "journal_torn" || refuseDamage(id, problem), id);
  let offset = 0;
  return function* () {
    let readTo = offset;
    const count = (chunk: Buffer) => {
      readTo += chunk.length;
    };
    for (const lines of lineBatches(dir, count, offset)) {
      const events: StoredEvent[] = [];
      for (const line of lines) {
        // A line with no newline is still being written, or was torn by a crash.
        if (offset + line.length === readTo) return;
        offset += line.length + 1;
        const expected = chain.seq + 1;
        const event = chain.take(line);
        // The checker tells of missing events only when it is asked.
        if (event && event.seq !== expected) chain.end();
        if (event) events.push(event);
      }
      yield events;
    }
  };
}

export async function* follow(id: string, options: FollowOptions): AsyncGenerator<JournalEvent> {
  const { after = 0 } = options;
  const { run, changes } = await watchRun(id, options);
  const readOn = tail(run);
  for await (const _ of changes) {
    for (const events of readOn()) {
      for (const event of events) if (event.seq > after) yield published(event);
      await letOthersRun(undefined, { signal: options.signal });
    }
  }
}

/**
 * The one that is named, or else every run and `exec` that the index does not rule out, oldest first. None lies wholly
 * outside the filter's time. `ruledOut` counts those that were in that time, but need not be read.
 */
export async function runsToSearch(options: SearchOptions, filter: EventFilter) {
  const { run: id, repository, startedBy } = options;
  const kinds = ["runs", "execs"] as const;
  const inTime = (runs: RunFolder[]) => runs.filter((run) => !liesOutside(run, filter));
  if (id !== undefined && (repository ?? startedBy) !== undefined)
    throw new MayflyError(
      "bad_arguments",
      "A repository or a starter chooses among runs, and one run is named.",
      "Search all.",
    );
  if (id !== undefined) return { runs: inTime([await findRun(id, options, kinds)]), ruledOut: 0 };
  await (await runnerFor(options)).fleet?.refreshForSearch();
  const home = homeOf(options);
  if (!asksWhatWasTouched(filter) && (repository ?? startedBy) === undefined)
    return { runs: inTime(listRunFolders(home, kinds).reverse()), ruledOut: 0 };
  const { runs, ruledOut } = await new RunListing(home).candidates({ ...filter, repository, startedBy });
  return { runs: inTime(runs), ruledOut };
}

export async function* search(options: SearchOptions): AsyncGenerator<JournalEvent> {
  const { onProblem = refuseDamage, signal } = options;
  const filter = toEventFilter(options);
  const passes = compileFilter(filter);
  const cached = new CachedEvents(filter, options.onProblem);
  for (const run of (await runsToSearch(options, filter)).runs) {
    for await (const events of readJournalBatches(run.dir, (problem) => onProblem(run.id, problem))) {
      signal?.throwIfAborted();
      for (const event of events) {
        if (passes(event)) yield published(event);
        if (cached.appliesTo(event)) yield* (await cached.behind(run, event)).map(published);
      }
    }
  }
}
