import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { MayflyError } from "../base/errors.js";
import type { Isolation } from "../journal/events/index.js";
import { HIDDEN_BY_DEFAULT } from "../policy/default-hiding.js";
import { coversHost } from "../policy/hosts.js";
import { isStream, needsLogin } from "../policy/network.js";
import { sameRepository } from "../policy/repositories.js";
import { refuseIfTaken } from "../repo/branch-in-the-way.js";
import { planHiding } from "../repo/history.js";
import { findCheckout } from "../repo/location.js";
import { pathText } from "../repo/trees.js";
import { listOrigins, type SettingOrigin } from "../spec/config/origins.js";
import { checkSchedule } from "../spec/task/schedule.js";
import type { Additions } from "../spec/tools/grant.js";
import { describeAgentSettings, describePolicy } from "./describe-grant.js";
import { type CiVerdict, describeCi, judgeCi } from "./forge/ci.js";
import { pushesToForge } from "./forge/destination.js";
import { describeForge, type ForgeDescription } from "./forge/plan.js";
import type { RunOptions } from "./options.js";
import { openPlannedSource, type Plan, planTask, selectFor } from "./plan.js";
import { addressOf } from "./repository.js";
import { describeUses } from "./secret-uses.js";
import { describeSpend } from "./spend-plan.js";
import { equip, readNeeds } from "./toolchain/needs.js";
import { describeTrust, type Trust } from "./trust/index.js";

const describePlan = (plan: Plan) => ({
  ...describePolicy(plan),
  agentSettings: describeAgentSettings(plan),
  spend: describeSpend(plan.grant),
});

type GrantDescription = ReturnType<typeof describePlan>;

export interface CheckResult extends GrantDescription {
  /** Each with the ways in which the gateway uses it, in words. */
  readonly secrets: (GrantDescription["secrets"][number] & { readonly uses: readonly string[] })[];
  readonly task: string;
  readonly repository: string;
  /** Known only for a local repository, as `check` fetches nothing. */
  readonly base: string | null;
  readonly provisioner: string;
  readonly isolation: Isolation;
  readonly forge: ForgeDescription | undefined;
  /** These three are as they will be used. */
  readonly prompt: string;
  readonly setup: readonly string[];
  readonly gate: readonly string[];
  /** What is added to the image. The repository's pins are known only for a local one. */
  readonly added: Omit<Additions, "warnings">;
  /** The names that are hidden by default, and the base's files that this hides. */
  readonly hiddenByDefault: { readonly names: readonly string[]; readonly files: readonly string[] };
  /** Absent where nothing is pushed to a forge. */
  readonly ci: (CiVerdict & { readonly message: string }) | undefined;
  readonly trust: Pick<Trust, "asks" | "unaccepted">;
  /** Where each key of the configs was written. */
  readonly settings: readonly SettingOrigin[];
  readonly warnings: readonly string[];
}

function taskWarnings({ task, grant }: Plan): string[] {
  const reachable = grant.network.agent.policy.allow.filter(
    ({ protocol }) => protocol !== "http" && (!isStream(protocol) || needsLogin(protocol)),
  );
  const unusable = grant.secrets.filter(
    ({ hosts }) =>
      !hosts.some((host) => reachable.some((rule) => coversHost(rule.host, host) || coversHost(host, rule.host))),
  );
  return [
    ...unusable.map(
      ({ name, hosts }) => `The secret ${name} is of no use until network.allow has ${hosts.join(" or ")}.`,
    ),
    ...(task.value.outputs?.includes("label") && !task.value.labels?.length
      ? ["No label can be set until labels lists some."]
      : []),
  ];
}

/** The task's own checkout, where that is a clone of the remote that the run will fetch. */
async function openCheckoutOf(plan: Plan, scratch: string, signal: AbortSignal) {
  const { root, origin } = await findCheckout(dirname(plan.task.path));
  if (!root || !origin || !sameRepository(origin, addressOf(plan.repository.location))) return undefined;
  const repository = { ...plan.repository, location: { kind: "local", root } } as const;
  return openPlannedSource({ ...plan, repository }, scratch, signal).catch(() => undefined);
}

async function inspectRepository(plan: Plan, scratch: string, signal: AbortSignal) {
  const isLocal = plan.repository.location.kind === "local";
  await using source = await (isLocal ? openPlannedSource : openCheckoutOf)(plan, scratch, signal);
  const ci = pushesToForge(plan) ? await judgeCi(plan, source, [], signal) : undefined;
  const needs = source ? await readNeeds(plan, source) : { pins: [], compiler: false };
  const { warnings, ...added } = equip(plan, plan.roles.agent, needs).additions;
  if (!isLocal || source === undefined) return { base: null, hiddenFiles: [], ci, added, warnings };
  if (plan.grant.publish.enabled) await refuseIfTaken(source, plan.branch, signal);
  const { withholding } = await planHiding(source, plan.grant.files, signal);
  return {
    base: source.base,
    hiddenFiles: withholding.hiddenByDefault.map(pathText),
    ci,
    added,
    warnings: [...warnings, ...(await source.warnings()), ...withholding.warnings],
  };
}

/** Only a warning, as the key may be on the machine that runs the task and not on this one. */
async function tryCommitter({ config: { commits } }: Plan, signal: AbortSignal): Promise<string[]> {
  if (commits === undefined) return [];
  return (await import("./committer.js")).openCommitter(commits, signal).then(
    () => [],
    ({ message, remedy }: MayflyError) => [`${message} ${remedy}`],
  );
}

/** What a task would be granted. It makes no sandbox, and reads no secret but the forge's credential and the commits' key. */
export async function checkTask(options: RunOptions = {}): Promise<CheckResult> {
  const signal = options.signal ?? new AbortController().signal;
  const plan = await planTask(options);
  await checkSchedule(plan.task);
  const { asks, unaccepted } = describeTrust(plan);
  const ofKey = await tryCommitter(plan, signal);
  const scratch = mkdtempSync(join(tmpdir(), "mayfly-check-"));
  using _scratch = { [Symbol.dispose]: () => rmSync(scratch, { recursive: true, force: true }) };
  const { base, hiddenFiles, ci, added, warnings } = await inspectRepository(plan, scratch, signal);
  const { provisioner, isolation } = await selectFor(plan, options, signal);
  const ofForge = plan.forge
    ? await (await import("./forge/preflight.js")).checkForge(plan, plan.forge, {
        base: base ?? undefined,
        scratch,
        signal,
      })
    : [];
  return {
    task: plan.task.path,
    repository: addressOf(plan.repository.location),
    base,
    provisioner: provisioner.name,
    isolation,
    ...describePlan(plan),
    secrets: plan.grant.secrets.map((secret) => {
      const { name, hosts, header, query } = secret;
      return { name, hosts, header, query, uses: describeUses(secret, plan.grant.network.agent.policy.allow) };
    }),
    forge: plan.forge && describeForge(plan.forge),
    prompt: plan.prompt,
    setup: plan.task.value.setup ?? [],
    gate: plan.task.value.gate,
    added,
    hiddenByDefault: { names: HIDDEN_BY_DEFAULT, files: hiddenFiles },
    ci: ci && { ...ci, message: describeCi(ci, plan) },
    trust: { asks, unaccepted },
    settings: listOrigins(plan.config.files),
    warnings: [...new Set([...taskWarnings(plan), ...(provisioner.warnings ?? []), ...warnings, ...ofKey, ...ofForge])],
  };
}
