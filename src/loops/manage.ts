import { existsSync, mkdirSync, rmSync } from "node:fs";
import { type Clock, isoOf, systemClock } from "../base/clock.js";
import { MayflyError } from "../base/errors.js";
import type { CheckResult } from "../engine/check.js";
import type { PlaceOptions, RunListeners } from "../engine/options.js";
import { sha256 } from "../journal/format.js";
import { lowestCaps } from "../spec/grant/trigger.js";
import { loadTask, type TaskFile } from "../spec/task/file.js";
import { checkSchedule } from "../spec/task/schedule.js";
import { shortened } from "./history.js";
import { chooseLoopRepository, repoOptionOf } from "./repository.js";
import { changeState, freshState, readState, writeState } from "./state.js";
import { type LoopStatus, statusOf } from "./status.js";
import {
  homeOf,
  type Loop,
  lockState,
  loopExists,
  loopFolder,
  loopFrom,
  makeLoopsFolder,
  type Pin,
  readLoop,
  requireLoop,
  tryLockTurn,
  writePin,
} from "./store.js";

export interface AddOptions extends PlaceOptions, Pick<RunListeners, "onProgress"> {
  /** The task file, or a folder that holds one. Default: the current folder. */
  readonly task?: string | undefined;
  readonly repo?: string | undefined;
  /** Lets it take the place of a loop of the same name, whose history, memory and caps used carry on. */
  readonly replace?: boolean | undefined;
  readonly clock?: Clock | undefined;
}

export interface AddedLoop extends LoopStatus {
  readonly change: "added" | "replaced" | "unchanged";
  /** How it differs from the loop that it replaced. */
  readonly differences: readonly string[];
  readonly grant: CheckResult;
  readonly warnings: readonly string[];
}

function checkFitsLoop({ value: { name, trigger, budget }, path, originOf }: TaskFile): string {
  if (name === undefined) {
    throw new MayflyError("bad_task", `${path} has no name, which a loop needs.`, "Add one, such as `name: triage`.");
  }
  if (trigger?.usdPerDay && budget?.usd && budget.usd > trigger.usdPerDay) {
    const message = `${originOf("trigger", "usdPerDay")}: trigger.usdPerDay is less than budget.usd, so no turn could start.`;
    throw new MayflyError("bad_task", message, "Raise the one, or lower the other.");
  }
  return name;
}

function listDifferences(old: Pin, pin: Pin): string[] {
  const parts = [
    ["the task's bytes", old.sha256.slice(0, 12), pin.sha256.slice(0, 12), old.sha256 !== pin.sha256],
    ["the task's path", old.taskPath, pin.taskPath, old.taskPath !== pin.taskPath],
    ["the repository", old.repository, pin.repository, old.repository !== pin.repository],
    ["the config", old.config ?? "none", pin.config ?? "none", old.config !== pin.config],
  ] as const;
  return parts.filter(([, , , differs]) => differs).map(([what, from, to]) => `${what} changed from ${from} to ${to}`);
}

const warningsFor = ({ trigger, repositoryFrom, repository, name }: Loop, hasFleet: boolean) =>
  [
    !trigger.schedule && !trigger.event && `The task has no schedule or event, so only \`loop tick ${name}\` wakes it.`,
    repositoryFrom === "checkout" &&
      hasFleet &&
      `The fleet will refuse each turn, as its workers need a URL and ${repository} is a path. Add the loop again with --replace --repo URL.`,
    repositoryFrom === "checkout" &&
      !hasFleet &&
      `Each turn starts from what is then checked out in ${repository}, and fetches nothing. For the fresh upstream, list its origin under "repos" in the config, or pass --repo URL.`,
  ].filter((warning) => warning !== false);

function replacePin(old: Loop, loop: Loop): void {
  const state = readState(old.dir);
  // The new schedule owes nothing for the time before it.
  if (JSON.stringify(old.schedule) !== JSON.stringify(loop.schedule)) state.slotsDoneUntil = loop.addedAt;
  if (old.repository !== loop.repository) state.pullRequests = [];
  writeState(old.dir, state);
}

/** Checks a task as `checkTask` does, and pins its bytes under its name. */
export async function addLoop(options: AddOptions = {}): Promise<AddedLoop> {
  const { clock = systemClock } = options;
  const [{ loadOperator }, { checkTask }, { findUnreachableEvents }] = await Promise.all([
    import("../engine/operator.js"),
    import("../engine/check.js"),
    import("./unreachable-events.js"),
  ]);
  const { places, config } = await loadOperator(options);
  const task = await loadTask(options.task);
  await checkSchedule(task);
  const name = checkFitsLoop(task);
  const choice = await chooseLoopRepository(task, config, options.repo);
  const grant = await checkTask({ ...options, task: task.path, taskBytes: task.bytes, repo: repoOptionOf(choice) });
  const pin: Pin = {
    version: 1,
    addedAt: isoOf(clock.nowMs()),
    taskPath: task.path,
    taskBase64: task.bytes.toString("base64"),
    sha256: sha256(task.bytes),
    ...choice,
    config: existsSync(places.config) ? places.config : null,
    timeMs: grant.budget.timeMs,
  };

  const { home } = places;
  const loop = loopFrom(home, name, pin);
  const warnings = [...warningsFor(loop, config.fleet !== undefined), ...(await findUnreachableEvents(loop, config))];
  makeLoopsFolder(home);
  await using _lock = await lockState(home, name);
  const old = loopExists(home, name) ? readLoop(places, name) : undefined;
  const differences = old ? listDifferences(old, pin) : [];
  if (differences.length > 0 && !options.replace) {
    const remedy = "See what the task is granted now with `mayfly check`, then add it with --replace.";
    throw new MayflyError("bad_loop", `The loop ${name} exists, and ${differences.join(", and ")}.`, remedy);
  }
  if (old) replacePin(old, loop);
  else {
    rmSync(loop.dir, { recursive: true, force: true });
    mkdirSync(loop.dir, { mode: 0o700 });
    writeState(loop.dir, freshState(pin.addedAt));
  }
  writeState(loop.dir, { ...readState(loop.dir), ceiling: lowestCaps(config.ceilings) });
  writePin(loop.dir, pin);
  const change = old === undefined ? "added" : differences.length > 0 ? "replaced" : "unchanged";
  return { ...statusOf(loop, readState(loop.dir), { clock }), change, differences, grant, warnings };
}

/** A turn under way goes on to its end. */
export async function pauseLoop(places: PlaceOptions, name: string, reason?: string): Promise<void> {
  await changeState(readLoop(places, name), (state) => {
    if (state.paused && !reason) return;
    const why = shortened(reason || "A person paused it.");
    state.paused = { by: "person", reason: why, at: new Date().toISOString(), isAnnounced: true };
  });
}

/** Also forgives the failures so far. */
export async function unpauseLoop(places: PlaceOptions, name: string): Promise<void> {
  await changeState(readLoop(places, name), (state) => {
    state.paused = null;
    state.failuresInARow = 0;
  });
}

/** Removes its pin, history and memory, even if they are damaged. Its runs stay. */
export async function removeLoop(places: PlaceOptions, name: string): Promise<void> {
  const home = homeOf(places);
  requireLoop(home, name);
  await using turn = await tryLockTurn(home, name);
  if (turn === undefined) {
    const remedy = "Pause the loop, and wait for the turn or stop it with `mayfly kill`.";
    throw new MayflyError("wrong_state", `The loop ${name} is in a turn.`, remedy);
  }
  await using _lock = await lockState(home, name);
  rmSync(loopFolder(home, name), { recursive: true });
}
