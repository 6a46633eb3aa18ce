import type { Environment } from "../sandbox/guest.js";
import type { Job } from "./job.js";

export const environmentOf = ({ run, plan, base }: Pick<Job, "run" | "plan" | "base">): Environment => ({
  ...plan.task.value.env,
  MAYFLY_RUN_ID: plan.id,
  MAYFLY_BASE: base,
  MAYFLY_START: run.facts.continues?.ends?.tip ?? base,
  MAYFLY_BRANCH: plan.branch,
  MAYFLY_ATTEMPT: String(run.facts.attempt),
});
