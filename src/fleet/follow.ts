import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { type ErrorReport, MayflyError, toMayflyError } from "../base/errors.js";
import type { RunListeners } from "../engine/options.js";
import { cancellation } from "../engine/outcome.js";
import type { JournalEvent } from "../journal/format.js";
import { LOGGED_PHASES } from "../journal/logs.js";
import { readResult } from "../journal/reader.js";
import { isLive, type RunResult } from "../journal/result.js";
import { readEvent } from "../journal/stored-event.js";
import { type Entry, errorFrom } from "./entry.js";
import type { Fleet } from "./fleet.js";
import { MAX_QUIET_MS } from "./limits.js";
import { type Position, START } from "./log.js";
import { mirrorOf, pull } from "./mirror.js";
import { runOf } from "./request.js";
import { rolledBack } from "./rollback.js";
import { askToStop, isAskedToStop } from "./stops.js";
import type { Dispatcher } from "./temporal.js";

const POLL_MS = { first: 150, most: 1000 };
const WAITING_AFTER_MS = 2000;
/** A follower bears with an outage for this many times as long as a worker does. */
const PATIENCE_FACTOR = 2;

export const describeWait = (id: string, queue: string): string =>
  `Run ${id} waits for a worker on the queue ${queue}.`;

const describeWithdrawal = (id: string): string => `Run ${id} was cancelled while it waited for a worker.`;

export const neverBegan = (code: "cancelled" | "unknown_run", id: string): MayflyError =>
  new MayflyError(code, describeWithdrawal(id), "It never began, so send it anew.");

export const rejectionStands = (code: "cancelled" | "wrong_state", id: string): MayflyError =>
  new MayflyError(
    code,
    `The rejection of run ${id} was sent, and cannot be withdrawn.`,
    `\`mayfly show ${id}\` says when a worker has recorded it.`,
  );

/** Tells listeners what a worker's own would have been told. */
function replayTo(listeners: RunListeners, ticket: string): (entry: Entry) => void {
  let partLine: Buffer = Buffer.alloc(0);
  let ownerNumber = 0;
  return ({ turn, changes, notices }) => {
    if (turn.ticket !== ticket) return;
    if (turn.number !== ownerNumber)
      listeners.onProgress?.(`The worker ${turn.worker} has taken it${ownerNumber > 0 ? " over" : ""}.`);
    ownerNumber = turn.number;
    for (const { name, bytes } of changes) {
      const phase = LOGGED_PHASES.find((each) => name === `logs/${each}.log`);
      if (phase) listeners.onOutput?.(phase, bytes);
      if (name !== "journal.jsonl" || !listeners.onEvent) continue;
      partLine = Buffer.concat([partLine, bytes]);
      for (let end = partLine.indexOf("\n"); end >= 0; end = partLine.indexOf("\n")) {
        const event = readEvent(partLine.subarray(0, end));
        // A trusted worker signed these bytes.
        if (event) listeners.onEvent(event as unknown as JournalEvent);
        partLine = partLine.subarray(end + 1);
      }
    }
    for (const notice of notices) {
      if ("progress" in notice) listeners.onProgress?.(notice.progress);
      else listeners.onStage?.(notice as Parameters<Required<RunListeners>["onStage"]>[0]);
    }
  };
}

export interface Following extends RunListeners {
  readonly signal?: AbortSignal | undefined;
  /** Where the run's log stood before the request. */
  readonly since?: Position;
  readonly requestId?: string | undefined;
}

interface Followed {
  readonly ticket: string;
  readonly queue: string;
  /** False for a rejection, which neither Ctrl-C, `kill` nor `freeze` withdraws. */
  readonly isStoppable?: boolean;
}

const withAdvice = ({ code, message, remedy }: ErrorReport, advice: string): MayflyError =>
  errorFrom({ code, message, remedy: `${remedy} ${advice}` });

function failureOf(verdict: string, id: string): MayflyError {
  if (verdict === "busy")
    return new MayflyError("wrong_state", `Run ${id} is live.`, `Follow it with \`mayfly logs ${id} -f\`.`);
  if (verdict === "rolled_back") return rolledBack(id, "it lacks entries that were written, so no worker will go on");
  const message = `Temporal is done with run ${id}, and this store does not have its end.`;
  const remedy = `See the workers' output, and check that they have the same fleet.store. \`mayfly resume ${id}\` carries on a run that began.`;
  return new MayflyError("fleet_unavailable", message, remedy);
}

