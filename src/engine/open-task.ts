import { resolve } from "node:path";
import { loadTask, parseTask, type TaskFile } from "../spec/task/file.js";
import { checkScripts } from "../spec/task/shell/index.js";
import type { RunOptions } from "./options.js";

/**
 * A loop's turn and a worker's request bring a task that was checked when it was pinned or sent, perhaps by an earlier
 * release. Only a new task is refused for a mistake that its author may have made.
 */
export async function openTask(options: RunOptions): Promise<TaskFile> {
  const { task: place, taskBytes, loop, replica, agent, preset, gate, isForShell } = options;
  const isRecorded = taskBytes !== undefined && (loop ?? replica ?? options.followUp) !== undefined;
  const named = options.followUp && { namedPreset: preset };
  const task = taskBytes
    ? { ...(await parseTask(resolve(place ?? "mayfly.yaml"), Buffer.from(taskBytes), { isRecorded })), ...named }
    : (agent ?? preset ?? gate ?? isForShell) === undefined
      ? await loadTask(place)
      : await (await import("./task-from-flags.js")).composeTask(options);
  if (!isRecorded) await checkScripts(task);
  return task;
}
