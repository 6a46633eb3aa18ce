// The earlier runs that a fleet's machines all recall, and those that were struck.
import { MayflyError } from "../base/errors.js";
import type { SharedPast } from "../recall/index.js";
import type { Fleet } from "./fleet.js";
import { mirroredUpTo, pull } from "./mirror.js";
import { listAnnounced, runOf } from "./request.js";
import type { Store } from "./store.js";

/** The same on every machine, whatever each has kept or was set to list. */
const PAST_MS = 90 * 86_400e3;
const PULLS_AT_ONCE = 8;

export const strikeInFleet = (store: Store, id: string, note: string): Promise<void> => store.put(`struck/${id}`, note);
export const liftStrikeInFleet = (store: Store, id: string): Promise<void> => store.remove(`struck/${id}`);

async function gather(fleet: Fleet, signal: AbortSignal): Promise<Set<string>> {
  const tickets = await listAnnounced(fleet.store, Date.now() - PAST_MS);
  const ids = new Set(tickets.map(runOf));
  const isCopied = (ticket: string) => Object.hasOwn(mirroredUpTo(fleet, runOf(ticket)).answers, ticket);
  const behind = new Set(tickets.filter((ticket) => !isCopied(ticket)).map(runOf)).values();
  const pullSome = async () => {
    for (const id of behind) {
      signal.throwIfAborted();
      await pull(fleet, id).catch((error: unknown) => {
        // A run whose log no trusted key signed is no part of the past.
        if (!(error instanceof MayflyError && error.isInputError)) throw error;
        ids.delete(id);
      });
    }
  };
  await Promise.all(Array.from({ length: PULLS_AT_ONCE }, pullSome));
  return ids;
}

export const sharedPastOf = (fleet: Fleet): SharedPast => ({
  gather: (_repository, signal) => gather(fleet, signal),
  listStruck: () => fleet.store.list("struck/"),
});
