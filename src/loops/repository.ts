import { dirname } from "node:path";
import { MayflyError } from "../base/errors.js";
import type { PlaceOptions } from "../engine/options.js";
import { matchesRepository } from "../policy/repositories.js";
import type { Config } from "../spec/config/index.js";
import type { TaskFile } from "../spec/task/file.js";
import type { Loop, Pin } from "./store.js";

type Choice = Pick<Pin, "repository" | "repositoryFrom">;

const isListed = (config: Config, address: string) => config.repos.some((each) => matchesRepository(each, address));

/** Nothing updates a checkout overnight, so its origin is taken where the config allows that. */
export async function chooseLoopRepository(task: TaskFile, config: Config, flag: string | undefined): Promise<Choice> {
  const { chooseRepository } = await import("../engine/repository.js");
  const { location, origin } = await chooseRepository(task, config, flag);
  if (location.kind === "remote") {
    if (!location.credential) return { repository: location.url, repositoryFrom: flag === undefined ? "task" : "flag" };
    const remedy = `Take it out, and give the host's credential under "forges" in ${config.pathOf("forges")}.`;
    throw new MayflyError("bad_repository", "--repo holds a credential, which a loop would have to store.", remedy);
  }
  if (origin !== undefined && isListed(config, origin)) return { repository: origin, repositoryFrom: "origin" };
  if (task.value.trigger?.event?.on.some((kind) => kind !== "alert")) {
    const lack = origin ? `the config does not list its origin, ${origin}` : "it has no origin";
    throw new MayflyError(
      "bad_loop",
      `A loop on a forge's events needs the repository's URL. The task is in ${location.root}, and ${lack}.`,
      `Pass --repo URL${origin ? `, or add the origin under "repos" in ${config.pathOf("repos")}` : ""}.`,
    );
  }
  return { repository: location.root, repositoryFrom: "checkout" };
}

export const repoOptionOf = ({ repository, repositoryFrom }: Choice): string | undefined =>
  repositoryFrom === "flag" || repositoryFrom === "origin" ? repository : undefined;

/** A run finds its checkout from the task's folder, which a later commit could turn into a link to another. */
async function checkCheckout({ taskPath, repository }: Loop): Promise<void> {
  const { findRepository } = await import("../repo/location.js");
  const folder = dirname(taskPath);
  if ((await findRepository(folder)) === repository) return;
  const message = `The loop works on ${repository}, and its task's folder, ${folder}, is no longer in that checkout.`;
  throw new MayflyError("bad_repository", message, "Put the folder back, or add the loop again with --replace.");
}

/** A run asks no permission for its `repo`, and an origin has it only while the config lists it. */
export async function repoOverrideOf(loop: Loop, places: PlaceOptions): Promise<string | undefined> {
  if (loop.repositoryFrom === "checkout") await checkCheckout(loop);
  if (loop.repositoryFrom === "origin") {
    const { config } = await (await import("../engine/operator.js")).loadOperator(places);
    if (!isListed(config, loop.repository)) {
      const message = `The loop works on ${loop.repository}, which the config no longer lists.`;
      throw new MayflyError("repository_not_allowed", message, `Add it under "repos" in ${config.pathOf("repos")}.`);
    }
  }
  return repoOptionOf(loop);
}
