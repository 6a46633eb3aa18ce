import { type Attachment, publishBranch } from "../repo/publish.js";
import type { Source } from "../repo/source.js";
import type { Job } from "./job.js";
import type { Outcome } from "./outcome.js";

/** A push that is cut off may or may not have landed, so one under way gets this long to finish. */
const PUSH_GRACE_MS = 10_000;

export async function publish(
  { run, plan, quarantine }: Job,
  source: Source,
  commit: string,
  attachments?: () => Promise<readonly Attachment[]>,
): Promise<Outcome> {
  const { branch } = plan;
  const alsoRefs = await attachments?.();
  run.record({ type: "repo.publishing", branch, commit });
  run.flush();
  const push = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  const startGrace = () => {
    timer = setTimeout(() => {
      run.warn(`The push was cut off, so ${branch} may exist.`);
      push.abort(run.signal.reason);
    }, PUSH_GRACE_MS);
  };
  run.signal.addEventListener("abort", startGrace);
  try {
    await publishBranch(source, quarantine, { commit, branch, alsoRefs, signal: push.signal });
  } finally {
    run.signal.removeEventListener("abort", startGrace);
    clearTimeout(timer);
  }
  run.facts.branch = branch;
  run.record({ type: "repo.published", branch, commit });
  return { reason: "published", message: `The gate passed, and the change is on the branch ${branch}` };
}
