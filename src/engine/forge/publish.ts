import { MayflyError, messageOf, toMayflyError } from "../../base/errors.js";
import type { Proposal, PullRequest, PullRequests } from "../../forges/forge.js";
import { proposeOnce } from "../../forges/pull-request.js";
import { latestRequest } from "../commits.js";
import type { Job } from "../job.js";
import type { Outcome } from "../outcome.js";
import type { RunRecord } from "../record.js";
import { withoutCredentials } from "../scanning.js";
import { describeMasked, referTo } from "./body.js";
import { goesAsFork } from "./ci.js";
import { describeRound } from "./outputs.js";
import type { ForgeSession } from "./session.js";

export { findBaseBranch, pushToForge } from "./push.js";

const STATUS_CONTEXT = "mayfly/gate";

async function markOnce(
  run: RunRecord,
  forge: ForgeSession,
  api: PullRequests,
  commit: string,
  pull: PullRequest,
): Promise<void> {
  const { host } = forge.plan.forge;
  const status = { context: STATUS_CONTEXT, description: `The gate passed in a fresh sandbox (run ${run.folder.id})` };
  run.record({ type: "forge.marking", host, commit });
  await run.flush();
  try {
    const isMarked = run.seenBefore.has("forge.marking") && (await api.isMarked(commit, status, pull));
    if (!isMarked) await api.markPassed(commit, status, pull);
  } catch (thrown) {
    const error = forge.connection.redact(messageOf(thrown));
    run.warn(`The commit's status was not set: ${error}`);
    return run.record({ type: "forge.status", host, commit, error });
  }
  run.record({ type: "forge.status", host, commit });
}

/** Where an earlier controller set out to do either, the forge is asked first. */
export async function openPullRequest(
  { run }: Pick<Job, "run">,
  forge: ForgeSession,
  proposal: Proposal,
  signal: AbortSignal,
): Promise<PullRequest> {
  const { host } = forge.plan.forge;
  const { branch, base, commit } = proposal;
  return forge.withPullRequests(signal, async (api) => {
    const earlier = run.facts.continues?.pullRequest;
    if (earlier) run.record({ type: "run.pinned", pullRequest: earlier });
    let pull = run.facts.pullRequest;
    if (pull === undefined) {
      run.record({ type: "forge.proposing", host, branch, base });
      await run.flush();
      const adopted = goesAsFork(forge.plan) ? await api.adopt?.(proposal) : undefined;
      const found = adopted ?? (run.seenBefore.has("forge.proposing") ? await api.find(proposal) : undefined);
      pull = found ?? (await proposeOnce(api, proposal, forge.connection.clock, signal));
      run.record({ type: "forge.proposed", host, ...pull });
    }
    await markOnce(run, forge, api, commit, pull);
    return pull;
  });
}

/** The branch is already on the forge, whichever way this ends. */
export async function propose(
  job: Job,
  forge: ForgeSession,
  refs: Pick<Proposal, "base" | "commit">,
  signal: AbortSignal,
): Promise<Outcome> {
  const { run, plan, secrets } = job;
  const { id, branch, continues } = plan;
  const prompt = continues?.pullRequest ? latestRequest(plan) : plan.prompt;
  const redact = (text: string) => forge.connection.redact(secrets.redact(text));
  const reference = plan.event?.subject && referTo(plan.event.subject, forge.plan.forge.type);
  const subjects = (run.facts.commits ?? []).map(({ subject }) => subject);
  const words = await describeMasked({ id, prompt, facts: run.facts, subjects, redact, reference }, (text) =>
    withoutCredentials(job, text),
  );
  try {
    const { url } = await openPullRequest(job, forge, { ...refs, branch, ...words }, signal);
    if (continues?.pullRequest) await describeRound(job, forge, continues.pullRequest, words.body, signal);
    return { reason: "published", message: `The gate passed, and the change is proposed in ${url}` };
  } catch (thrown) {
    if (run.facts.pullRequest) throw thrown;
    const cause = toMayflyError(thrown);
    run.record({ type: "forge.unproposed", host: forge.plan.forge.host, error: cause.message });
    const message = `The branch ${branch} was pushed, but its pull request could not be opened: ${cause.message}`;
    const remedy = `If the forge shows none for this branch, open one into ${refs.base} by hand, or try again with \`mayfly resume\`. ${cause.remedy}`;
    return { reason: "publish_refused", message, error: new MayflyError("publish_refused", message, remedy).toJSON() };
  }
}
