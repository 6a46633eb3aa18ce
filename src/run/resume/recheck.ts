import { isBefore } from "../../evidence/checkpoint.js";
import { checkCommits } from "../../repo/quarantine.js";
import { judgeCommits, judgeReport } from "../commits.js";
import type { Job } from "../job.js";
import type { Outcome } from "../outcome.js";

/** Holds the work that a resumed run brings with it to the policy as it is now. Gives nothing when the run may go on. */
export async function recheckWork(job: Job): Promise<Outcome | undefined> {
  const { run, quarantine } = job;
  const { position, facts } = run;
  if (isBefore("check", position.step))
    return (await judgeReport(job)) ?? (position.commit === null ? undefined : judgeCommits(job, position.commit));
  if (position.step !== "agent") return undefined;

  // The agent may have pushed since the checkpoint. It never got to finish, so a bad push is dropped rather than held against it.
  for (const commit of new Set([facts.commit, position.commit])) {
    if (commit === null) continue;
    const [violation] = (await checkCommits(quarantine, commit, run.signal)).violations;
    if (violation === undefined) {
      position.commit = facts.commit = commit;
      return undefined;
    }
    run.warn(
      `The unfinished work in ${commit.slice(0, 12)} was left behind: ${violation.path ?? "a commit"}: ${violation.reason}.`,
    );
  }
  position.commit = facts.commit = null;
  return undefined;
}
