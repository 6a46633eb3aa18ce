import { messageOf } from "../../base/errors.js";
import { runGit, tryGit } from "../../repo/git.js";
import { descendsFrom, refuseIfCheckedOut } from "../../repo/moving.js";
import { type PublishOptions, refsOf } from "../../repo/new-refs.js";
import type { Job } from "../job.js";

/** The first run made the branch in the checkout too. That copy follows the forge's, but only forwards. */
export async function updateCheckout({ run, plan, source }: Job, options: PublishOptions): Promise<void> {
  const { commit, signal } = options;
  const { location } = plan.repository;
  if (location.kind !== "local" || source.location.kind === "local") return;
  const ref = `refs/heads/${plan.branch}`;
  try {
    const gitDir = await runGit({ asOperator: true }, ["-C", location.root, "rev-parse", "--absolute-git-dir"], {
      signal,
    });
    if (!(await tryGit({ gitDir }, ["show-ref", "--verify", "--quiet", ref], { signal })).ok) return;
    await refuseIfCheckedOut({ gitDir }, plan.branch, "publish_refused");
    const refs = refsOf(options);
    for (const each of refs)
      await runGit({ gitDir: source.git.gitDir }, ["update-ref", each.ref, each.object], { signal });
    const args = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--no-auto-gc"];
    const specs = refs.map((each) => `${each.ref}:${each.ref}`);
    await runGit({ gitDir, env: { GIT_ALLOW_PROTOCOL: "file" } }, [...args, source.commonDir, ...specs], { signal });
    if (!(await descendsFrom({ gitDir }, ref, commit, signal))) throw new Error("It lacks the history.");
  } catch (error) {
    run.warn(
      `Your checkout's ${plan.branch} is not the forge's; \`git pull\` on it brings the new commits. ${messageOf(error)}`,
    );
  }
}
