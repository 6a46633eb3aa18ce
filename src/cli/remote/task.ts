import { dirname, relative, sep } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { openTask } from "../../engine/open-task.js";
import type { RunOptions } from "../../engine/options.js";
import { sameRepository } from "../../policy/repositories.js";
import { findCheckout } from "../../repo/location.js";
import { type TaskFlags, taskOptionsOf } from "../flags.js";
import { note } from "../output.js";

/** The body that starts a run, or asks about one. Only the task's text leaves this machine, and none of the checkout. */
export async function describeTask(
  place: string | undefined,
  flags: TaskFlags & Pick<RunOptions, "repo" | "isForShell">,
) {
  const { prompt, ...options } = taskOptionsOf(flags);
  const task = await openTask({
    task: place,
    ...options,
    repo: flags.repo,
    isForShell: flags.isForShell,
    onProgress: note,
  });
  const { root, origin } = await findCheckout(dirname(task.path));
  const repo = flags.repo ?? task.value.repo?.url ?? origin;
  if (repo === undefined) {
    const message = `The server fetches the repository itself, and ${root ? "this checkout has no origin" : "none is named"}.`;
    throw new MayflyError("bad_repository", message, "Name it with --repo URL, or with repo.url in the task.");
  }
  const isOwn = root !== undefined && origin !== undefined && sameRepository(origin, repo);
  if (isOwn)
    note(
      `The server starts from ${task.value.repo?.base ?? "the default branch"} of ${origin}, not from this checkout.`,
    );
  const taskPath = isOwn ? relative(root, task.path).replaceAll(sep, "/") : undefined;
  return { repo, task: task.bytes.toString(), prompt, taskPath };
}
