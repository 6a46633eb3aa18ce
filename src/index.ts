export { type ErrorCode, type ErrorReport, MayflyError } from "./core/errors.js";
export type { Isolation, Phase } from "./core/events.js";
export type { JournalEvent } from "./evidence/journal-format.js";
export { exitCodeOf, type Reason, type RunResult, type State } from "./evidence/result.js";
export { type CheckResult, checkTask } from "./run/check.js";
export type { RunListeners, RunOptions } from "./run/options.js";
export { runTask } from "./run/run-task.js";
