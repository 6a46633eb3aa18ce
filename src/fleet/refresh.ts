import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { MayflyError } from "../base/errors.js";
import { hasJournal } from "../journal/chunks.js";
import { writeWhole } from "../journal/plain-file.js";
import { isRunId } from "../journal/store.js";
import { LISTED_FOLDERS, RunNames } from "../reports/listing/run-names.js";
import type { Fleet } from "./fleet.js";
import { MAX_QUIET_MS } from "./limits.js";
import type { Position } from "./log.js";
import { fleetFolder, mirroredUpTo, mirrorOf, pull } from "./mirror.js";
import { listAnnounced, listTickets, type Order, readRequest, runOf } from "./request.js";
import { listStops } from "./stops.js";
import { pullSummary, summarisedUpTo } from "./summaries.js";

/** How far two machines' clocks may differ before one misses what the other announced. */
const CLOCK_SLACK_MS = 5 * 60_000;
const PULLS_AT_ONCE = 8;

export const lookSchema = z.object({ version: z.literal(1), atMs: z.number(), open: z.array(z.string()) });

/** A request that is not answered yet. */
export interface OpenRequest {
  readonly ticket: string;
  /** Absent while it waits for one. */
  readonly worker: string | undefined;
}

export const stillOpen = (tickets: readonly string[], { answers, turn }: Position): OpenRequest[] =>
  tickets
    .filter((ticket) => !Object.hasOwn(answers, ticket))
    .map((ticket) => ({ ticket, worker: turn?.ticket === ticket && turn.state === "held" ? turn.worker : undefined }));

/** Its state stays live until another worker has come, which is never if the queue has none. */
export function describeSilence({ settings }: Fleet, { turn, time = "" }: Position): string | undefined {
  if (turn?.state !== "held" || Date.now() - Date.parse(time) <= MAX_QUIET_MS + settings.takeoverAfterMs)
    return undefined;
  return `The worker ${turn.worker} has been silent since ${time}, so run ${runOf(turn.ticket)} waits for another on the queue ${turn.queue}.`;
}

/** Those that wait for a worker and were not killed. */
export async function listWaiting({ store }: Fleet, open: readonly OpenRequest[]) {
  const unheld = open.filter(({ worker }) => worker === undefined);
  const stops = unheld.length > 0 ? await listStops(store) : new Set();
  const waiting: { id: string; ticket: string; queue: string; action: Order["action"] }[] = [];
  for (const { ticket } of unheld.filter(({ ticket }) => !stops.has(ticket))) {
    const request = await readRequest(store, ticket).catch((error: unknown) => {
      if (!(error instanceof MayflyError && error.isInputError)) throw error;
    });
    if (request) waiting.push({ id: runOf(ticket), ticket, queue: request.queue, action: request.order.action });
  }
  return waiting;
}

const isAnswered = (tickets: readonly string[], { answers }: Position) =>
  tickets.every((ticket) => Object.hasOwn(answers, ticket));

/** From its summary, unless that leaves a request or a silence unexplained. Then only the log can tell. */
async function pullForListing(fleet: Fleet, id: string, tickets: readonly string[]): Promise<Position> {
  if (hasJournal(mirrorOf(fleet, id).dir)) return pull(fleet, id);
  const known = summarisedUpTo(fleet, id);
  const position = isAnswered(tickets, known) ? known : await pullSummary(fleet, id);
  const isTelling =
    position && stillOpen(tickets, position).every(({ worker }) => worker) && !describeSilence(fleet, position);
  return isTelling ? position : pull(fleet, id);
}

const LOOK_FILES = { summaries: "last-listing.json", runs: "last-look.json", searched: "last-search.json" };
/** `searched` is as `runs`, but leaves none out for its age, however long ago the last search was. */
export type Copies = keyof typeof LOOK_FILES;

/** Copies what is new since this machine last looked. One run that cannot be trusted does not hide the others. */
export async function refreshRecent(fleet: Fleet, warn: (line: string) => void, copies: Copies = "runs") {
  const pathOf = (kind: Copies) => join(fleetFolder(fleet, ""), LOOK_FILES[kind]);
  const atMs = Date.now();
  const oldestMs = atMs - fleet.settings.listSinceMs;
  // Searches reach back as far as this machine's first look of any kind did.
  if (!existsSync(pathOf("searched")))
    writeWhole(pathOf("searched"), JSON.stringify({ version: 1, atMs: oldestMs + CLOCK_SLACK_MS, open: [] }));
  const path = pathOf(copies);
  const last = existsSync(path) ? lookSchema.parse(JSON.parse(readFileSync(path, "utf8"))) : undefined;
  const sinceMs = Math.max((last?.atMs ?? 0) - CLOCK_SLACK_MS, copies === "searched" ? 0 : oldestMs);
  const runs = new Map<string, string[]>();
  for (const ticket of new Set([...(last?.open ?? []), ...(await listAnnounced(fleet.store, sinceMs))]))
    runs.set(runOf(ticket), [...(runs.get(runOf(ticket)) ?? []), ticket]);

  const open: OpenRequest[] = [];
  const unread: string[] = [];
  const pulled: string[] = [];
  const queue = runs.entries();
  const pullSome = async () => {
    for (const [id, tickets] of queue) {
      if (isAnswered(tickets, mirroredUpTo(fleet, id))) continue;
      try {
        const position = await (copies === "summaries" ? pullForListing(fleet, id, tickets) : pull(fleet, id));
        const silence = describeSilence(fleet, position);
        if (silence) warn(silence);
        open.push(...stillOpen(tickets, position));
        pulled.push(id);
      } catch (error) {
        if (!(error instanceof MayflyError && error.isInputError)) throw error;
        warn(`${error.message} ${error.remedy}`);
        unread.push(...tickets);
      }
    }
  };
  await Promise.all(Array.from({ length: PULLS_AT_ONCE }, pullSome));
  const held = open.flatMap(({ ticket, worker }) => (worker ? [ticket] : []));
  const waiting = await listWaiting(fleet, open);
  const next = [...held, ...waiting.map(({ ticket }) => ticket), ...unread];
  writeWhole(path, JSON.stringify({ version: 1, atMs, open: next }));
  return { pulled, held, waiting };
}

/** The fleet's run that an id, its start or `last` means. Nothing, if it may mean only one of this machine's. */
export async function resolveRun(fleet: Fleet, reference: string, warn: (line: string) => void) {
  if (isRunId(reference)) return reference;
  if (reference === "last") {
    const { waiting } = await refreshRecent(fleet, warn, "summaries");
    const newest = new RunNames(fleet.places.home, LISTED_FOLDERS).read().slice(0, 1);
    return [...waiting.map(({ id }) => id), ...newest].sort().at(-1);
  }
  if (!/^[0-9a-z]{1,14}$/.test(reference)) return undefined;
  const ids = [...new Set((await listTickets(fleet.store, reference)).map(runOf))];
  if (ids.length <= 1) return ids[0];
  const message = `${ids.length} runs start with ${reference}, such as ${ids.slice(0, 5).join(", ")}.`;
  throw new MayflyError("unknown_run", message, "Type more of the id.");
}
