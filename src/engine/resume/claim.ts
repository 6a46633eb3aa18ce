import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { branchReceiptPath, receiptPath } from "../../attest/receipt/files.js";
import { MayflyError } from "../../base/errors.js";
import { isAlive } from "../../base/process-id.js";
import { readLastState, readResult } from "../../journal/reader.js";
import { isLive, type RunResult } from "../../journal/result.js";
import { lockRun } from "../../journal/run-folders.js";
import { cancelPath, type RunFolder } from "../../journal/store.js";
import { collectGarbage } from "../lost-runs.js";
import type { Operator } from "../operator.js";

export type Action = "resume" | "approve" | "reject";

export const hasExpired = ({ approval }: RunResult): boolean =>
  approval !== undefined && Date.parse(approval.expiresAt) <= Date.now();

/** A violation may have been waived since. */
export const isResumable = ({ state, reason }: RunResult) => state === "blocked" || reason === "policy_violation";

function adviceFor(result: RunResult): string {
  const { id, state } = result;
  if (state === "awaiting_approval") return `Use \`mayfly approve ${id}\` or \`mayfly reject ${id}\`.`;
  if (isResumable(result)) return `Use \`mayfly resume ${id}\`.`;
  return isLive(state) ? `Follow it with \`mayfly logs ${id} -f\`.` : "That is final; start a new run.";
}

function checkState(result: RunResult, action: Action): void {
  const { id, state, reason } = result;
  const isWaiting = state === "awaiting_approval";
  if (action === "approve" && isWaiting && hasExpired(result)) {
    const message = `The request of run ${id} expired at ${result.approval?.expiresAt}.`;
    throw new MayflyError("wrong_state", message, `\`mayfly resume ${id}\` runs the gate again and asks anew.`);
  }
  if (action === "resume" ? isResumable(result) || (isWaiting && hasExpired(result)) : isWaiting) return;
  const message = `Cannot ${action} run ${id}: it is ${state}${reason ? ` (${reason})` : ""}.`;
  throw new MayflyError("wrong_state", message, adviceFor(result));
}

/**
 * Whoever holds this may turn the run from paused to live. From then on the state in its journal keeps others out, so
 * two controllers never drive one run.
 */
export async function claimRun(operator: Operator, run: RunFolder, action: Action, signal: AbortSignal) {
  checkState(readResult(run), action);
  if (!existsSync(receiptPath(run.dir)) && !isAlive(readLastState(run).controller))
    await collectGarbage(operator, signal);
  const lock = await lockRun(run, signal);
  try {
    const last = readResult(run);
    checkState(last, action);
    return { last, [Symbol.asyncDispose]: () => lock[Symbol.asyncDispose]() };
  } catch (error) {
    await lock[Symbol.asyncDispose]();
    throw error;
  }
}

/** Before the journal grows: a receipt that it had outgrown would read as tampering. */
export function retireReceipt({ dir }: RunFolder): void {
  const folder = join(dir, "earlier-receipts");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  renameSync(receiptPath(dir), join(folder, `${Date.now()}.json`));
  rmSync(cancelPath(dir), { force: true });
}

/** One that was signed for a push that failed must not vouch for a commit that may yet be refused. */
export function withdrawBranchReceipt({ dir }: RunFolder): void {
  rmSync(branchReceiptPath(dir), { force: true });
}
