import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { loadSigningKey } from "../attest/receipt/keys.js";
import { MayflyError, toMayflyError } from "../base/errors.js";
import { ownProcessId } from "../base/process-id.js";
import { exportRun, queueExport } from "../engine/export/index.js";
import { loadOperator, type Operator } from "../engine/operator.js";
import type { Spares } from "../engine/spares/index.js";
import { finishRun, followRun } from "../engine/telemetry/index.js";
import { hasJournal } from "../journal/chunks.js";
import { readLastState, readResult } from "../journal/reader.js";
import { isLive } from "../journal/result.js";
import type { RunFolder } from "../journal/store.js";
import { errorFrom, type Ownership } from "./entry.js";
import { type Fleet, trustedKeys } from "./fleet.js";
import { OrderDelivery } from "./grants.js";
import { applyEntry, type Position, readEntries, START } from "./log.js";
import { fleetFolder, mirrorOf, pull } from "./mirror.js";
import { carryOut, isOutage } from "./orders.js";
import { sharedPastOf } from "./past.js";
import { StoreReplica } from "./replica.js";
import { admitRequest, announce, canBeStopped, type Request, removeRequest, runOf } from "./request.js";
import { fitsMemory, type Landmark, type Memory, passesThrough, rolledBack } from "./rollback.js";
import { clearStop, isAskedToStop } from "./stops.js";
import { closeLostRun } from "./takeover.js";
import type { Dispatcher, Verdict } from "./temporal.js";
import type { Watch } from "./watch.js";

/** What all of a worker's assignments share. */
export interface Workplace {
  readonly fleet: Fleet;
  readonly name: string;
  readonly queue: string;
  readonly dispatcher: Pick<Dispatcher, "isOpen" | "recall">;
  readonly watch: Watch;
  readonly spares: Spares;
  say(line: string): void;
}

/** One try of Temporal's at one request. */
export interface Assignment {
  readonly ticket: string;
  readonly attempt: number;
  readonly patienceMs: number;
  readonly signal: AbortSignal;
  /** The last entry that an earlier try told Temporal of. */
  readonly heard?: Landmark | undefined;
  onWritten?(landmark: Landmark): void;
}

interface Held {
  readonly operator: Operator;
  readonly replica: StoreReplica;
  /** The log as the earlier owners left it. */
  readonly before: Position;
  readonly ownership: Ownership;
  readonly request: Request | MayflyError;
}

interface Log {
  readonly position: Position;
  /** Of each entry, in order. */
  readonly hashes: readonly string[];
}

async function restore(fleet: Fleet, { id, dir }: RunFolder): Promise<Log> {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  let reached = START;
  const hashes: string[] = [];
  for await (const { entry, position } of readEntries(fleet.store, id, START, () => trustedKeys(fleet))) {
    await applyEntry(dir, entry);
    reached = position;
    hashes.push(position.hash);
  }
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  return { position: reached, hashes };
}

/** Gives nothing for a log that has all that it is known to have had. */
function judgeLog({ position, hashes }: Log, memory: Memory, { heard }: Assignment, { after }: Partial<Request>) {
  if (heard && !passesThrough(hashes, heard)) return { missed: heard };
  return fitsMemory(position, hashes, memory) && (!after || passesThrough(hashes, after)) ? undefined : "rolled_back";
}

/** A request that has begun is in the signed log, so its run goes on whatever has become of the stored copy. */
function requestToServe({ request, ownership: { hasBegun, queue } }: Held): Pick<Request, "order" | "queue"> {
  if (!(request instanceof MayflyError)) return request;
  if (hasBegun) return { order: { action: "resume" }, queue };
  throw request;
}

function ownershipAfter(
  before: Ownership | undefined,
  { name, queue }: Workplace,
  { ticket, attempt }: Assignment,
): Ownership {
  const same = before?.ticket === ticket ? before : undefined;
  return {
    number: (before?.number ?? 0) + 1,
    ticket,
    attempt,
    worker: name,
    // Later requests go to this one, so a request that was refused must not change it.
    queue: before?.queue ?? queue,
    lost: (same?.lost ?? 0) + (same?.state === "held" ? 1 : 0),
    hasBegun: same?.hasBegun ?? false,
    state: "held",
    escrow: before?.escrow,
  };
}

/** Whether the request that holds a run is being withdrawn, or has been answered since `position` was read. */
async function isLeaving(fleet: Fleet, ticket: string, position: Position): Promise<boolean> {
  // In this order, as a worker answers first and then clears the mark.
  if (await isAskedToStop(fleet.store, ticket)) return true;
  for await (const later of readEntries(fleet.store, runOf(ticket), position, () => trustedKeys(fleet)))
    if (Object.hasOwn(later.position.answers, ticket)) return true;
  return false;
}

/** An earlier run's log names those who may not approve its follow-up, so it must not have lost its end. */
async function pullWhole({ fleet, dispatcher }: Workplace, id: string): Promise<void> {
  const { served } = await dispatcher.recall(id);
  const { answers } = await pull(fleet, id);
  if (!served.every((ticket) => Object.hasOwn(answers, ticket))) throw rolledBack(id, "it lacks a request's answer");
}

/** From the store's copy, so that only the worker that really ended a run exports it. */
async function exportEvidence({ fleet, say }: Workplace, operator: Operator, id: string): Promise<void> {
  if (operator.config.export === undefined) return;
  await pull(fleet, id);
  const mirror = mirrorOf(fleet, id);
  queueExport(operator, mirror);
  const { warnings } = await exportRun(operator, { ...readResult(mirror), warnings: [] });
  for (const warning of warnings) say(warning);
}

