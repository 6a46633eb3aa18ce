import { type Attachment, publishBranch } from "../repo/publish.js";
import type { Source } from "../repo/source.js";
import { afterGrace } from "./forge/grace.js";
import type { Job } from "./job.js";
import type { Outcome } from "./outcome.js";

/** `attachments` makes objects in the quarantine, whose refs are created along with the branch. */
export async function publish(
  job: Job,
  source: Source,
  commit: string,
  attachments?: () => Promise<readonly Attachment[]>,
): Promise<Outcome> {
  const { run, plan, quarantine } = job;
  const { branch } = plan;
  // A checkout with no pull request stays on this machine, even if the agent could read the forge.
  const forge = job.forge?.plan.needs.some((need) => need === "push" || need === "pull-request") && job.forge;
  const remote = forge && (await import("./forge/publish.js"));
  const subjects = remote ? await remote.readMessages(job, commit) : [];
  const alsoRefs = await attachments?.();
  run.signal.throwIfAborted();
  run.record({ type: "repo.publishing", branch, commit });
  run.flush();

  using grace = afterGrace(run.signal);
  const options = { commit, branch, alsoRefs, mayExist: run.seenBefore.has("repo.publishing"), signal: grace.signal };
  let base: string | undefined;
  try {
    if (remote) base = await remote.pushToForge(job, forge, source, options);
    else await publishBranch(source, quarantine, options);
  } catch (error) {
    if (grace.signal.aborted) run.warn(`The push was cut off, so ${branch} may exist.`);
    throw error;
  }
  run.facts.branch = branch;
  run.record({ type: "repo.published", branch, commit });
  if (remote && base !== undefined) return await remote.propose(job, forge, { base, commit, subjects }, grace.signal);
  return { reason: "published", message: `The gate passed, and the change is on the branch ${branch}` };
}