/** Copies a run until a request for it is answered. Aborting kills the run, as it does a local one. */
export async function follow(
  fleet: Fleet,
  dispatcher: Dispatcher,
  { ticket, queue, isStoppable = true }: Followed,
  { signal, since = START, requestId, ...listeners }: Following,
): Promise<RunResult> {
  const id = runOf(ticket);
  const onEntry = replayTo(listeners, ticket);
  const patienceMs = fleet.settings.takeoverAfterMs * PATIENCE_FACTOR;
  const closer = new AbortController();
  using _closer = { [Symbol.dispose]: () => closer.abort() };
  // Temporal's client leaves a listener behind for each long poll.
  setMaxListeners(0, closer.signal);
  const startedAt = performance.now();
  let [position, heardAt, grewAt] = [since, startedAt, startedAt];
  let [hasSaidWaiting, hasAskedToStop] = [false, false];
  const temporal: { verdict?: string; asking?: Promise<unknown> | undefined; fault?: unknown } = {};

  for (let pauseMs = POLL_MS.first; ; pauseMs = Math.min(pauseMs * 1.1, POLL_MS.most)) {
    if (signal?.aborted && !isStoppable) throw rejectionStands("cancelled", id);
    // Read before the store is, so that a verdict is never ahead of the entries that led to it.
    const { verdict } = temporal;
    temporal.asking ??= dispatcher.verdictOn(ticket, closer.signal).then(
      (given) => Object.assign(temporal, { verdict: given }),
      (fault: unknown) =>
        sleep(POLL_MS.most, undefined, { ref: false }).then(() =>
          Object.assign(temporal, { fault, asking: undefined }),
        ),
    );
    try {
      if (signal?.aborted && !hasAskedToStop) await askToStop(fleet.store, ticket).then(() => (hasAskedToStop = true));
      // Before the log is read: a worker that claims the run after that sees the stop too.
      const isWithdrawn = isStoppable && hasSaidWaiting && (await isAskedToStop(fleet.store, ticket));
      const { seq } = position;
      position = await pull(fleet, id, { since: position, onEntry }).catch((error: unknown) => {
        if (!(error instanceof MayflyError && error.isInputError)) throw error;
        throw withAdvice(error, `Run ${id} was sent and goes on, so do not send it again. See \`mayfly show ${id}\`.`);
      });
      const { answers, turn } = position;
      const answer = answers[ticket];
      if (answer && requestId !== undefined)
        throw withAdvice(answer, "Then use a new request id, as a repeat gets this same answer.");
      if (answer) throw errorFrom(answer);
      if (answer === null) {
        const result = readResult(mirrorOf(fleet, id));
        if (!isLive(result.state) || turn?.state !== "held") return result;
        // A later request, such as a resume, has it by now.
        return follow(fleet, dispatcher, turn, { ...listeners, signal, since: position });
      }
      if (verdict) throw failureOf(verdict, id);

      if (position.seq > seq) grewAt = performance.now();
      const isSilent = performance.now() - grewAt > MAX_QUIET_MS + fleet.settings.takeoverAfterMs;
      const isClaimed = turn?.ticket === ticket && turn.state === "held";
      const isHeld = isClaimed && !isSilent;
      if ((hasAskedToStop && !isHeld) || (isWithdrawn && !isClaimed))
        throw turn ? cancellation(describeWithdrawal(id)) : neverBegan("cancelled", id);
      if (isHeld) hasSaidWaiting = false;
      else if (!hasSaidWaiting && performance.now() - startedAt >= WAITING_AFTER_MS) {
        listeners.onProgress?.(describeWait(id, queue));
        hasSaidWaiting = true;
      }
      // While a worker holds the run, it is for that worker to say whether Temporal is lost.
      if (temporal.fault && !isHeld) await dispatcher.ping().then(() => (temporal.fault = undefined));
      heardAt = performance.now();
    } catch (thrown) {
      const { code, message } = toMayflyError(thrown);
      const isOutage = code === "store_failed" || (!verdict && code === "fleet_unavailable");
      if (!isOutage) throw thrown;
      const remedy = `Run ${id} cannot go on without it, and does by itself once it is back. See \`mayfly show ${id}\`.`;
      if (signal?.aborted || performance.now() - heardAt >= patienceMs) throw new MayflyError(code, message, remedy);
    }
    const pause = sleep(pauseMs, undefined, { signal: closer.signal }).catch(() => {});
    await (verdict ? pause : Promise.race([pause, temporal.asking]));
  }
}
