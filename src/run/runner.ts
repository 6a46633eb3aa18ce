import type { RunResult } from "../evidence/result.js";
import type { DecisionOptions, ResumeOptions, RunOptions } from "./options.js";

/** Whatever drives runs: this process, or a fleet. Each resolves once the run's folder is in the local home. */
export interface Runner {
  run(options: RunOptions): Promise<RunResult>;
  resume(id: string, options: ResumeOptions): Promise<RunResult>;
  approve(id: string, options: DecisionOptions): Promise<RunResult>;
  reject(id: string, options: DecisionOptions): Promise<RunResult>;
  /** Brings the local home up to date with what other machines have recorded: of one run, or else of the list. */
  refresh(id?: string): Promise<void>;
}

const resuming = () => import("./resume/index.js");

export const localRunner: Runner = {
  run: async (options) => (await import("./run-task.js")).runTask(options),
  resume: async (id, options) => (await resuming()).resumeRun(id, options),
  approve: async (id, options) => (await resuming()).approveRun(id, options),
  reject: async (id, options) => (await resuming()).rejectRun(id, options),
  refresh: async () => {},
};
