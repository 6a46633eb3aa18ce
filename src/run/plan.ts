import { type Selection, selectProvisioner } from "../../provisioners/select.js";
import { MayflyError } from "../core/errors.js";
import { newRunId } from "../evidence/store.js";
import { listRecipes } from "../image/store.js";
import { isValidBranchName } from "../repo/location.js";
import { openSource, type Source } from "../repo/source.js";
import { type AgentPreset, resolveAgent } from "../task/agents/resolve.js";
import { didYouMean } from "../task/fields.js";
import { type Grant, grantTask } from "../task/grant/index.js";
import { loadTask, type TaskFile } from "../task/task-file.js";
import { type ForgePlan, planForge } from "./forge/plan.js";
import { loadOperator, type Operator, provisionersOf } from "./operator.js";
import type { RunOptions } from "./options.js";
import { chooseRepository, type Repository } from "./repository.js";

const DEFAULT_DEPTH = 50;

/** All that is settled about a run before anything is made or any secret is read. */
export interface Plan extends Operator {
  readonly id: string;
  readonly task: TaskFile;
  readonly prompt: string;
  readonly preset: AgentPreset | undefined;
  readonly repository: Repository;
  readonly grant: Grant;
  readonly forge: ForgePlan | undefined;
  readonly branch: string;
}

export async function planTask(options: RunOptions): Promise<Plan> {
  const operator = loadOperator(options);
  const task = loadTask(options.task);
  const repository = await chooseRepository(task, operator.config, options.repo);
  const prompt = options.prompt ?? task.value.agent.prompt ?? "";
  const preset = await resolveAgent(task, operator.config, prompt);
  const granted = await grantTask(task, operator.config, repository, preset);
  const { grant, forge } = planForge({ task, config: operator.config, repository, grant: granted });

  const { image } = grant.sandbox;
  const recipes = await listRecipes();
  if (!recipes.includes(image)) {
    const message = `${task.originOf("sandbox", "image")}: sandbox.image names ${image}, which has no recipe.`;
    throw new MayflyError("unknown_image", message, didYouMean(image, recipes));
  }
  const id = newRunId();
  const branch = grant.publish.branch.replaceAll("{id}", id);
  if (!isValidBranchName(branch)) {
    const message = `${task.originOf("publish", "branch")}: publish.branch gives ${branch}, which git would refuse.`;
    throw new MayflyError("bad_task", message, "Use letters, digits, -, _ and /, such as mayfly/{name}/{id}.");
  }
  return { ...operator, id, task, prompt, preset, repository, grant, forge, branch };
}

export function selectFor(plan: Plan, options: RunOptions, signal: AbortSignal): Promise<Selection> {
  const choice = options.provisioner ?? plan.task.value.sandbox?.provisioner ?? "auto";
  const { vmRequiredBy } = plan.grant.sandbox;
  return selectProvisioner(provisionersOf(plan, options), { choice, vmRequiredBy }, signal);
}

export function openPlannedSource(plan: Plan, scratch: string, signal: AbortSignal): Promise<Source> {
  const { base, depth = DEFAULT_DEPTH } = plan.task.value.repo ?? {};
  return openSource({
    location: plan.repository.location,
    base,
    depth,
    scratch,
    upstream: plan.config.upstream,
    signal,
  });
}