/** The worker holds the run by now. Gives why the order was not carried out to its end, if it was not. */
async function serve(place: Workplace, assignment: Assignment, held: Held) {
  const { operator, replica, before, ownership } = held;
  const { fleet, watch } = place;
  const { folder } = replica;
  try {
    if (before.turn && before.time && hasJournal(folder.dir)) {
      const loss = { worker: before.turn.worker, heardAt: before.time, escrow: before.turn.escrow ?? {} };
      // Its worker may not have sent all, and cannot send how it ended.
      if (isLive(readLastState(folder).state)) followRun(operator, folder);
      await closeLostRun(operator, folder, loss, loadSigningKey(fleet.places.home));
    }
    await announce(fleet.store, ownership.ticket);
    const { order, queue } = requestToServe(held);
    // Another pool may have other secrets and a looser ceiling, so Temporal does not get to choose.
    if (queue !== place.queue) {
      const message = `The request is for the queue ${queue}, and Temporal gave it to ${place.queue}.`;
      throw new MayflyError("bad_arguments", message, "Find out who can start workflows in that namespace.");
    }
    const stop = (reason: unknown) => replica.stop(reason);
    await using orders = new OrderDelivery(fleet, folder, place.say);
    const deliver = (names: Iterable<string>) => orders.deliver(names);
    using _watching = canBeStopped(order) ? watch.add({ ...assignment, stop, deliver }) : undefined;
    // After the claim: whoever kills a run that has no claim yet relies on that.
    await watch.lookForStops();
    // A follow-up reads the records of the runs before it, and the work of one.
    for (const earlier of Object.values((order.action === "run" && order.followUp) || {}))
      if (earlier) await pullWhole(place, earlier);
    const result = await carryOut(order, operator, replica, ownership, place.spares);
    const cause = result ? result.error : replica.signal.aborted && toMayflyError(replica.signal.reason).toJSON();
    return cause && isOutage(cause) ? cause : undefined;
  } catch (error) {
    return toMayflyError(replica.signal.aborted ? replica.signal.reason : error).toJSON();
  }
}

/** Serves a request, or what an earlier worker left of it. It rejects when another try should follow. */
export async function serveAssignment(place: Workplace, assignment: Assignment): Promise<Verdict> {
  const { fleet, dispatcher, watch, say } = place;
  const { ticket, attempt, signal, onWritten = () => {} } = assignment;
  const id = runOf(ticket);
  const root = mkdtempSync(join(fleetFolder(fleet, "work"), `${ownProcessId()}.`));
  using _root = { [Symbol.dispose]: () => rmSync(root, { recursive: true, force: true }) };
  const folder = { id, dir: join(root, "runs", id) };
  // Before the log is read, so that it has every answer that Temporal tells of.
  const [memory, request] = await Promise.all([dispatcher.recall(id), admitRequest(fleet, ticket)]);
  const log = await restore(fleet, folder);
  const { position } = log;
  const before = position.turn;
  if (Object.hasOwn(position.answers, ticket)) return "served";
  const admitted: Partial<Request> = request instanceof MayflyError ? {} : request;
  // Closing only revokes what the run held, which is all the more needed then.
  const rollback = admitted.order?.action !== "close" && judgeLog(log, memory, assignment, admitted);
  if (rollback) {
    say(rolledBack(id, `it lacks entries that were written, so the request ${ticket} is refused`).message);
    // Not through the log, where an entry would take a deleted one's place.
    if (before?.ticket !== ticket) await removeRequest(fleet.store, ticket);
    return rollback;
  }
  if (before?.ticket === ticket && before.attempt >= attempt)
    throw new MayflyError("lease_lost", `Run ${id} has gone to another worker.`, `See \`mayfly show ${id}\`.`);
  if (before && before.state !== "over" && before.ticket !== ticket && (await dispatcher.isOpen(before.ticket))) {
    if (await isLeaving(fleet, before.ticket, position))
      throw new MayflyError("wrong_state", "An earlier request for it is about to end.", "This one is tried again.");
    // Not through the log, where any word would fence off the worker that has the run.
    await removeRequest(fleet.store, ticket);
    return "busy";
  }
  signal.throwIfAborted();

  // Anew for each assignment, so that a lowered ceiling needs no restart.
  const operator = await loadOperator(fleet.places);
  const ownership = ownershipAfter(before, place, assignment);
  const keys = { key: loadSigningKey(fleet.places.home), keys: trustedKeys(fleet), onWritten };
  const lookForStop = () => watch.lookForStops();
  using replica = new StoreReplica({ store: fleet.store, operator, folder, position, ownership, lookForStop, ...keys });
  replica.past = sharedPastOf(fleet);
  signal.addEventListener("abort", () => replica.stop(signal.reason));
  await replica.save();
  say(`Run ${id}: ${before && before.state !== "over" ? `taken over from ${before.worker}` : "taken"}.`);
  const fault = await serve(place, assignment, { operator, replica, before: position, ownership, request });
  if (fault && isOutage(fault)) {
    await replica.end({ state: "released" });
    throw errorFrom(fault);
  }
  await replica.end({ state: "over", refusal: fault });
  const result = hasJournal(folder.dir) ? readResult(folder) : undefined;
  say(`Run ${id}: ${fault ? `refused. ${fault.message}` : `${result?.state} (${result?.reason})`}`);

  // The request is served, whatever becomes of these.
  const chores = async () => {
    if (replica.signal.aborted) await clearStop(fleet.store, ticket);
    if (result) await exportEvidence(place, operator, id);
    const unsent = result && (await finishRun(operator, id));
    if (unsent) say(unsent);
  };
  await chores().catch((error: unknown) => say(`Run ${id}: ${toMayflyError(error).message}`));
  return "served";
}
