import { existsSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { type Clock, isoOf, systemClock } from "../base/clock.js";
import { MayflyError, messageOf, toMayflyError } from "../base/errors.js";
import { ownProcessId } from "../base/process-id.js";
import type { PlaceOptions, RunListeners, RunOptions } from "../engine/options.js";
import type { Runner } from "../engine/runner.js";
import { isFrozen } from "../journal/freeze.js";
import type { RunResult } from "../journal/result.js";
import { isRunId, newRunId } from "../journal/store.js";
import { lowestCaps } from "../spec/grant/trigger.js";
import type { TriggerEvent } from "../spec/trigger.js";
import { dailyObstacle, measureCaps, usdLeft } from "./caps.js";
import { blankTurn, type SkipReason, shortened, type Turn, turnSchema } from "./history.js";
import { readMemory } from "./memory.js";
import { findFollowUp } from "./own-branches.js";
import { dropClosedPullRequests } from "./pull-requests.js";
import { repoOverrideOf } from "./repository.js";
import { catchUp, closeTurn, forgetOldTurns, type StateEdit, settleTurn } from "./settle.js";
import { claimSlot, firstOpenSlotMs } from "./slots.js";
import { changeState, readState } from "./state.js";
import { homeOf, type Loop, lockTurn, placesFor, readLoop, requireLoop, tryLockTurn } from "./store.js";

const BUSY_POLL_MS = 5000;

export interface TurnOptions {
  /** Default: this process. */
  readonly runner?: Runner | undefined;
  readonly event?: TriggerEvent | undefined;
  /** A turn is skipped as `duplicate` if a run has this id already. */
  readonly runId?: string | undefined;
  /** Makes it a scheduled turn, which takes the newest slot that is due, and is `not_due` if that is taken. */
  readonly slot?: string | undefined;
  /** Default: skip. With `wait`, it rejects if the signal aborts meanwhile. */
  readonly whenBusy?: "skip" | "wait" | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly listeners?: RunListeners | undefined;
  readonly clock?: Clock | undefined;
}

export interface TurnResult extends Turn {
  readonly loop: string;
  readonly result?: RunResult;
  /** Why the run could not start. */
  readonly error?: MayflyError;
}

interface TurnContext extends TurnOptions {
  readonly places: PlaceOptions;
  readonly loop: Loop;
  readonly runId: string;
  readonly signal: AbortSignal;
  readonly clock: Clock;
  readonly followUp?: RunOptions["followUp"];
}

interface Skip {
  readonly reason: SkipReason;
  readonly message: string;
}

interface Admission {
  readonly memory: string;
  readonly maxUsd: number | undefined;
}

const NOT_DUE: Skip = { reason: "not_due", message: "No slot is due." };
const busy = (runId: string | undefined): Skip => ({
  reason: "busy",
  message: `A turn is under way${runId ? `, as run ${runId}` : ""}.`,
});

const editState = <Value>({ loop, clock }: TurnContext, change: (editing: StateEdit) => Value): Promise<Value> =>
  changeState(loop, (state, history) => change({ loop, state, history, nowMs: clock.nowMs() }));

const skipped = ({ loop, clock }: TurnContext, skip: Skip): TurnResult => ({
  loop: loop.name,
  ...blankTurn(isoOf(clock.nowMs()), "skipped"),
  ...skip,
});

function localObstacle({ loop, state, nowMs }: Omit<StateEdit, "history">): Skip | undefined {
  if (isFrozen(loop.home)) return { reason: "frozen", message: "Mayfly is frozen here, until `mayfly freeze --lift`." };
  if (state.paused) return { reason: "paused", message: `The loop is paused: ${state.paused.reason}` };
  const message = dailyObstacle(loop, state, measureCaps(loop, state, nowMs));
  return message === undefined ? undefined : { reason: "capped", message };
}

/** The forge is asked only when its answer could matter. */
async function pullRequestObstacle({ loop, places, clock, signal }: TurnContext): Promise<Skip | undefined> {
  const count = () => measureCaps(loop, readState(loop.dir), clock.nowMs()).openPullRequests;
  const { used, limit } = count();
  if (used < limit) return undefined;
  const cap = `openPullRequests is ${limit}`;
  try {
    await dropClosedPullRequests(loop, places, signal);
  } catch (error) {
    signal.throwIfAborted();
    return { reason: "capped", message: `${cap}, and the forge cannot say which are open: ${messageOf(error)}` };
  }
  const open = count().used;
  return open < limit ? undefined : { reason: "capped", message: `${cap}, with ${open} open or awaiting approval.` };
}

/** In one step: takes the slot, and records either the skip or the run that is about to start. */
function admit(context: TurnContext, editing: StateEdit, obstacle: Skip | undefined): TurnResult | Admission {
  const { loop, runId, event } = context;
  const { state, history, nowMs } = editing;
  const slot = context.slot === undefined ? undefined : claimSlot(editing);
  if (context.slot !== undefined && slot === undefined) return skipped(context, NOT_DUE);
  const url = event?.subject?.url ?? event?.ci?.url;
  const cause = {
    slot,
    event: event && { kind: event.kind, delivery: shortened(event.delivery), url: url && shortened(url) },
  };
  const skip = obstacle ?? localObstacle(editing);
  if (skip) {
    const turn = { ...skipped(context, skip), ...cause, message: shortened(skip.message) };
    history.push(turn);
    return turn;
  }
  const maxUsd = usdLeft(measureCaps(loop, state, nowMs));
  const heldUsd = Math.min(maxUsd ?? 0, loop.task.value.budget?.usd || Number.POSITIVE_INFINITY);
  const turn = { ...blankTurn(isoOf(nowMs), "running"), ...cause, runId };
  forgetOldTurns(editing);
  state.turns.push({ ...turn, owner: ownProcessId(), heldUsd, isFinal: false });
  state.lastRunId = runId;
  history.push(turn);
  return { memory: readMemory(loop.dir, state), maxUsd };
}

async function startRun(context: TurnContext, { memory, maxUsd }: Admission): Promise<RunResult> {
  const { loop, runId, event, signal } = context;
  const places = placesFor(loop, context.places);
  const runner = context.runner ?? (await import("../engine/local-runner.js")).localRunner;
  return runner.run({
    ...places,
    ...context.listeners,
    id: runId,
    task: loop.taskPath,
    taskBytes: loop.task.bytes,
    repo: await repoOverrideOf(loop, places),
    loop: { name: loop.name, memory, maxUsd },
    event,
    followUp: context.followUp,
    signal,
  });
}

async function work(context: TurnContext, admission: Admission): Promise<TurnResult> {
  const ending = await startRun(context, admission).catch(toMayflyError);
  return editState(context, (editing) => {
    const turn = editing.state.turns.find(({ runId }) => runId === context.runId);
    if (turn === undefined) throw new Error(`The loop ${context.loop.name} has lost its turn ${context.runId}.`);
    if (!(ending instanceof MayflyError)) {
      settleTurn(editing, turn, ending);
      return { loop: context.loop.name, ...turnSchema.parse(turn), result: ending };
    }
    const { code, message } = ending;
    // A fleet may be running it whatever went wrong here. `catchUp` finds out.
    if (!context.runner?.fleet) turn.heldUsd = 0;
    const outcome = code === "cancelled" || code === "frozen" ? "cancelled" : "failed";
    closeTurn(editing, turn, { outcome, reason: code, message });
    return { loop: context.loop.name, ...turnSchema.parse(turn), error: ending };
  });
}

/** A run can outlive the lock: a person may have resumed it, or a fleet may be driving it. */
async function findWorkingRun({ loop, runner, clock, signal, whenBusy }: TurnContext): Promise<string | undefined> {
  for (;;) {
    const working = await catchUp(loop, { nowMs: clock.nowMs(), runner, holdsTurnLock: true });
    if (working === undefined || whenBusy !== "wait") return working;
    await clock.sleep(BUSY_POLL_MS, signal);
  }
}

/** A config that cannot be read leaves the caps as they were. The run then fails to start, and says why. */
async function noteCeiling(context: TurnContext): Promise<void> {
  const { loadOperator } = await import("../engine/operator.js");
  const operator = await loadOperator(placesFor(context.loop, context.places)).catch(() => undefined);
  const ceiling = operator && lowestCaps(operator.config.ceilings);
  if (operator && !isDeepStrictEqual(ceiling, readState(context.loop.dir).ceiling))
    await editState(context, ({ state }) => Object.assign(state, { ceiling }));
}

/** A follow-up opens no pull request, so the cap on those does not hold it back. */
async function findObstacle(
  context: TurnContext,
): Promise<Pick<TurnContext, "followUp"> & { obstacle?: Skip | undefined }> {
  const { loop, clock, event } = context;
  await noteCeiling(context);
  const obstacle = localObstacle({ loop, state: readState(loop.dir), nowMs: clock.nowMs() });
  if (obstacle) return { obstacle };
  const { followUp, refusal } = await findFollowUp(loop, event, context);
  if (refusal) return { obstacle: { reason: "capped", message: refusal } };
  return followUp ? { followUp } : { obstacle: await pullRequestObstacle(context) };
}

/** A turn that was lost before its run left a record may be tried again under its id. It is forgotten, as it cost nothing. */
async function isDuplicate(context: TurnContext): Promise<boolean> {
  const { loop, runId } = context;
  if (existsSync(join(loop.home, "runs", runId))) return true;
  const earlier = readState(loop.dir).turns.find((turn) => turn.runId === runId);
  if (earlier === undefined || earlier.isFinal) return earlier !== undefined;
  await editState(context, ({ state }) => {
    state.turns = state.turns.filter((turn) => turn.runId !== runId);
  });
  return false;
}

/**
 * One turn of a loop, or the reason why there is none. A run that cannot start is a failed turn. It rejects only if
 * the loop, or the records of its runs, cannot be read or written.
 */
export async function runTurn(places: PlaceOptions, name: string, options: TurnOptions = {}): Promise<TurnResult> {
  const { signal = new AbortController().signal, clock = systemClock, runId = newRunId() } = options;
  if (!isRunId(runId)) throw new MayflyError("bad_arguments", "The turn's runId is not a run's id.", "Leave it out.");
  const home = homeOf(places);
  requireLoop(home, name);
  await using lock = await (options.whenBusy === "wait" ? lockTurn(home, name, signal) : tryLockTurn(home, name));
  const loop = readLoop(places, name);
  const context: TurnContext = { ...options, places, loop, runId, signal, clock };
  if (context.slot !== undefined && firstOpenSlotMs(loop, readState(loop.dir)) > clock.nowMs()) {
    return skipped(context, NOT_DUE);
  }

  let obstacle: Skip | undefined;
  let followUp: TurnContext["followUp"];
  if (lock === undefined) {
    obstacle = busy(readState(loop.dir).turns.findLast(({ outcome }) => outcome === "running")?.runId);
  } else {
    const working = await findWorkingRun(context);
    if (await isDuplicate(context))
      return skipped(context, { reason: "duplicate", message: `Run ${runId} exists already.` });
    if (working) obstacle = busy(working);
    else ({ obstacle, followUp } = await findObstacle(context));
  }
  const admitted = await editState(context, (editing) => admit(context, editing, obstacle));
  return "outcome" in admitted ? admitted : await work({ ...context, followUp }, admitted);
}

/** Records the due slot as skipped if a turn is under way. Says whether one is. */
export async function skipSlotIfBusy(loop: Loop, slot: string, clock: Clock): Promise<boolean> {
  const running = readState(loop.dir).turns.findLast(({ outcome }) => outcome === "running");
  if (running === undefined) return false;
  await using lock = await tryLockTurn(loop.home, loop.name);
  if (lock !== undefined) return false;
  const context = { places: {}, loop, slot, clock, runId: running.runId, signal: new AbortController().signal };
  await editState(context, (editing) => admit(context, editing, busy(running.runId)));
  return true;
}
