// A task that came over HTTP. Its sender is not the operator, so neither it nor its repository has the operator's word.
import { basename, join } from "node:path";
import { MayflyError } from "../base/errors.js";
import { loadOperator } from "../engine/operator.js";
import type { PlaceOptions } from "../engine/options.js";
import { isListed } from "../engine/trust/by-config.js";
import { parseRepoUrl, splitAddress } from "../repo/urls.js";
import { type Asker, requireRole } from "./access/asker.js";
import { checked } from "./refusal.js";
import { startSchema } from "./requests.js";

function checkedUrl(asker: Asker, given: string): string {
  const { url, credential } = parseRepoUrl(given);
  if (credential) {
    const remedy = "Take it out. The server has its own, under `forges` in its config.";
    throw new MayflyError("bad_arguments", "The repository's URL holds a credential.", remedy);
  }
  if (asker.identity && splitAddress(url) === undefined) {
    const remedy = "Give its URL, such as https://git.example.com/acme/app.git.";
    throw new MayflyError("bad_arguments", "A team's server does not take a path for a repository.", remedy);
  }
  // Git and the forge would resolve these after the role had been matched.
  if (/(^|[/:])(\.|%2e){1,2}(\/|$)/i.test(url))
    throw new MayflyError("bad_arguments", "The repository's URL has a . or .. in its path.", "Write it plainly.");
  return url;
}

/** Throws unless this asker may set an agent to work there. Gives its URL. */
export async function admitRepository(asker: Asker, places: PlaceOptions, given: string): Promise<string> {
  const repo = checkedUrl(asker, given);
  requireRole(asker, "run", repo);
  if (!isListed(repo, (await loadOperator(places)).config)) {
    const remedy = 'Whoever keeps the server can add it under "repos".';
    throw new MayflyError("repository_not_allowed", `The server's config does not list ${repo}.`, remedy);
  }
  return repo;
}

/** Gives the options of a run. The repository that was checked here outranks any that the task names. */
export async function openSentTask(asker: Asker, places: PlaceOptions & { readonly home: string }, body: unknown) {
  const { task, prompt, taskPath = "mayfly.yaml", ...given } = checked(startSchema, body);
  const repo = await admitRepository(asker, places, given.repo);
  return {
    ...{ ...places, repo, prompt },
    // In a folder that does not exist, so the task is in no checkout and names no file.
    task: join(places.home, "serve", "sent", basename(taskPath).slice(0, 100)),
    taskBytes: Buffer.from(task),
    taskPathInRepository: taskPath,
  };
}
