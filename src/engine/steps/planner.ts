import { guestPathOf, readFromGuest } from "../handover.js";
import { type Job, openWorkspace } from "../job.js";
import { keepMasked } from "../keep-texts.js";
import type { Outcome } from "../outcome.js";
import { compose } from "../prompts.js";
import type { Role } from "../roles.js";
import { runRole } from "../run-role.js";

/** Only the plan leaves the planner's sandbox, and it is fixed from here on. */
export async function runPlanner(job: Job, planner: Role): Promise<Outcome | undefined> {
  const { run, plan, base } = job;
  await using sandbox = await openWorkspace(job, "planner", run.position.commit ?? base);
  const prompt = promptForPlanner(plan.prompt, planner.prompt);
  const { failure } = await runRole(job, sandbox, planner, { prompt, env: { MAYFLY_PLAN_FILE: guestPathOf("plan") } });
  if (failure) return failure;
  const written = await readFromGuest(sandbox.guest, "plan", run.signal);
  if (written.toString().trim() === "") {
    return { reason: "agent_failed", message: "The planner wrote no plan to the file $MAYFLY_PLAN_FILE." };
  }
  await keepMasked(job, "plan", written);
  return undefined;
}

export const promptForPlanner = (prompt: string, own: string): string =>
  compose(
    `Do not carry out the task below, and change no file of the repository. Study the repository, then write a short plan for the task to ${guestPathOf("plan")}. End it with acceptance criteria that someone else can check one by one.`,
    { "The task": prompt, "Further instructions": own },
  );
