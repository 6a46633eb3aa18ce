import { type ErrorReport, isLeak, MayflyError, toMayflyError } from "../base/errors.js";
import type { Reason } from "../journal/result.js";
import { BudgetExhausted } from "./budgets/exhausted.js";

export interface Outcome {
  readonly reason: Reason;
  readonly message: string;
  readonly error?: ErrorReport;
  /** What a next attempt would be told, such as the end of the gate's output. */
  readonly output?: string | undefined;
  readonly isRetryable?: boolean;
}

/** No ending: the run starts over from its check. */
export const BASE_CHANGED: Outcome = { reason: "error", message: "The base has changed." };

/** Marks a failure at which another attempt could do better. */
export const retryable = (failure: Outcome): Outcome => ({ ...failure, isRetryable: true });

export const cancellation = (message = "The run was cancelled."): MayflyError =>
  new MayflyError("cancelled", message, "Carry it on with `mayfly resume`.");

/** Once a run is stopped, whatever its steps throw is an echo of that, so the reason for stopping comes first. */
export function outcomeOfError(thrown: unknown, signal: AbortSignal): Outcome {
  const cause: unknown = signal.aborted && !isLeak(thrown) ? signal.reason : thrown;
  if (cause instanceof BudgetExhausted) return { reason: "budget_exhausted", message: cause.message };
  const error = toMayflyError(cause);
  if (error.code === "cancelled") return { reason: "cancelled", message: error.message };
  const reason = error.code === "publish_refused" ? error.code : "error";
  return { reason, message: error.message, error: error.toJSON() };
}
