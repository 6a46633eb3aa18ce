// What the config's `repos` and `trustedTasks` allow.
import { existsSync, realpathSync } from "node:fs";
import { dirname, sep } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { matchesRepository } from "../../policy/repositories.js";
import type { RepoLocation } from "../../repo/location.js";
import type { Config } from "../../spec/config/index.js";
import type { TaskFile } from "../../spec/task/file.js";

export const isListed = (address: string, { repos }: Config): boolean =>
  repos.some((pattern) => matchesRepository(pattern, address));

export const isInTrustedFolder = ({ path }: TaskFile, { trustedTasks }: Config): boolean =>
  trustedTasks.some((folder) => existsSync(folder) && path.startsWith(realpathSync(folder) + sep));

export function checkTaskMayName(
  { location, address }: { readonly location: RepoLocation; readonly address: string },
  task: TaskFile,
  config: Config,
  needsTrust: boolean,
): void {
  const place = `${task.originOf("repo", "url")}: repo.url`;
  if (location.kind === "remote" && location.credential) {
    const remedy = "Take it out, as the task is recorded. `mayfly run --repo URL` takes a URL with a token.";
    throw new MayflyError("bad_task", `${place} holds a credential.`, remedy);
  }
  if (!isListed(address, config)) {
    const remedy = `Add it under "repos" in ${config.pathOf("repos")}, or pass it as --repo.`;
    throw new MayflyError(
      "repository_not_allowed",
      `${place} names ${address}, which the config does not list.`,
      remedy,
    );
  }
  if (needsTrust && !isInTrustedFolder(task, config)) {
    const message = `${place} names ${address}, but the task is kept in another repository.`;
    const remedy = `Add ${dirname(task.path)} under "trustedTasks" in ${config.pathOf("trustedTasks")}, or pass the URL as --repo.`;
    throw new MayflyError("repository_not_allowed", message, remedy);
  }
}
