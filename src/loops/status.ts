import { type Clock, isoOf, systemClock } from "../base/clock.js";
import { messageOf } from "../base/errors.js";
import { isAlive } from "../base/process-id.js";
import type { PlaceOptions } from "../engine/options.js";
import { isFrozen } from "../journal/freeze.js";
import { readSmallFile } from "../spec/document.js";
import type { EventTrigger } from "../spec/task/event-keys.js";
import { type Caps, dailyObstacle, measureCaps } from "./caps.js";
import { readHistory, type Turn } from "./history.js";
import { readMemory } from "./memory.js";
import { nextSlotMs } from "./schedule.js";
import { type LoopState, readState } from "./state.js";
import { type Loop, loopNames, readLoop } from "./store.js";

export interface LoopStatus {
  readonly name: string;
  readonly state: "ready" | "running" | "paused" | "frozen" | "capped";
  /** Which cap leaves no room for a turn. */
  readonly capped: string | null;
  readonly paused: { readonly by: "person" | "failures"; readonly reason: string; readonly at: string } | null;
  readonly task: string;
  readonly sha256: string;
  readonly addedAt: string;
  readonly repository: string;
  readonly config: string | null;
  readonly schedule: string | null;
  readonly timezone: string;
  readonly event: EventTrigger | null;
  readonly nextSlot: string | null;
  readonly caps: Caps;
  /** Newest first. Their messages may hold a sandbox's text. */
  readonly turns: readonly Turn[];
}

export type LoopSummary = LoopStatus | { readonly name: string; readonly state: "broken"; readonly problem: string };

export interface LoopDetail extends LoopStatus {
  readonly taskText: string;
  /** The file now differs from the pinned bytes, or is gone. */
  readonly taskChanged: boolean;
  /** The agent's own text, and so untrusted. */
  readonly memory: { readonly version: number | null; readonly text: string; readonly versions: LoopState["memory"] };
}

export interface StatusOptions {
  readonly clock?: Clock | undefined;
  /** How many to give. Default: 20. */
  readonly turns?: number | undefined;
}

function stateOf(loop: Loop, { paused, turns }: LoopState, isCapped: boolean): LoopStatus["state"] {
  if (paused) return "paused";
  if (isFrozen(loop.home)) return "frozen";
  if (turns.some(({ outcome, owner }) => outcome === "running" && isAlive(owner))) return "running";
  return isCapped ? "capped" : "ready";
}

function findFullCap(loop: Loop, state: LoopState, caps: Caps): string | null {
  const { used, limit } = caps.openPullRequests;
  const open = `openPullRequests is ${limit}, and ${used} were open or awaiting approval when it last looked.`;
  return dailyObstacle(loop, state, caps) ?? (used >= limit ? open : null);
}

/** A turn's word that the loop paused itself holds only until someone unpauses it. */
const withoutOldPause = ({ paused }: LoopState, turn: Turn): Turn =>
  paused?.by === "failures"
    ? turn
    : { ...turn, warnings: turn.warnings.filter((each) => !each.startsWith("The loop has paused itself")) };

export function statusOf(loop: Loop, state: LoopState, { clock = systemClock, turns = 20 }: StatusOptions): LoopStatus {
  const { name, sha256, addedAt, repository, config, timezone, schedule } = loop;
  const { paused, slotsDoneUntil } = state;
  const nowMs = clock.nowMs();
  const caps = measureCaps(loop, state, nowMs);
  const fullCap = findFullCap(loop, state, caps);
  const word = stateOf(loop, state, fullCap !== null);
  return {
    name,
    state: word,
    capped: word === "capped" ? fullCap : null,
    paused: paused && { by: paused.by, reason: paused.reason, at: paused.at },
    task: loop.taskPath,
    sha256,
    addedAt,
    repository,
    config,
    schedule: schedule?.schedule ?? null,
    timezone,
    event: loop.trigger.event ?? null,
    nextSlot: schedule ? isoOf(nextSlotMs(schedule, Math.max(nowMs, Date.parse(slotsDoneUntil)))) : null,
    caps,
    turns: readHistory(loop.dir, turns).map((turn) => withoutOldPause(state, turn)),
  };
}

/** A loop that cannot be read is listed as broken, and does not hide the others. */
export const listLoops = (places: PlaceOptions = {}, options: StatusOptions = {}): LoopSummary[] =>
  loopNames(places).map((name) => {
    try {
      const loop = readLoop(places, name);
      return statusOf(loop, readState(loop.dir), options);
    } catch (error) {
      return { name, state: "broken", problem: messageOf(error) };
    }
  });

function hasTaskChanged({ task }: Loop): boolean {
  try {
    return !readSmallFile(task.path, "bad_task", "").equals(task.bytes);
  } catch {
    return true;
  }
}

export function showLoop(
  places: PlaceOptions,
  name: string,
  options: StatusOptions & { readonly memoryVersion?: number | undefined } = {},
): LoopDetail {
  const loop = readLoop(places, name);
  const state = readState(loop.dir);
  const version = options.memoryVersion ?? state.memory.at(-1)?.version;
  return {
    ...statusOf(loop, state, options),
    taskText: loop.task.bytes.toString(),
    taskChanged: hasTaskChanged(loop),
    memory: { version: version ?? null, text: readMemory(loop.dir, state, version), versions: state.memory },
  };
}
