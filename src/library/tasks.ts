// Work that makes a sandbox. It is done on this machine, whatever the config's `fleet` says.
import { localRunner } from "../engine/local-runner.js";
import { checked, guarded } from "./internal/edge.js";
import type {
  ContinueOptions,
  DecisionOptions,
  ExecOptions,
  ResumeOptions,
  RunOptions,
  TrustOptions,
} from "./options.js";
import type { CheckResult, ExecResult, RunResult, Trust } from "./results.js";

/**
 * Runs a task from its file to its branch. It resolves however the run ends, with every sandbox destroyed. It rejects
 * only when no run could start: a bad task or config, or a machine that cannot make a sandbox.
 */
export const runTask = (options: RunOptions | string = {}): Promise<RunResult> =>
  guarded(async () => localRunner.run(checked("run", typeof options === "string" ? { task: options } : options)));

/** What a task would be granted. It makes no sandbox. */
export const checkTask = (options: RunOptions = {}): Promise<CheckResult> =>
  guarded(async () => (await import("../engine/check.js")).checkTask(checked("run", options)));

/** Accepts what a task asks for, for its repository, unless `confirmTrust` says no. Gives what was asked. */
export const trustTask = (options: TrustOptions = {}): Promise<Trust> =>
  guarded(async () => (await import("../engine/trust/index.js")).trustTask(checked("trust", options)));

/** Does what is missing of a blocked run. It rejects, having changed nothing, when the run may not go on. */
export const resumeRun = (id: string, options: ResumeOptions = {}): Promise<RunResult> =>
  guarded(async () => localRunner.resume(checked("id", id), checked("resume", options)));

/** Runs the task again on top of a run's work, onto the same branch and pull request. It resolves and rejects as `runTask` does. */
export const continueRun = (id: string, options: ContinueOptions): Promise<RunResult> =>
  guarded(async () => localRunner.run({ ...checked("continue", options), continues: checked("id", id) }));

/** Records the approval of a waiting run's commit, and publishes it. */
export const approveRun = (id: string, options: DecisionOptions = {}): Promise<RunResult> =>
  guarded(async () => localRunner.approve(checked("id", id), checked("decision", options)));

export const rejectRun = (id: string, options: DecisionOptions = {}): Promise<RunResult> =>
  guarded(async () => localRunner.reject(checked("id", id), checked("decision", options)));

/** Runs one command in a sandbox, with no repository and no secrets. It resolves whatever the command exits with. */
export const execCommand = (options: ExecOptions): Promise<ExecResult> =>
  guarded(async () => (await import("./internal/exec.js")).exec(checked("exec", options)));
