import { MAX_RESULT_ITEMS } from "../../evidence/limits.js";
import { compileGlob, foldPath } from "../../policy/globs.js";
import { listChangedPaths } from "../../repo/partial-commit.js";
import { type Job, listPaths } from "../job.js";
import type { Outcome } from "../outcome.js";

/** The agent's words that go out with the commit, and so are approved with it. */
function describeOutputs({ run: { facts }, plan }: Job): string {
  if (plan.event?.subject === undefined) return "";
  const acts = [
    facts.report && "posts the agent's report as a comment",
    facts.labels?.length && `sets these labels: ${facts.labels.join(", ")}`,
  ].filter(Boolean);
  return acts.length > 0 ? ` Approving also ${acts.join(", and ")}.` : "";
}

/** Gives nothing when no person need be asked. Otherwise the run stops here, and holds nothing while it waits. */
export async function askForApproval(job: Job, commit: string): Promise<Outcome | undefined> {
  const { run, plan, quarantine } = job;
  const { approval } = plan.grant.publish;
  if (approval === undefined || run.position.approved) return undefined;
  const globs = approval.paths.map((glob) => compileGlob(foldPath(glob)));
  const changed = globs.length > 0 ? await listChangedPaths(quarantine, commit, run.signal) : [];
  const paths = changed.filter((path) => globs.some((matches) => matches(foldPath(path).split("/"))));
  if (!approval.always && paths.length === 0) return undefined;

  if (run.seenBefore.has("repo.publishing")) {
    run.warn(`A push began before approval was required. If ${plan.branch} exists, rejecting does not remove it.`);
  }
  const expiresAt = new Date(Date.now() + approval.expiresMs).toISOString();
  run.facts.approval = { commit, branch: plan.branch, expiresAt, paths: paths.slice(0, MAX_RESULT_ITEMS) };
  run.record({ type: "approval.requested", commit, expiresAt });
  const because = paths.length > 0 ? `, because it changes ${listPaths(paths)}` : "";
  return {
    reason: "approval_required",
    message: `The gate passed, and the commit needs a person's approval${because}.${describeOutputs(job)}`,
  };
}
