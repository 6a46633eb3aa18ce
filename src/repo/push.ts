import { whatIsMissing } from "./earlier-refs.js";
import { type GitContext, tryGit } from "./git.js";
import { movedMeanwhile } from "./moving.js";
import { type Attachment, type PublishOptions, refsOf, refused, taken } from "./new-refs.js";
import type { Transport } from "./transport.js";

/** A push to a path starts its receiving end on this machine, where our own settings do not reach it. */
const RECEIVE_WITHOUT_HOOKS =
  "git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c receive.autogc=false -c receive.denyCurrentBranch=refuse receive-pack";

/** Pushes from `git`, which holds every object. Its own settings apply, so it must be a repository that Mayfly made. */
export async function pushBranch(git: GitContext, transport: Transport, options: PublishOptions): Promise<void> {
  const { branch, signal } = options;
  const receiver = transport.isOnThisMachine ? [`--receive-pack=${RECEIVE_WITHOUT_HOOKS}`] : [];
  const { env, config } = transport.context;
  const context = { ...git, env: { ...env, ...git.env }, config: { ...config, ...git.config } };
  if (options.proposeInto !== undefined) return pushForReview(context, transport, options);
  if (options.mayExist) {
    const list = ["ls-remote", "--end-of-options", transport.url, ...refsOf(options).map(({ ref }) => ref)];
    const { ok, stdout, stderr } = await tryGit(context, list, { signal });
    if (!ok) throw refused(branch, transport.scrub(stderr), "Check the URL and the network.");
    const missing = whatIsMissing(options, stdout);
    return missing && pushBranch(git, transport, missing);
  }
  const push = async (refs: readonly Attachment[], ...flags: string[]) => {
    // The remote itself refuses if the ref is elsewhere or, with a lease on nothing, exists.
    const leases = refs.map(({ ref, from = "" }) => `--force-with-lease=${ref}:${from}`);
    const specs = refs.map(({ ref, object }) => `${object}:${ref}`);
    const args = ["push", "--porcelain", "--no-verify", ...flags, ...leases, ...receiver];
    const { ok, stdout, stderr } = await tryGit(context, [...args, "--end-of-options", transport.url, ...specs], {
      signal,
    });
    const rows = [...stdout.toString().matchAll(/^(.)\t[^\t]*?:([^\t]*)\t(.*)$/gm)];
    const [, flag, , summary = ""] = rows.find((row) => row[2] === `refs/heads/${branch}`) ?? [];
    if (flag === "=" || summary.includes("stale info")) throw options.from ? movedMeanwhile(branch) : taken(branch);
    const refusals = rows.filter((row) => row[1] === "!").map((row) => `${row[2]} ${row[3]}`);
    return ok && rows.length === refs.length ? undefined : transport.scrub([...refusals, stderr].join("\n").trim());
  };
  const refs = refsOf(options);
  let cause = await (refs.length > 1 ? push(refs, "--atomic") : push(refs));
  if (cause?.includes("does not support --atomic"))
    cause = (await push(refs.slice(0, -1))) ?? (await push(refs.slice(-1)));
  if (cause === undefined) return;
  // The push may have landed, and only its reply was lost.
  const listed = await tryGit(context, ["ls-remote", "--end-of-options", transport.url, `refs/heads/${branch}`], {
    signal,
  });
  if (listed.stdout.includes(`${options.commit}\trefs/heads/${branch}\n`)) return;
  throw refused(branch, cause, "Check that the credential may push, and that the remote's rules allow this branch.");
}

/** The pull request's own ref shows whether an earlier push has landed. */
async function pushForReview(context: GitContext, transport: Transport, options: PublishOptions): Promise<void> {
  const { commit, branch, alsoRefs = [], proposeInto, signal } = options;
  const hasLanded = async () => {
    const { stdout } = await tryGit(context, ["ls-remote", "--end-of-options", transport.url, "refs/pull/*/head"], {
      signal,
    });
    return stdout.includes(`${commit}\t`);
  };
  if (options.mayExist && (await hasLanded())) return;
  const push = (...args: string[]) =>
    tryGit(context, ["push", "--porcelain", "--no-verify", transport.url, ...args], { signal });
  const attached = alsoRefs.length === 0 || (await push(...alsoRefs.map(({ ref, object }) => `+${object}:${ref}`)));
  const { ok, stderr } =
    attached === true || attached.ok
      ? await push(`${commit}:refs/for/${proposeInto}`, "-o", `topic=${branch}`)
      : attached;
  if (ok || (await hasLanded())) return;
  throw refused(
    branch,
    transport.scrub(stderr),
    "Check that the forge takes AGit pushes, or remove agit from its settings.",
  );
}
