import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Isolation } from "../core/events.js";
import { compileFilePolicy } from "../policy/files.js";
import { coversHost } from "../policy/hosts.js";
import { createQuarantine } from "../repo/quarantine.js";
import { describeRemoteCost } from "../task/remote-config.js";
import { checkSchedule } from "../task/trigger-config.js";
import { describePlan, type GrantDescription } from "./describe-grant.js";
import { describeForge, type ForgeDescription } from "./forge/plan.js";
import type { RunOptions } from "./options.js";
import { openPlannedSource, type Plan, planTask, selectFor } from "./plan.js";
import { addressOf } from "./repository.js";

export interface CheckResult extends GrantDescription {
  readonly task: string;
  readonly repository: string;
  /** Known only for a local repository, as `check` fetches nothing. */
  readonly base: string | null;
  readonly provisioner: string;
  readonly isolation: Isolation;
  readonly forge: ForgeDescription | undefined;
  readonly warnings: readonly string[];
}

function taskWarnings({ task, grant, repository, forge }: Plan): string[] {
  const reachable = grant.network.agent.policy.allow.filter(
    ({ protocol }) => protocol === "https" || protocol === "postgres",
  );
  const unusable = grant.secrets.filter(
    ({ hosts }) =>
      !hosts.some((host) => reachable.some((rule) => coversHost(rule.host, host) || coversHost(host, rule.host))),
  );
  const lenient = task.value.gate.filter(
    (command) => /[^\\&|\s]\s*\n\s*\S/.test(command) && !/\bset -\w*e/.test(command),
  );
  const isPushed = grant.publish.enabled && (repository.location.kind === "remote" || forge?.needs.includes("push"));
  return [
    ...unusable.map(
      ({ name, hosts }) => `The secret ${name} is of no use until network.allow has ${hosts.join(" or ")}.`,
    ),
    ...lenient.map(
      () => "A gate command has several lines, and only the last decides. Make it a list, or start it with set -e.",
    ),
    ...(task.value.outputs?.includes("label") && !task.value.labels?.length
      ? ["No label can be set until labels lists some."]
      : []),
    ...(isPushed ? ["The pushed branch may start the repository's CI, with its secrets, on the agent's code."] : []),
  ];
}

async function inspectRepository(plan: Plan, signal: AbortSignal) {
  if (plan.repository.location.kind !== "local") return { base: null, warnings: [] };
  const scratch = mkdtempSync(join(tmpdir(), "mayfly-check-"));
  using _scratch = { [Symbol.dispose]: () => rmSync(scratch, { recursive: true, force: true }) };
  await using source = await openPlannedSource(plan, scratch, signal);
  const files = compileFilePolicy(plan.grant.files);
  const folder = join(scratch, "repo.git");
  const hiding =
    files.withholdsAnything && (await createQuarantine({ source, folder, files, branch: plan.branch, signal }));
  return { base: source.base, warnings: [...(await source.warnings()), ...(hiding ? hiding.warnings : [])] };
}

/** What a task would be granted. It reads no secret and makes no sandbox. */
export async function checkTask(options: RunOptions = {}): Promise<CheckResult> {
  const signal = options.signal ?? new AbortController().signal;
  const plan = await planTask(options);
  await checkSchedule(plan.task);
  const { base, warnings } = await inspectRepository(plan, signal);
  const { provisioner, isolation } = await selectFor(plan, options, signal);
  return {
    task: plan.task.path,
    repository: addressOf(plan.repository.location),
    base,
    provisioner: provisioner.name,
    isolation,
    ...describePlan(plan),
    forge: plan.forge && describeForge(plan.forge),
    warnings: [
      ...new Set([
        ...taskWarnings(plan),
        ...(provisioner.name === "remote" ? describeRemoteCost(plan.config.remote) : []),
        ...warnings,
      ]),
    ],
  };
}
