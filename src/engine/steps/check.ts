import { faultsOf } from "../../repo/answers.js";
import type { CommitCheck } from "../../repo/quarantine.js";
import { examine, judgeCommits, judgeReport } from "../commits.js";
import type { Job } from "../job.js";
import { BASE_CHANGED, type Outcome } from "../outcome.js";

/** Holds work that is final to the policy as it is now, and changes nothing of it. Gives nothing when it passes. */
export async function checkAsItIs(job: Job, commit: string): Promise<Outcome | undefined> {
  return (await judgeReport(job)) ?? (job.plan.isReport ? undefined : judgeCommits(job, await examine(job, commit)));
}

async function examineWork(job: Job, commit: string): Promise<CommitCheck> {
  const check = await examine(job, commit);
  return faultsOf(check).length === 0 ? check : (await import("../mending.js")).mendOwnCommit(job, commit, check);
}

/** Gives nothing when it passes. The run's work may then be another commit: one that was mended, squashed or signed. */
export async function checkNewWork(job: Job, commit: string): Promise<Outcome | undefined> {
  const { run, plan } = job;
  const judge = async () => {
    const work = plan.isReport ? undefined : await examineWork(job, commit);
    return (await judgeReport(job)) ?? (work && judgeCommits(job, work));
  };
  const refusal = await run.stage("check", judge, (outcome) => outcome === undefined);
  if (!refusal && run.facts.base !== job.base) return BASE_CHANGED;
  if (refusal || plan.isReport || !(plan.grant.publish.squash || job.committer)) return refusal;
  return (await import("./reshape.js")).reshapeWork(job, run.position.commit ?? commit);
}
