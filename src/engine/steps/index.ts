import { isBefore } from "../../journal/checkpoint.js";
import type { Mode } from "../drive.js";
import type { Job } from "../job.js";
import type { Outcome } from "../outcome.js";
import { attempt } from "./attempt.js";
import { beginStep } from "./begin.js";

/** What comes before the agent, as far as it is still to do. Gives nothing when the agent may start. */
async function prepare(job: Job): Promise<Outcome | undefined> {
  const { run, plan } = job;
  const { step, commit } = run.position;
  const refusal = plan.continues && (await (await import("../follow-up/begin.js")).beginFollowUp(job));
  if (refusal) return refusal;
  const { planner, evaluator } = plan.roles;
  // An image that cannot be built must end the run before the agent spends anything.
  if (evaluator && isBefore(step, "approve")) await job.launcherFor(evaluator);
  for (const { image } of isBefore(step, "approve") ? Object.values(plan.task.value.services ?? {}) : [])
    if (image) await job.launcherFor(image);
  if (step === "baseline" && plan.task.value.prove?.kind === "fails-on-base") {
    await beginStep(run, "baseline");
    const weakness = await (await import("./prove.js")).proveOnBase(job);
    if (weakness) return weakness;
  }
  if (planner && isBefore(step, "agent")) {
    await beginStep(run, "plan");
    return (await import("./planner.js")).runPlanner(job, planner);
  }
  return step === "agent" && commit !== null ? (await import("../resume/recheck.js")).recheckSavedWork(job) : undefined;
}

async function takeSteps(job: Job): Promise<Outcome> {
  let ending = await prepare(job);
  while (ending === undefined) {
    const outcome = await attempt(job);
    // A phase that was stopped from outside may look as if it had failed.
    if (outcome.isRetryable) job.run.signal.throwIfAborted();
    ending = outcome.isRetryable ? await (await import("../attempts.js")).retry(job, outcome) : outcome;
  }
  const isCommandsFault = ending.reason === "gate_failed" || ending.reason === "setup_failed";
  return isCommandsFault ? (await import("../first-run.js")).explainFailure(job, ending) : ending;
}

/** A task from where it stands to its end. */
export const WHOLE_TASK: Mode = { sandboxes: ["agent", "gate"], mayPublish: true, work: takeSteps };
