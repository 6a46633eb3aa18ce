import { MayflyError } from "../../base/errors.js";
import type { Subject, Target } from "../../forges/forge.js";
import { describeCredential, kindOf, listTypes } from "../../forges/kinds.js";
import { findTarget } from "../../forges/target.js";
import type { Need } from "../../journal/events/forge.js";
import { matchesRepository } from "../../policy/repositories.js";
import { splitAddress } from "../../repo/urls.js";
import type { Config } from "../../spec/config/index.js";
import { FORGE_TOKEN } from "../../spec/fields.js";
import type { Grant } from "../../spec/grant/index.js";
import type { TaskFile } from "../../spec/task/file.js";
import type { TriggerEvent } from "../../spec/trigger.js";
import type { Repository } from "../repository.js";
import { withAgentAccess } from "./agent-grant.js";

export interface ForgePlan extends Target {
  /** As the user wrote it. */
  readonly url: string;
  readonly needs: readonly Need[];
  /** What it would need too, had an issue or pull request started it. */
  readonly needsOfEvents?: readonly Need[];
}

interface Asking {
  readonly task: TaskFile;
  readonly config: Config;
  readonly repository: Repository;
  readonly grant: Grant;
  readonly event?: TriggerEvent | undefined;
}

export const needFor = ({ type }: Pick<Subject, "type">): Need => (type === "issue" ? "on-issue" : "on-pull");

const listedOrigin = ({ config, repository: { origin } }: Asking) =>
  origin !== undefined && config.repos.some((pattern) => matchesRepository(pattern, origin)) ? origin : undefined;

/** `.git/config` is not the operator's word, so a checkout's origin counts only if `repos` lists it. */
function allowedOrigin(asking: Asking, asker: string): string {
  const { config, repository } = asking;
  const { origin } = repository;
  if (origin === undefined) {
    const remedy = "Add one with `git remote add origin URL`, or name the repository with --repo.";
    throw new MayflyError("bad_repository", `${asker} needs a remote named origin.`, remedy);
  }
  if (listedOrigin(asking)) return origin;
  const message = `${asker} would use ${origin}, which the config does not list.`;
  throw new MayflyError("repository_not_allowed", message, `Add it under "repos" in ${config.pathOf("repos")}.`);
}

/** Settles which credentials a run will need, and adds to its grant what `FORGE_TOKEN` must reach. Reads no secret. */
export async function planForge(asking: Asking): Promise<{ grant: Grant; forge: ForgePlan | undefined }> {
  const { task, config, repository, grant, event } = asking;
  const { location } = repository;
  const { publish, secrets = [], outputs = [] } = task.value;
  const proposer =
    grant.publish.enabled &&
    typeof publish === "object" &&
    publish.pullRequest &&
    `${task.originOf("publish", "pullRequest")}: publish.pullRequest`;
  const reader =
    secrets.includes(FORGE_TOKEN) && `${task.originOf("secrets", secrets.indexOf(FORGE_TOKEN))}: ${FORGE_TOKEN}`;
  const subject = outputs.length > 0 && event?.subject;
  const asker = proposer || reader || (subject && `${task.originOf("outputs")}: outputs`);
  const mayPost = outputs.length > 0 && event === undefined;

  // A token in the URL is the operator's choice for this run, and git uses it as it is.
  const needsGit = location.kind === "remote" && location.credential === undefined;
  if (!asker && !needsGit && !(mayPost && listedOrigin(asking))) return { grant, forge: undefined };
  const url = location.kind === "remote" ? location.url : allowedOrigin(asking, String(asker));
  const address = splitAddress(url);
  const target = address && findTarget(config.forges, address);
  if (asker && !target?.forge.apiUrl) {
    const remedy = `Add its host under "forges" in ${config.pathOf("forges")}, as ${listTypes(({ api }) => api)}. See docs/forges/.`;
    throw new MayflyError("bad_config", `${asker} needs a forge's API, and the config has none for ${url}.`, remedy);
  }
  if (target === undefined) return { grant, forge: undefined };

  const pushes = location.kind === "local" ? proposer : needsGit && grant.publish.enabled;
  const posts = subject && needFor(subject);
  const wanted = [needsGit && "fetch", reader && "agent", pushes && "push", proposer && "pull-request", posts] as const;
  const later = mayPost && target.forge.apiUrl !== undefined && ({ needsOfEvents: ["on-issue", "on-pull"] } as const);
  return {
    grant: reader ? withAgentAccess(asking, target, reader) : grant,
    forge: { ...target, url, needs: wanted.filter((need): need is Need => Boolean(need)), ...later },
  };
}

function describeNeed(plan: ForgePlan, need: Need) {
  const { scope, lifetime } = describeCredential(plan, need);
  return { need, scope: scope + (kindOf(plan.forge).api?.describeWidening?.(plan.forge, need) ?? ""), lifetime };
}

/** For `check`. */
export const describeForge = (plan: ForgePlan) => ({
  type: plan.forge.type,
  host: plan.forge.host,
  repository: plan.path,
  credentials: [...plan.needs, ...(plan.needsOfEvents ?? [])].map((need) => describeNeed(plan, need)),
});
export type ForgeDescription = ReturnType<typeof describeForge>;
