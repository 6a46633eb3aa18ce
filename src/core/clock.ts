import { setTimeout as sleep } from "node:timers/promises";

/** For polls and retries, so that tests need not wait. */
export interface Clock {
  nowMs(): number;
  /** Rejects when aborted. */
  sleep(ms: number, signal: AbortSignal): Promise<void>;
}

export const systemClock: Clock = {
  nowMs: Date.now,
  sleep: (ms, signal) => sleep(ms, undefined, { signal }).catch(() => signal.throwIfAborted()),
};
