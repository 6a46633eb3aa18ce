export { type ErrorCode, type ErrorReport, MayflyError } from "./core/errors.js";
export type { Isolation, Phase } from "./core/events.js";
export type { TriggerEvent } from "./core/trigger.js";
export type { JournalEvent } from "./evidence/journal-format.js";
export { readKeptText } from "./evidence/kept-text.js";
export type { Receipt } from "./evidence/receipt/statement.js";
export { exitCodeOf, type Reason, type RunResult, type State } from "./evidence/result.js";
export type { Problem, ProblemCode } from "./evidence/verify/problem.js";
export type {
  AddedLoop,
  AddOptions,
  LoopDetail,
  LoopStatus,
  LoopSummary,
  SchedulerOptions,
  Turn,
  TurnOptions,
  TurnResult,
} from "./loop/index.js";
export {
  addLoop,
  listLoops,
  pauseLoop,
  removeLoop,
  runScheduler,
  runTurn,
  settleLoop,
  showLoop,
  unpauseLoop,
} from "./loop/index.js";
export { type CheckResult, checkTask } from "./run/check.js";
export type { DecisionOptions, ResumeOptions, RunListeners, RunOptions, TrustOptions } from "./run/options.js";
export { approveRun, rejectRun, resumeRun } from "./run/resume/index.js";
export { runTask } from "./run/run-task.js";
export { type Trust, trustTask } from "./run/trust/index.js";
export { type Verification, type VerifyOptions, verifyEvidence } from "./run/verify.js";
