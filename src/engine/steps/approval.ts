import { MAX_RESULT_ITEMS } from "../../journal/limits.js";
import { compileGlob, foldPath } from "../../policy/globs.js";
import { listChangedPaths } from "../../repo/partial-commit.js";
import { DEFAULT_APPROVAL_MS } from "../../spec/grant/publishing.js";
import { describeCi, judgeCi } from "../forge/ci.js";
import { pushesToForge } from "../forge/destination.js";
import { type Job, listPaths } from "../job.js";
import type { Outcome } from "../outcome.js";
import { maskPaths } from "../scanning.js";

/** The agent's words that go out with the commit, and so are approved with it. */
function describeOutputs({ run: { facts }, plan }: Job): string {
  if (plan.event?.subject === undefined) return "";
  const acts = [
    facts.report && "posts the agent's report as a comment",
    facts.labels?.length && `sets these labels: ${facts.labels.join(", ")}`,
  ].filter(Boolean);
  return acts.length > 0 ? ` Approving also ${acts.join(", and ")}.` : "";
}

/** For a request that neither the task nor a ceiling demands. */
function statedExpiry({ task, config }: Job["plan"]): number {
  const sources = [task, ...config.ceilings].map(({ value: { publish } }) =>
    typeof publish === "object" ? publish : {},
  );
  const stated = sources.flatMap(({ approvalExpires }) => approvalExpires ?? []);
  return stated.length > 0 ? Math.min(...stated) : DEFAULT_APPROVAL_MS;
}

async function listCauses(job: Job, commit: string): Promise<string[]> {
  const { run, plan, source, quarantine } = job;
  const causes: string[] = [];
  if (run.position.selfGraded) {
    const files = listPaths(run.facts.baseGate?.files ?? []);
    causes.push(
      `It changes what defines the gate, and the gate fails with the base's versions of ${files}. If those are not the gate's, set gateFiles in the task.`,
    );
  }
  const { unapproved = [] } = run.facts.continues ?? {};
  if (plan.grant.publish.enabled && unapproved.length > 0)
    causes.push(
      `Its receipt would also cover the branch's changes to ${listPaths(unapproved)}, which the task would refuse from an agent.`,
    );
  if (pushesToForge(plan)) {
    const ci = await judgeCi(plan, source, await listChangedPaths(quarantine, commit, run.signal), run.signal);
    if (ci.needsApproval) causes.push(describeCi(ci, plan));
  }
  return causes;
}

/** Gives nothing when no person need be asked. Otherwise the run stops here, and holds nothing while it waits. */
export async function askForApproval(job: Job, commit: string): Promise<Outcome | undefined> {
  const { run, plan, quarantine } = job;
  const { enabled, approval } = plan.grant.publish;
  const { always = false, paths: wanted = [], expiresMs = statedExpiry(plan) } = (enabled && approval) || {};
  const globs = wanted.map((glob) => compileGlob(foldPath(glob)));
  const changed = globs.length > 0 ? await listChangedPaths(quarantine, commit, run.signal) : [];
  const named = changed.filter((path) => globs.some((matches) => matches(foldPath(path).split("/"))));
  const paths = await maskPaths(job, named);
  const causes = await listCauses(job, commit);
  if (!always && paths.length === 0 && causes.length === 0) {
    run.record({ type: "step.skipped", step: "approve", commit });
    return undefined;
  }

  if (run.seenBefore.has("repo.publishing")) {
    run.warn(`A push began before approval was required. If ${plan.branch} exists, rejecting does not remove it.`);
  }
  const expiresAt = new Date(Date.now() + expiresMs).toISOString();
  run.record({
    type: "approval.requested",
    commit,
    branch: plan.branch,
    expiresAt,
    paths: paths.slice(0, MAX_RESULT_ITEMS),
    ...(causes.length > 0 && { causes }),
  });
  const because = paths.length > 0 ? `, because it changes ${listPaths(paths)}` : "";
  return {
    reason: "approval_required",
    message: `The gate passed, and the commit needs a person's approval${because}.${causes.map((cause) => ` ${cause}`).join("")}${describeOutputs(job)}`,
  };
}
