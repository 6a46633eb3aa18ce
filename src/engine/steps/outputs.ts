import { readHandover } from "../handover.js";
import type { Job } from "../job.js";
import type { Outcome } from "../outcome.js";
import { withoutCredentials } from "../scanning.js";
import { throwIfStopped } from "../stop-check.js";

/** Posts the task's comment and labels on the issue or pull request that started the run. */
export async function postOnSubject(job: Job, { message }: Outcome): Promise<void> {
  const { run, plan } = job;
  const { outputs = [] } = plan.task.value;
  const subject = plan.event?.subject;
  if (subject === undefined) return run.warn("No issue or pull request started this run, so no output was posted.");
  const said = run.facts.report ? readHandover(run, "report") : message;
  const comment = outputs.includes("comment") ? await withoutCredentials(job, said) : undefined;
  const { postOutputs } = await import("../forge/outputs.js");
  await run.stage("outputs", async () => {
    await throwIfStopped(job);
    await postOutputs(job, { subject, comment, labels: run.facts.labels });
  });
}
