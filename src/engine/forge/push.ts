import { copyFile, mkdir, mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { errnoOf, MayflyError, toMayflyError } from "../../base/errors.js";
import { scratchPath } from "../../journal/store.js";
import { borrowing, createBareRepository, tryGit } from "../../repo/git.js";
import type { RemoteLocation } from "../../repo/location.js";
import { KEPT, type PublishOptions } from "../../repo/new-refs.js";
import { publishBranch } from "../../repo/publish.js";
import { pushBranch } from "../../repo/push.js";
import type { Source } from "../../repo/source.js";
import { openTransport, type Transport } from "../../repo/transport.js";
import { updateCheckout } from "../follow-up/checkout.js";
import type { Job } from "../job.js";
import { goesAsFork } from "./ci.js";
import type { ForgeSession } from "./session.js";
import { pushPastWorkflows } from "./workflow-refusals.js";

/** The branch that the run started from if the remote has it, and otherwise the remote's default one. */
async function chooseBase({ run }: Job, source: Source, transport: Transport, gitDir: string, signal: AbortSignal) {
  const { baseBranch, location } = source;
  if (baseBranch && location.kind === "remote") return baseBranch;
  const args = [
    "ls-remote",
    "--symref",
    "--end-of-options",
    transport.url,
    "HEAD",
    `refs/heads/${baseBranch ?? "HEAD"}`,
  ];
  const { ok, stdout, stderr } = await tryGit({ ...transport.context, gitDir }, args, { signal });
  if (!ok) throw new MayflyError("git_failed", transport.scrub(stderr), "Check the URL and the network.");
  const listed = stdout.toString();
  const hasBranch = baseBranch !== undefined && listed.includes(`\trefs/heads/${baseBranch}\n`);
  const base = hasBranch ? baseBranch : /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(listed)?.[1];
  if (base === undefined) throw new MayflyError("git_failed", "it has no default branch.", "Push one first.");

  if (location.kind === "local" && !listed.includes(`${source.base}\t${hasBranch ? `refs/heads/${base}` : "HEAD"}\n`)) {
    const ancestry = ["merge-base", "--is-ancestor", source.base, `refs/remotes/origin/${base}`];
    if (!(await tryGit({ gitDir: source.git.gitDir }, ancestry, { signal })).ok) {
      run.warn(`The run started from commits of yours that origin/${base} lacks, so the pull request has those too.`);
    }
  }
  return base;
}

/** A repository of our own making, and the way from it to the remote. */
async function openOutbox({ run, plan }: Job, remote: RemoteLocation) {
  const scratch = scratchPath(run.folder.dir);
  await mkdir(scratch, { recursive: true, mode: 0o700 });
  const gitDir = await mkdtemp(join(scratch, "push-"));
  await createBareRepository(gitDir, "base");
  const transport = await openTransport(remote, plan.config.upstream, gitDir);
  return { gitDir, transport, [Symbol.asyncDispose]: () => rm(gitDir, { recursive: true, force: true }) };
}

async function pushTo(
  remote: RemoteLocation,
  job: Job,
  source: Source,
  given: PublishOptions,
  onLocalBranch: () => void,
) {
  const { run, plan, quarantine } = job;
  const proposes = plan.forge?.needs.includes("pull-request");
  await using outbox = await openOutbox(job, remote);
  const { gitDir, transport } = outbox;
  const base = proposes ? await chooseBase(job, source, transport, gitDir, given.signal) : undefined;
  const options = goesAsFork(plan.forge) ? { ...given, proposeInto: base } : given;
  // The credential exists by now, so whoever takes the run over after this write can revoke it.
  await run.replica?.save();
  if (source.location.kind === "remote") {
    await publishBranch(source, quarantine, { ...options, transport });
    await updateCheckout(job, options);
    return base;
  }
  await publishBranch(source, quarantine, options);
  onLocalBranch();
  if ((await quarantine.staging.pack(options.commit, options.signal)).lfs.length > 0)
    await (await import("../../repo/lfs/publish.js")).publishLfsObjects(source, quarantine, options, transport);
  // Not from the checkout itself, whose own settings could store the token or send it elsewhere.
  await copyFile(join(source.commonDir, "shallow"), join(gitDir, "shallow")).catch((error: unknown) => {
    if (errnoOf(error) !== "ENOENT") throw error;
  });
  const env = borrowing(join(source.commonDir, "objects"));
  await pushBranch({ gitDir, env, config: { "push.negotiate": "true" } }, transport, options);
  return base;
}

function withPushAccess<Value>(
  forge: ForgeSession,
  { location }: Source,
  signal: AbortSignal,
  work: (remote: RemoteLocation) => Promise<Value>,
): Promise<Value> {
  const hasOwnToken = location.kind === "remote" && !forge.plan.needs.includes("push");
  return hasOwnToken ? work(location) : forge.withRemote("push", signal, work);
}

/** What `pushToForge` would give, for a branch that an earlier controller has pushed. */
export async function findBaseBranch(job: Job, forge: ForgeSession, source: Source, signal: AbortSignal) {
  if (!forge.plan.needs.includes("pull-request")) return undefined;
  if (source.baseBranch && source.location.kind === "remote") return source.baseBranch;
  return withPushAccess(forge, source, signal, async (remote) => {
    await using outbox = await openOutbox(job, remote);
    return await chooseBase(job, source, outbox.transport, outbox.gitDir, signal);
  });
}

/** Pushes with a credential that exists for this alone. Gives the branch that a pull request should go into. */
export async function pushToForge(job: Job, forge: ForgeSession, source: Source, options: PublishOptions) {
  const { url } = forge.plan;
  let isInCheckout = false;
  const onLocalBranch = () => {
    isInCheckout = true;
  };
  const push = (session: ForgeSession, given: PublishOptions) =>
    withPushAccess(session, source, given.signal, (remote) => pushTo(remote, job, source, given, onLocalBranch));
  try {
    return await pushPastWorkflows(job, forge, source, options, push);
  } catch (thrown) {
    if (isInCheckout) job.run.warn(`The branch ${options.branch} exists in your checkout only.`);
    const error = toMayflyError(thrown);
    if (error.code === "publish_refused" || options.signal.aborted) throw error;
    const message = `The branch ${options.branch} was not pushed to ${url}: ${error.message}`;
    throw new MayflyError("publish_refused", message, `${error.remedy} ${KEPT}`);
  }
}
