import { existsSync } from "node:fs";
import { join } from "node:path";
import { type Clock, isoOf, systemClock } from "../base/clock.js";
import { MayflyError } from "../base/errors.js";
import { isAlive } from "../base/process-id.js";
import { countOf } from "../base/units.js";
import type { PlaceOptions } from "../engine/options.js";
import type { Runner } from "../engine/runner.js";
import { hasJournal } from "../journal/chunks.js";
import { readResult } from "../journal/reader.js";
import { durationOf, isLive, type RunResult } from "../journal/result.js";
import { failureLimit, isAwaited, todaysTurns } from "./caps.js";
import { noteCost } from "./costs.js";
import { shortened, type Turn } from "./history.js";
import { LOOP_LIMITS } from "./limits.js";
import { adoptMemory } from "./memory.js";
import { changeState, type FollowedTurn, type LoopState, readState } from "./state.js";
import { type Loop, readLoop } from "./store.js";

/** One change to a loop's state. */
export interface StateEdit {
  readonly loop: Loop;
  readonly state: LoopState;
  readonly history: Turn[];
  readonly nowMs: number;
}

function outcomeOf({ state, reason }: RunResult): Turn["outcome"] {
  if (state === "completed") return "succeeded";
  if (state === "awaiting_approval") return state;
  if (reason === "no_changes") return "idle";
  return reason === "cancelled" ? reason : "failed";
}

function countFailure({ loop, state, nowMs }: StateEdit, turn: FollowedTurn): void {
  state.failuresInARow++;
  if (state.paused || state.failuresInARow < failureLimit(loop, state)) return;
  const reason = `${countOf(state.failuresInARow, "failure")} in a row. The last: ${turn.message ?? turn.reason}`;
  state.paused = { by: "failures", reason, at: isoOf(nowMs), isAnnounced: false };
  turn.warnings.push(`The loop has paused itself. Let it go on with \`mayfly loop unpause ${loop.name}\`.`);
}

export function closeTurn(
  editing: StateEdit,
  turn: FollowedTurn,
  ending: Pick<Turn, "outcome" | "reason" | "message">,
) {
  const hadFailed = turn.outcome === "failed";
  Object.assign(turn, ending, { message: ending.message && shortened(ending.message) });
  if (turn.outcome === "succeeded") editing.state.failuresInARow = 0;
  if (turn.outcome === "failed" && !hadFailed) countFailure(editing, turn);
  editing.history.push(turn);
}

const isSettled = (turn: FollowedTurn, run: RunResult): boolean =>
  turn.outcome === outcomeOf(run) &&
  turn.reason === run.reason &&
  turn.usd === run.spend.usd &&
  turn.heldUsd === 0 &&
  turn.pullRequest?.number === run.pullRequest?.number &&
  turn.approvalExpiresAt === run.approval?.expiresAt;

/** Takes in a run that is not live. Given the same again, it changes nothing. */
export function settleTurn(editing: StateEdit, turn: FollowedTurn, run: RunResult): void {
  const { loop, state, nowMs } = editing;
  const outcome = outcomeOf(run);
  if (isSettled(turn, run)) return;

  const warnings: (string | undefined)[] = [];
  if (turn.outcome === "running" && outcome !== "cancelled") {
    warnings.push(noteCost(state, outcome === "idle" ? "idle" : "working", run.spend.usd));
  }
  // Notes on work that was thrown away would mislead, and a late turn's must not replace a later turn's.
  const hasViolated = run.failedAttempts.some(({ reason }) => reason === "policy_violation");
  const keepsMemory = outcome !== "failed" && outcome !== "cancelled" && !hasViolated;
  if (keepsMemory && state.lastRunId === run.id) warnings.push(adoptMemory(loop.dir, state, run, isoOf(nowMs)));
  if (run.pullRequest && !turn.pullRequest && !run.continues?.pullRequest)
    state.pullRequests.push(run.pullRequest.number);

  Object.assign(turn, {
    ...run.spend,
    heldUsd: 0,
    // A violation can be waived and resumed, and what the run then spends must count.
    isFinal: run.state === "completed" || (run.state === "failed" && run.reason !== "policy_violation"),
    durationMs: turn.durationMs ?? durationOf(run),
    pullRequest: run.pullRequest,
    approvalExpiresAt: run.approval?.expiresAt,
    warnings: [...new Set([...turn.warnings, ...warnings.filter((each) => each !== undefined)])],
  } satisfies Partial<FollowedTurn>);
  closeTurn(editing, turn, { outcome, reason: run.reason ?? undefined, message: run.message });
}

