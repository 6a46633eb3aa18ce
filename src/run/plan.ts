import { type Selection, selectProvisioner } from "../../provisioners/select.js";
import { MayflyError } from "../core/errors.js";
import { newRunId } from "../evidence/store.js";
import { isValidBranchName } from "../repo/location.js";
import { openSource, type Source } from "../repo/source.js";
import type { Grant } from "../task/grant/index.js";
import { loadTask, type TaskFile } from "../task/task-file.js";
import { type ForgePlan, planForge } from "./forge/plan.js";
import { loadOperator, type Operator, provisionersOf } from "./operator.js";
import type { RunOptions } from "./options.js";
import { chooseRepository, type Repository } from "./repository.js";
import { planRoles, type Roles } from "./roles.js";

const DEFAULT_DEPTH = 50;

/** All that is settled about a run before anything is made or any secret is read. */
export interface Plan extends Operator {
  readonly id: string;
  readonly task: TaskFile;
  readonly prompt: string;
  readonly roles: Roles;
  /** The branch, tag or commit to start from. */
  readonly base: string | undefined;
  readonly repository: Repository;
  readonly grant: Grant;
  readonly forge: ForgePlan | undefined;
  readonly branch: string;
}

/** What a run is given beside its task. A resumed run gives what it had. */
interface Invocation {
  readonly id: string;
  readonly repo?: string | undefined;
  readonly prompt?: string | undefined;
  readonly branch?: string | undefined;
}

export const planTask = async (options: RunOptions): Promise<Plan> =>
  planFor(loadOperator(options), loadTask(options.task), {
    id: newRunId(),
    repo: options.repo,
    prompt: options.prompt,
  });

export async function planFor(operator: Operator, task: TaskFile, { id, ...given }: Invocation): Promise<Plan> {
  const { config } = operator;
  const repository = await chooseRepository(task, config, given.repo);
  const prompt = given.prompt ?? task.value.agent.prompt ?? "";
  const { agent, ...others } = await planRoles({ task, config, repository, prompt });
  const { grant, forge } = planForge({ task, config, repository, grant: agent.grant });
  const roles = { agent: { ...agent, grant }, ...others };

  const branch = grant.publish.branch.replaceAll("{id}", id);
  if (given.branch !== undefined && given.branch !== branch) {
    const message = `The run worked on the branch ${given.branch}, and the ceiling now makes that ${branch}.`;
    throw new MayflyError("world_changed", message, "Put ceiling.publish.prefix back, or start a new run.");
  }
  if (!isValidBranchName(branch)) {
    const message = `${task.originOf("publish", "branch")}: publish.branch gives ${branch}, which git would refuse.`;
    throw new MayflyError("bad_task", message, "Use letters, digits, -, _ and /, such as mayfly/{name}/{id}.");
  }
  return { ...operator, id, task, prompt, roles, repository, base: task.value.repo?.base, grant, forge, branch };
}

export function selectFor(plan: Plan, options: RunOptions, signal: AbortSignal): Promise<Selection> {
  const choice = options.provisioner ?? plan.task.value.sandbox?.provisioner ?? "auto";
  const { vmRequiredBy } = plan.grant.sandbox;
  return selectProvisioner(provisionersOf(plan, options), { choice, vmRequiredBy }, signal);
}

export function openPlannedSource(plan: Plan, scratch: string, signal: AbortSignal): Promise<Source> {
  const { base } = plan;
  const depth = plan.task.value.repo?.depth ?? DEFAULT_DEPTH;
  return openSource({
    location: plan.repository.location,
    base,
    depth,
    scratch,
    upstream: plan.config.upstream,
    signal,
  });
}
