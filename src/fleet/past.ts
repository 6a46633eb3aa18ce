// The earlier runs that a fleet's machines all recall, and those that were struck.
import { join } from "node:path";
import { MayflyError } from "../base/errors.js";
import { hasJournal } from "../journal/chunks.js";
import { readLastState } from "../journal/reader.js";
import { sameRepository } from "../policy/repositories.js";
import type { SharedPast } from "../recall/index.js";
import { FLEET_SUMMARIES } from "../reports/listing/run-names.js";
import type { Fleet } from "./fleet.js";
import { mirroredUpTo, pull } from "./mirror.js";
import { listAnnounced, runOf } from "./request.js";
import type { Store } from "./store.js";
import { pullSummary } from "./summaries.js";

/** The same on every machine, whatever each has kept or was set to list. */
const PAST_MS = 90 * 86_400e3;
const PULLS_AT_ONCE = 8;

export const strikeInFleet = (store: Store, id: string, note: string): Promise<void> => store.put(`struck/${id}`, note);
export const liftStrikeInFleet = (store: Store, id: string): Promise<void> => store.remove(`struck/${id}`);

/** By its summary, so that no other repository's runs are copied. A run with no summary may be anyone's. */
async function isOfAnother(fleet: Fleet, id: string, repository: string): Promise<boolean> {
  const summary = { id, dir: join(fleet.places.home, FLEET_SUMMARIES, id) };
  if (!hasJournal(summary.dir)) await pullSummary(fleet, id);
  const its = hasJournal(summary.dir) && readLastState(summary).facts.repository;
  return typeof its === "string" && !sameRepository(its, repository);
}

async function gather(fleet: Fleet, repository: string, signal: AbortSignal): Promise<Set<string>> {
  const tickets = await listAnnounced(fleet.store, Date.now() - PAST_MS);
  const ids = new Set(tickets.map(runOf));
  const isCopied = (ticket: string) => Object.hasOwn(mirroredUpTo(fleet, runOf(ticket)).answers, ticket);
  const behind = new Set(tickets.filter((ticket) => !isCopied(ticket)).map(runOf)).values();
  const pullSome = async () => {
    for (const id of behind) {
      signal.throwIfAborted();
      try {
        if (!(await isOfAnother(fleet, id, repository))) await pull(fleet, id);
      } catch (error) {
        // A run whose log no trusted key signed is no part of the past.
        if (!(error instanceof MayflyError) || error.code === "store_failed") throw error;
        ids.delete(id);
      }
    }
  };
  await Promise.all(Array.from({ length: PULLS_AT_ONCE }, pullSome));
  return ids;
}

export const sharedPastOf = (fleet: Fleet): SharedPast => ({
  gather: (repository, signal) => gather(fleet, repository, signal),
  listStruck: () => fleet.store.list("struck/"),
});
