import { MayflyError, toMayflyError } from "../../base/errors.js";
import type { PullRequest, Subject, Thread } from "../../forges/forge.js";
import { kindOf } from "../../forges/kinds.js";
import { createOnce } from "../../forges/pull-request.js";
import { sameName } from "../../forges/target.js";
import type { Job } from "../job.js";
import type { RunRecord } from "../record.js";
import { describeComment, markerOf } from "./body.js";
import { afterGrace } from "./grace.js";
import type { ForgeSession } from "./session.js";

export interface Outputs {
  readonly subject: Subject;
  /** Untrusted. */
  readonly comment?: string | undefined;
  /** Already limited to those that the task lists. */
  readonly labels?: readonly string[] | undefined;
}

interface Posting {
  readonly run: RunRecord;
  readonly forge: ForgeSession;
  readonly subject: Subject;
  readonly thread: Thread;
  readonly signal: AbortSignal;
}

async function commentOnce({ run, forge, subject, thread, signal }: Posting, comment: string): Promise<void> {
  const { host, type } = forge.plan.forge;
  const { id } = run.folder;
  const find = async () => {
    const isOwn = await forge.identify(signal);
    // Anyone can copy a marker. A forge may give a revoked token's words to its ghost, once it deletes that token's user.
    const found = await thread.findComment(
      ({ body, author }) =>
        body.trimEnd().endsWith(markerOf(id)) && (isOwn(author) || author.login === kindOf({ type }).api?.ghost),
    );
    return found?.url;
  };
  const found = run.seenBefore.has("forge.commenting") ? await find() : undefined;
  run.record({ type: "forge.commenting", host, subject: subject.url });
  await run.flush();
  const create = () => thread.comment(comment);
  const url = found ?? (await createOnce({ create, find }, forge.connection.clock, signal));
  run.record({ type: "forge.commented", host, url });
}

async function labelOnce({ run, forge, subject, thread }: Posting, wanted: readonly string[]): Promise<void> {
  const about = { host: forge.plan.forge.host, subject: subject.url };
  run.record({ type: "forge.labelling", ...about, labels: wanted });
  await run.flush();
  const carried = await thread.addLabels(wanted);
  const labels = wanted.filter((label) => carried.some((each) => sameName(each, label)));
  run.record({ type: "forge.labelled", ...about, labels });
  const missing = wanted.filter((label) => !labels.includes(label));
  if (missing.length > 0) run.warn(`These labels were not set; create them in the repository: ${missing.join(", ")}`);
}

/** Comments and labels once, however often the run is resumed, with a token that exists for this alone. */
export async function postOutputs(
  { run, forge, secrets }: Pick<Job, "run" | "forge" | "secrets">,
  { subject, comment = "", labels = [] }: Outputs,
): Promise<void> {
  // What is known to have been posted is never posted again: someone may have deleted it.
  const owesComment = comment.trim() !== "" && run.facts.outputs?.comment === undefined;
  const owesLabels = labels.length > 0 && run.facts.outputs?.labels === undefined;
  if (!owesComment && !owesLabels) return;
  if (forge === undefined) throw new TypeError("Outputs were not planned for");
  run.signal.throwIfAborted();
  using grace = afterGrace(run.signal);
  try {
    await forge.withThread(subject, grace.signal, async (thread) => {
      const posting = { run, forge, subject, thread, signal: grace.signal };
      if (owesComment)
        await commentOnce(
          posting,
          describeComment(run.folder.id, forge.connection.redact(secrets.redact(comment)).trim()),
        );
      if (owesLabels) await labelOnce(posting, labels);
    });
  } catch (thrown) {
    const cause = toMayflyError(thrown);
    run.record({ type: "forge.unposted", host: forge.plan.forge.host, error: cause.message });
    run.signal.throwIfAborted();
    const message = `The gate passed, but posting on ${subject.url} failed: ${cause.message}`;
    throw new MayflyError("publish_refused", message, `${cause.remedy} \`mayfly resume\` posts what is missing.`);
  }
}

/** A follow-up tells of itself in a comment, as people may have edited the description. A task's own comment takes its place. */
export async function describeRound(
  { run, plan }: Job,
  forge: ForgeSession,
  pull: PullRequest,
  body: string,
  signal: AbortSignal,
) {
  const hasOwnComment = plan.task.value.outputs?.includes("comment") && plan.event?.subject && run.facts.report;
  if (hasOwnComment || run.facts.outputs?.comment !== undefined) return;
  const subject = { type: "pull_request", ...pull } as const;
  try {
    await forge.withThread(subject, signal, (thread) => commentOnce({ run, forge, subject, thread, signal }, body));
  } catch (thrown) {
    const { message } = toMayflyError(thrown);
    run.record({ type: "forge.unposted", host: forge.plan.forge.host, error: message });
    run.warn(`The commits were pushed, but the comment that tells of them was not posted: ${message}`);
  }
}