export function forgetOldTurns({ loop, state, nowMs }: StateEdit): void {
  const open = state.turns.filter(({ isFinal }) => !isFinal);
  const kept = new Set([
    ...todaysTurns(loop, state, nowMs),
    ...open.filter((turn) => isAwaited(turn, nowMs)),
    ...open.slice(-LOOP_LIMITS.followedTurns),
  ]);
  state.turns = state.turns.filter((turn) => kept.has(turn));
}

/** Nothing if the run left no record that can be read. */
function findRun(home: string, id: string): RunResult | undefined {
  const dir = join(home, "runs", id);
  try {
    return existsSync(dir) ? readResult({ id, dir }) : undefined;
  } catch (error) {
    if (error instanceof MayflyError && error.code === "unreadable_journal") return undefined;
    throw error;
  }
}

interface CatchUpOptions {
  readonly nowMs: number;
  readonly runner?: Runner | undefined;
  /** Then no other process is in a turn, and only then is a turn with no record given up. */
  readonly holdsTurnLock?: boolean;
}

/** Brings each open turn in line with its run's own record. Gives a run whose agent may be at work. */
export async function catchUp(
  loop: Loop,
  { nowMs, runner, holdsTurnLock }: CatchUpOptions,
): Promise<string | undefined> {
  const openIn = ({ turns }: LoopState) =>
    turns.filter(
      ({ isFinal, outcome, owner }) => !isFinal && (holdsTurnLock || outcome !== "running" || !isAlive(owner)),
    );
  const open = openIn(readState(loop.dir));
  // In a fleet, a run may wait for its first worker, or show as blocked while it waits for its next.
  const [queued, unbegun] = [new Set<string>(), new Set<string>()];
  for (const { runId } of open) {
    await runner?.refresh(runId).catch((error: unknown) => {
      if (!(error instanceof MayflyError && ["unknown_run", "wrong_state"].includes(error.code))) throw error;
      if (error.code === "wrong_state") queued.add(runId);
    });
    if (runner?.fleet?.isUnderWay(runId) && !findRun(loop.home, runId)?.approval?.decision) queued.add(runId);
    if (runner?.fleet && !hasJournal(join(loop.home, "runs", runId))) unbegun.add(runId);
  }
  /** Whether a turn holds money for a run that never began. Only a fleet that was asked about it can say so. */
  const hasUnusedHold = ({ runId, outcome, heldUsd }: FollowedTurn) =>
    heldUsd > 0 && outcome !== "running" && unbegun.has(runId);
  const hasChanged = (turn: FollowedTurn) => {
    if (queued.has(turn.runId)) return holdsTurnLock;
    if (hasUnusedHold(turn)) return true;
    const run = findRun(loop.home, turn.runId);
    return run === undefined || isLive(run.state) ? holdsTurnLock : !isSettled(turn, run);
  };
  // The scheduler looks every few seconds, and taking the lock starts a process.
  if (!open.some(hasChanged)) return undefined;
  return changeState(loop, (state, history) => {
    const editing = { loop, state, history, nowMs };
    let working: string | undefined;
    for (const turn of openIn(state)) {
      if (queued.has(turn.runId)) {
        working = turn.runId;
        continue;
      }
      const run = findRun(loop.home, turn.runId);
      if (hasUnusedHold(turn)) turn.heldUsd = 0;
      if (run === undefined && turn.outcome === "running" && holdsTurnLock) {
        const message = "The turn's controller died, and its run left no record.";
        closeTurn(editing, turn, { outcome: "failed", reason: "controller_lost", message });
      }
      if (run === undefined) continue;
      if (!isLive(run.state)) settleTurn(editing, turn, run);
      else if (!run.approval?.decision) working = run.id;
    }
    return working;
  });
}

/** Takes in what has become of a loop's runs since their turns: approvals, resumes and lost controllers. */
export async function settleLoop(
  places: PlaceOptions,
  name: string,
  { runner, clock = systemClock }: { readonly runner?: Runner | undefined; readonly clock?: Clock | undefined } = {},
): Promise<void> {
  await catchUp(readLoop(places, name), { nowMs: clock.nowMs(), runner });
}
