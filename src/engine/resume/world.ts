import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Provisioner } from "../../../provisioners/provisioner.js";
import { MayflyError } from "../../base/errors.js";
import type { RunResult } from "../../journal/result.js";
import { sameRepository } from "../../policy/repositories.js";
import { budget as budgetSchema } from "../../spec/fields.js";
import { describeIssue, flattenIssues } from "../../spec/issues.js";
import { formatKey } from "../../spec/key-path.js";
import { parseTask, type TaskFile } from "../../spec/task/file.js";
import { triggerEventSchema } from "../../spec/trigger.js";
import { BUDGET_FIELDS, BUDGET_KEYS } from "../budgets/index.js";
import { readHandover } from "../handover.js";
import { findImage } from "../images.js";
import type { Operator } from "../operator.js";
import { type Plan, planFor } from "../plan.js";
import { addressOf } from "../repository.js";
import { DEFAULT_USD, isCappedByDay } from "../spend-plan.js";
import { equip } from "../toolchain/needs.js";
import type { History } from "./history.js";

export type Raises = Readonly<Record<string, number>>;

/** Takes each value as it would be written under a task's `budget`. */
export function parseRaises(asked: Readonly<Record<string, string | number>>): Raises {
  const isCount = (key: string) => !["time", "upload", "diffBytes"].includes(key);
  const typed = Object.entries(asked).map(([key, value]) => [
    key,
    isCount(key) ? Number(String(value).replace(/^\$/, "")) : String(value),
  ]);
  const parsed = budgetSchema.safeParse(Object.fromEntries(typed), { reportInput: true });
  if (parsed.success) return parsed.data as Raises;
  const problems = flattenIssues(parsed.error.issues).flatMap(describeIssue);
  const message = problems.map(({ path, problem }) => `--budget ${formatKey(path)} ${problem}`).join("\n");
  throw new MayflyError("bad_arguments", message, "Write one such as --budget usd=10 or --budget time=2h.");
}

/** A task file that is gone is no matter, as its bytes are recorded. One that differs may be an edit meant to count. */
export function checkTaskUnchanged({ dir }: RunResult, { invocation: { task, pinned }, taskBytes }: History): void {
  if (pinned || !existsSync(task) || readFileSync(task).equals(taskBytes)) return;
  const remedy = `Put back ${join(dir, "task.yaml")}, or start a new run. Only network rules may be added, and a budget is raised with --budget.`;
  throw new MayflyError("world_changed", `${task} has changed since the run began.`, remedy);
}

/** The recorded task, under the operator's config and ceiling as they are now. */
export async function planAgain(
  operator: Operator,
  last: RunResult,
  history: History,
  { repo, raises }: { readonly repo: string | undefined; readonly raises: Raises },
  widen = (task: TaskFile) => task,
): Promise<Plan> {
  const { invocation, prompt } = history;
  const recorded = widen(await parseTask(invocation.task, history.taskBytes, { isRecorded: true }));
  const raised = { ...history.raises, ...raises };
  const task = {
    ...recorded,
    pathInRepository: invocation.taskPath,
    namedPreset: invocation.preset,
    value: { ...recorded.value, budget: { ...recorded.value.budget, ...raised } },
    originOf: (...path: PropertyKey[]) =>
      path[0] === "budget" && Object.hasOwn(raised, path[1] ?? "") ? "--budget" : recorded.originOf(...path),
  };
  const event = readHandover({ folder: last, position: history.position }, "event");
  const plan = await planFor(operator, task, {
    id: last.id,
    repo: repo ?? invocation.repo,
    prompt,
    branch: last.workBranch,
    loop: last.loop,
    continues: last.continues,
    isDirty: invocation.dirty,
    event: event === "" ? undefined : triggerEventSchema.parse(JSON.parse(event)),
  });
  const address = addressOf(plan.repository.location);
  if (!sameRepository(address, last.repository ?? "")) {
    const remedy = "Resume it where it began; --repo is only for giving the same URL with its token.";
    throw new MayflyError("world_changed", `The run worked on ${last.repository}, not on ${address}.`, remedy);
  }

  // A ceiling that has been lifted since raises nothing by itself.
  const budget = { ...plan.grant.budget };
  // A run that began without the default cap does not gain it.
  const usdBefore = last.budgets.usd?.limit;
  const defaultUsd = usdBefore === null || (usdBefore ?? 0) > DEFAULT_USD ? undefined : plan.grant.defaultUsd;
  for (const key of BUDGET_KEYS) {
    const field = BUDGET_FIELDS[key];
    const before = last.budgets[key]?.limit;
    // In the budget, the default cap would count as one that someone set.
    if (key === "usd" && before === defaultUsd && !isCappedByDay(last.loop, plan.grant)) continue;
    if (typeof before === "number" && !Object.hasOwn(raises, key))
      budget[field] = Math.min(budget[field] ?? before, before);
  }
  return { ...plan, readable: invocation.readable, grant: { ...plan.grant, budget, defaultUsd } };
}

/** Gives the plan with its image pinned: one that has only grown old is not rebuilt under a run. */
export async function keepImage(
  plan: Plan,
  provisioner: Provisioner,
  last: RunResult,
  { position }: History,
  signal: AbortSignal,
  progress: (line: string) => void,
): Promise<Plan> {
  if (last.image === undefined) return plan;
  const pinned = {
    ...plan,
    config: { ...plan.config, images: { ...plan.config.images, maxAgeMs: Number.POSITIVE_INFINITY } },
  };
  const needs = readHandover({ folder: last, position }, "toolchain");
  const sandbox = needs === "" ? plan.grant.sandbox : equip(plan, plan.roles.agent, JSON.parse(needs));
  const { name, digest } = await findImage(pinned, provisioner, sandbox, { progress, signal });
  if (digest === last.image.digest) return pinned;
  const message = `The image ${name} has been rebuilt since the run began.`;
  throw new MayflyError("world_changed", message, "To go on with the new one, add --new-image.");
}
