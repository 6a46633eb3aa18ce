// A follow-up moves its branch only forwards, and only from the tip that it saw.
import { MayflyError } from "../base/errors.js";
import { whatCheckoutLacks } from "./earlier-refs.js";
import { type GitContext, runGit, tryGit } from "./git.js";
import { KEPT, type PublishOptions, refused, updateRefs } from "./new-refs.js";
import type { Quarantine } from "./quarantine.js";

export const movedMeanwhile = (branch: string) =>
  new MayflyError(
    "publish_refused",
    `Someone moved or deleted the branch ${branch} during the run, so it was left as it is.`,
    `\`mayfly continue\` puts this run's work on top of theirs. ${KEPT}`,
  );

export const descendsFrom = async (git: GitContext, commit: string, ancestor: string, signal: AbortSignal) =>
  (await tryGit(git, ["merge-base", "--is-ancestor", ancestor, commit], { signal })).ok;

/** The inspector has checked both. A lease alone would let any commit take the branch's place, and the receipt names the base. */
export async function refuseUnlessForwards({ base, start }: Quarantine, staged: GitContext, options: PublishOptions) {
  const { commit, branch, signal } = options;
  for (const ancestor of [start, base]) {
    if (!(await descendsFrom(staged, commit, ancestor, signal)))
      throw refused(
        branch,
        `its commit does not descend from ${ancestor}, though the inspector passed it.`,
        "Report this.",
      );
  }
}

/** Moving it would leave that work tree looking as if it had undone the new commits. */
export async function refuseIfCheckedOut(git: GitContext, branch: string, code: "publish_refused" | "wrong_state") {
  const listed = await runGit({ gitDir: git.gitDir }, ["worktree", "list", "--porcelain"], {});
  const tree = listed.split("\n\n").find((each) => each.split("\n").includes(`branch refs/heads/${branch}`));
  if (tree === undefined) return;
  const message = `The branch ${branch} is checked out in ${tree.slice("worktree ".length).split("\n")[0]}, so Mayfly will not move it.`;
  const then = code === "wrong_state" ? "try again" : "run `mayfly resume`";
  throw new MayflyError(code, message, `Switch to another branch there, and ${then}.`);
}

export async function moveLocalBranch(git: GitContext, given: PublishOptions): Promise<void> {
  const options = given.mayExist ? await whatCheckoutLacks(git, given) : given;
  if (options === undefined) return;
  const { branch, signal } = options;
  await refuseIfCheckedOut(git, branch, "publish_refused");
  signal.throwIfAborted();
  const { ok, stderr } = await updateRefs(git, options);
  if (ok) return;
  throw /but expected|unable to resolve/.test(stderr)
    ? movedMeanwhile(branch)
    : refused(branch, stderr, "Check that the repository is writable and not locked.");
}
