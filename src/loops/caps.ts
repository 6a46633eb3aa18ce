import { countOf, formatUsd, roundUsd } from "../base/units.js";
import { median } from "../reports/stats/index.js";
import { TRIGGER_DEFAULTS } from "../spec/task/trigger-keys.js";
import { dayNamer } from "./schedule.js";
import type { FollowedTurn, LoopState } from "./state.js";
import type { Loop } from "./store.js";

const LEAST_USEFUL_USD = 0.01;

interface Use<Limit = number> {
  readonly used: number;
  readonly limit: Limit;
}

export interface Caps {
  readonly runsPerDay: Use;
  /** A turn under way counts at the most that it may spend. Null is no cap. */
  readonly usdPerDay: Use<number | null>;
  /** As last seen, with the runs that await approval. */
  readonly openPullRequests: Use;
  readonly pauseAfterFailures: Use;
}

const lowered = (cap: number, ceiling = cap) => Math.min(cap, ceiling);

export function todaysTurns(loop: Loop, { turns }: LoopState, nowMs: number): FollowedTurn[] {
  const dayOf = dayNamer(loop.timezone);
  const today = dayOf(nowMs);
  // A clock that is set back gives no fresh day.
  return turns.filter(({ at }) => Date.parse(at) > nowMs || dayOf(Date.parse(at)) === today);
}

export const isAwaited = ({ outcome, approvalExpiresAt }: FollowedTurn, nowMs: number): boolean =>
  outcome === "awaiting_approval" && !(Date.parse(approvalExpiresAt ?? "") <= nowMs);

export const failureLimit = ({ trigger }: Loop, { ceiling }: LoopState): number =>
  lowered(trigger.pauseAfterFailures ?? TRIGGER_DEFAULTS.pauseAfterFailures, ceiling?.pauseAfterFailures);

export function measureCaps(loop: Loop, state: LoopState, nowMs: number): Caps {
  const {
    runsPerDay = TRIGGER_DEFAULTS.runsPerDay,
    usdPerDay = Math.max(TRIGGER_DEFAULTS.usdPerDay, loop.task.value.budget?.usd || 0),
    openPullRequests = TRIGGER_DEFAULTS.openPullRequests,
  } = loop.trigger;
  const { ceiling = {} } = state;
  const usdLimit = usdPerDay === false ? (ceiling.usdPerDay ?? null) : lowered(usdPerDay, ceiling.usdPerDay);
  const today = todaysTurns(loop, state, nowMs);
  const spentUsd = today.reduce((sum, { usd, heldUsd }) => sum + Math.max(usd, heldUsd), 0);
  const awaited = state.turns.filter((turn) => isAwaited(turn, nowMs));
  return {
    runsPerDay: { used: today.length, limit: lowered(runsPerDay, ceiling.runsPerDay) },
    usdPerDay: { used: roundUsd(spentUsd), limit: usdLimit },
    openPullRequests: {
      used: state.pullRequests.length + awaited.length,
      limit: lowered(openPullRequests, ceiling.openPullRequests),
    },
    pauseAfterFailures: { used: state.failuresInARow, limit: failureLimit(loop, state) },
  };
}

export const usdLeft = ({ usdPerDay: { used, limit } }: Caps): number | undefined =>
  limit === null ? undefined : roundUsd(limit - used);

/** Says which of the day's caps leaves no room for a turn. One that would be cut short for money is not begun. */
export function dailyObstacle(loop: Loop, state: LoopState, caps: Caps): string | undefined {
  const { runsPerDay: runs, usdPerDay: usd } = caps;
  if (runs.used >= runs.limit) return `${countOf(runs.used, "run")} began today, and runsPerDay is ${runs.limit}.`;
  if (usd.limit === null) return undefined;
  const usualUsd = Math.min(usd.limit, Math.max(median(state.costs.working), LEAST_USEFUL_USD));
  const neededUsd = loop.task.value.budget?.usd || usualUsd;
  if (roundUsd(usd.used + neededUsd) <= usd.limit) return undefined;
  return `A turn needs ${formatUsd(neededUsd)}, and usdPerDay is ${formatUsd(usd.limit)}, with ${formatUsd(usd.used)} spent.`;
}
