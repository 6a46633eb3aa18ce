import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { refuseIfFrozen } from "../journal/freeze.js";
import type { RunKind } from "../journal/store.js";
import { grantedEvent } from "./describe-grant.js";
import { startRun } from "./lifecycle.js";
import type { RunOptions } from "./options.js";
import { type Plan, planTask, selectFor } from "./plan.js";
import { checkPromptValues } from "./prompt-scan.js";
import type { RunRecord } from "./record.js";
import { addressOf } from "./repository.js";
import { listPrivileges } from "./trust/privileges.js";

type Texts = typeof import("./keep-texts.js");

function recordInputs(run: RunRecord, plan: Plan, options: RunOptions, texts: Texts | undefined): void {
  const { task, prompt, repository, event } = plan;
  writeFileSync(join(run.folder.dir, "task.yaml"), task.bytes, { mode: 0o600 });
  writeFileSync(join(run.folder.dir, "prompt.txt"), prompt, { mode: 0o600 });
  const repo = options.repo === undefined ? undefined : addressOf(repository.location);
  const pinned = task.isComposed ?? (options.taskBytes && true);
  const invocation = { task: task.path, config: plan.config.path, repo, pinned, taskPath: task.pathInRepository };
  const choices = { preset: task.namedPreset, dirty: plan.isDirty, readable: plan.readable };
  run.record({ ...grantedEvent(plan), invocation: { ...invocation, ...choices } });
  if (options.loop?.memory) texts?.keep(run, "memory", options.loop.memory);
  if (event) texts?.keep(run, "event", JSON.stringify(event));
  run.checkpoint();
}

/** Plans a task, refuses what must not run, and opens its record. */
export async function startTask(given: RunOptions, signal: AbortSignal, as: { kind: RunKind; name?: string }) {
  const following = (given.continues ?? given.followUp) !== undefined && (await import("./follow-up/plan.js"));
  const { plan, options } = following
    ? await following.planFollowUp(given, signal)
    : { plan: await planTask(given), options: given };
  const { id, task, grant, loop, event, places } = plan;
  await checkPromptValues(plan.config, task.value, plan.prompt);
  if (listPrivileges(plan).length > 0) await (await import("./trust/index.js")).requireTrust(plan, options);
  refuseIfFrozen(places.home);
  const selection = await selectFor(plan, options, signal);
  const isCappedByDay = (options.loop?.maxUsd ?? options.bounds?.usd) !== undefined;
  const about = {
    name: as.name ?? grant.name,
    repository: addressOf(plan.repository.location),
    agent: task.value.agent.preset ?? "command",
    workBranch: plan.branch,
    ...{ loop, startedBy: options.identity, alsoAskedBy: options.alsoAskedBy },
    continues: plan.continues,
    trigger: event && { kind: event.kind, url: event.subject?.url ?? event.ci?.url, actor: event.actor },
    // What was left of a day is in no task, so a resume has only this to go by.
    ...(isCappedByDay && { budgets: { usd: { limit: grant.budget.usd ?? null, used: 0 } } }),
  };
  const texts = options.loop?.memory || event ? await import("./keep-texts.js") : undefined;
  const run = startRun(places.home, options, {
    kind: as.kind,
    id,
    selection,
    about,
    recordInputs: (started) => recordInputs(started, plan, options, texts),
  });
  return { run, plan, provisioner: selection.provisioner };
}
