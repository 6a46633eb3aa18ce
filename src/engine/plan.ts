import { type Selection, selectProvisioner } from "../../provisioners/select.js";
import { MayflyError } from "../base/errors.js";
import { isRunId, newRunId } from "../journal/store.js";
import { isValidBranchName } from "../repo/location.js";
import { openSource, type Source } from "../repo/source.js";
import type { TaskFile } from "../spec/task/file.js";
import { mayUseForge } from "./forge/destination.js";
import { openTask } from "./open-task.js";
import { loadOperator, type Operator, provisionersOf } from "./operator.js";
import type { RunOptions } from "./options.js";
import type { Invocation, Plan } from "./plan-types.js";
import { checkPromptShapes } from "./prompt-scan.js";
import { chooseRepository } from "./repository.js";
import { planRoles } from "./roles.js";

export type * from "./plan-types.js";

const DEFAULT_DEPTH = 50;

export async function planTask(options: RunOptions): Promise<Plan> {
  const { id = newRunId(), repo, prompt, loop, event } = options;
  if (!isRunId(id)) {
    const remedy = "Leave it out, or give 15 digits and lower-case letters.";
    throw new MayflyError("bad_arguments", `${JSON.stringify(id)} is not a run's id.`, remedy);
  }
  const operator = await loadOperator(options);
  const task = await openTask(options);
  await checkPromptShapes(operator.config, task.value, prompt);
  const checked = event && (await import("./trigger-event.js")).checkEvent(event);
  const plan = await planFor(
    operator,
    { ...task, pathInRepository: options.taskPathInRepository },
    { id, repo, prompt, loop: loop?.name, event: checked, sendsUnpushed: options.unpushed, isDirty: options.dirty },
  );
  const { budget } = plan.grant;
  const maxUsd = loop?.maxUsd ?? options.bounds?.usd;
  const capped = maxUsd === undefined ? budget : { ...budget, usd: Math.min(budget.usd ?? Infinity, maxUsd) };
  return { ...plan, readable: options.bounds?.repos, grant: { ...plan.grant, budget: capped } };
}

export async function planFor(operator: Operator, task: TaskFile, { id, ...given }: Invocation): Promise<Plan> {
  const config = task.namedPreset
    ? (await import("../spec/agents/usual-key.js")).withUsualKey(operator.config, task.namedPreset)
    : operator.config;
  const repository = await chooseRepository(task, config, given.repo);
  const prompt = given.prompt ?? task.value.agent.prompt ?? "";
  const { agent, ...others } = await planRoles({ task, config, repository, prompt });
  const asking = { task, config, repository, grant: agent.grant, event: given.event };
  const { grant, forge } = mayUseForge(task.value, repository.location)
    ? await (await import("./forge/plan.js")).planForge(asking)
    : { grant: agent.grant, forge: undefined };
  const roles = { agent: { ...agent, grant }, ...others };

  const branch = (given.continues && given.branch) ?? grant.publish.branch.replaceAll("{id}", id);
  if (given.branch !== undefined && given.branch !== branch) {
    const message = `The run worked on the branch ${given.branch}, and the ceiling now makes that ${branch}.`;
    throw new MayflyError("world_changed", message, "Put ceiling.publish.prefix back, or start a new run.");
  }
  if (!isValidBranchName(branch)) {
    const message = `${task.originOf("publish", "branch")}: publish.branch gives ${branch}, which git would refuse.`;
    throw new MayflyError("bad_task", message, "Use letters, digits, -, _ and /, such as mayfly/{name}/{id}.");
  }
  const { loop, event, sendsUnpushed, isDirty, continues } = given;
  const base = event?.branch === undefined ? task.value.repo?.base : `refs/heads/${event.branch}`;
  const isReport = task.value.expect === "report";
  const settled = { config, id, task, prompt, roles, isReport, repository, base, grant, forge, branch };
  return { ...operator, ...settled, loop, event, sendsUnpushed, isDirty, continues };
}

export function selectFor(plan: Plan, options: RunOptions, signal: AbortSignal): Promise<Selection> {
  const choice = options.provisioner ?? plan.task.value.sandbox?.provisioner ?? "auto";
  const { vmRequiredBy } = plan.grant.sandbox;
  return selectProvisioner(provisionersOf(plan, options), { choice, vmRequiredBy }, signal);
}

export function sourceOptionsOf({ base, task, repository, config }: Plan, scratch: string, signal: AbortSignal) {
  const depth = task.value.repo?.depth ?? DEFAULT_DEPTH;
  return { location: repository.location, base, depth, scratch, upstream: config.upstream, signal };
}

export const openPlannedSource = (plan: Plan, scratch: string, signal: AbortSignal): Promise<Source> =>
  openSource(sourceOptionsOf(plan, scratch, signal));
