import { MayflyError } from "../core/errors.js";
import { asLines, type GitContext, streamGit, tryGit } from "./git.js";
import { isValidBranchName } from "./location.js";
import { listNewCommits, objectsOf } from "./new-commits.js";
import { NO_OBJECT } from "./objects.js";
import type { Quarantine } from "./quarantine-store.js";
import type { Source } from "./source.js";
import type { Transport } from "./transport.js";

/** A push to a path starts its receiving end on this machine, where our own settings do not reach it. */
const RECEIVE_WITHOUT_HOOKS =
  "git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c receive.autogc=false -c receive.denyCurrentBranch=refuse receive-pack";
const KEPT = "The work is kept; `mayfly diff` shows it.";

export interface PublishOptions {
  readonly commit: string;
  readonly branch: string;
  readonly signal: AbortSignal;
}

/** Creates the branch, in one step, and never moves one. The caller has checked the commit. */
export async function publishBranch(source: Source, quarantine: Quarantine, options: PublishOptions): Promise<void> {
  const { commit, branch, signal } = options;
  if (!isValidBranchName(branch)) throw refused(branch, "git does not allow that name", "Change publish.branch.");
  const git = { gitDir: source.git.gitDir };
  const objects = asLines(objectsOf(await listNewCommits(quarantine, commit, signal)));
  const pack = streamGit({ gitDir: quarantine.gitDir }, ["pack-objects", "--quiet", "--stdout"], {
    input: objects,
    signal,
  });
  const copied = await tryGit(git, ["unpack-objects", "-q"], { input: pack, signal });
  if (!copied.ok) throw refused(branch, copied.stderr, "Check that the repository is writable and its disk has room.");
  if (source.transport) await pushBranch(git, source.transport, options);
  else await createLocalBranch(git, options);
}

async function createLocalBranch(git: GitContext, { commit, branch, signal }: PublishOptions): Promise<void> {
  signal.throwIfAborted();
  const args = ["update-ref", "--no-deref", "-m", "mayfly: published", `refs/heads/${branch}`, commit, NO_OBJECT];
  const env = { GIT_COMMITTER_NAME: "Mayfly", GIT_COMMITTER_EMAIL: "mayfly@localhost" };
  // Not cancellable, so that a run is never reported as cancelled with its branch made.
  const { ok, stderr } = await tryGit({ ...git, env }, args, {});
  if (ok) return;
  throw /exists/.test(stderr) && !/\.lock'/.test(stderr)
    ? taken(branch)
    : refused(branch, stderr, "Check that the repository is writable and not locked.");
}

async function pushBranch(git: GitContext, transport: Transport, { commit, branch, signal }: PublishOptions) {
  const ref = `refs/heads/${branch}`;
  const receiver = transport.isOnThisMachine ? [`--receive-pack=${RECEIVE_WITHOUT_HOOKS}`] : [];
  // A lease on nothing: the remote itself refuses if the ref exists.
  const flags = ["--porcelain", "--no-verify", `--force-with-lease=${ref}:`, ...receiver];
  const args = ["push", ...flags, "--end-of-options", transport.url, `${commit}:${ref}`];
  const { ok, stdout, stderr } = await tryGit({ ...transport.context, ...git }, args, { signal });
  const [, flag, summary = ""] = /^(.)\t[^\t]*\t(.*)$/m.exec(stdout.toString()) ?? [];
  if (ok && flag === "*") return;
  if (flag === "=" || summary.includes("stale info")) throw taken(branch);
  const remedy = "Check that the credential may push, and that the remote's rules allow this branch.";
  throw refused(branch, transport.scrub(`${summary}\n${stderr}`.trim()), remedy);
}

const refused = (branch: string, cause: string, remedy: string) =>
  new MayflyError("publish_refused", `The branch ${branch} was not created: ${cause}`, `${remedy} ${KEPT}`);

const taken = (branch: string) =>
  refused(
    branch,
    "it already exists, or another branch is in its way.",
    "Put {id} in publish.branch, or remove the other branch.",
  );
