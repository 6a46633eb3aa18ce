import { publishBranch } from "../../repo/publish.js";
import { afterGrace } from "../forge/grace.js";
import type { Job } from "../job.js";
import type { Outcome } from "../outcome.js";
import { attachReceipt } from "../receipt.js";
import { throwIfStopped } from "../stop-check.js";

/** Makes or moves the branch, with its receipt, and then any pull request. */
export async function makeBranch(job: Job, commit: string): Promise<Outcome> {
  const { run, plan, source, quarantine } = job;
  const { branch } = plan;
  // A checkout with no pull request stays on this machine, even if the agent could read the forge.
  const forge = job.forge?.plan.needs.some((need) => need === "push" || need === "pull-request") && job.forge;
  const remote = forge && (await import("../forge/publish.js"));
  // A branch that is known to have been made is never made again: someone may have deleted it, or added to it.
  const isMade = run.seenBefore.has("repo.published");
  const { pullRequest, published } = plan.continues ?? {};
  if (pullRequest && !run.seenBefore.has("repo.publishing"))
    await (await import("../follow-up/pull-request.js")).refuseUnlessOpen(plan, pullRequest, run.signal);
  const alsoRefs = isMade ? undefined : await attachReceipt(job, commit);
  await throwIfStopped(job);

  using grace = afterGrace(run.signal);
  const push = async () => {
    const from = published && quarantine.start;
    run.record({ type: "repo.publishing", branch, commit, from });
    await run.flush();
    const options = {
      commit,
      branch,
      from,
      alsoRefs,
      mayExist: run.seenBefore.has("repo.publishing"),
      signal: grace.signal,
    };
    let base: string | undefined;
    try {
      if (remote) base = await remote.pushToForge(job, forge, source, options);
      else await publishBranch(source, quarantine, options);
    } catch (error) {
      if (grace.signal.aborted) run.warn(`The push was cut off, so ${branch} may have the commit.`);
      throw error;
    }
    run.record({ type: "repo.published", branch, commit, from });
    return base;
  };
  const base = isMade ? remote && (await remote.findBaseBranch(job, forge, source, grace.signal)) : await push();
  if (remote && base) return await remote.propose(job, forge, { base, commit }, grace.signal);
  return { reason: "published", message: `The gate passed, and the change is on the branch ${branch}` };
}
