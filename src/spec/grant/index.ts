import type { AgentPreset } from "../agents/resolve.js";
import type { Config } from "../config/index.js";
import type { Located } from "../document.js";
import type { Task } from "../task/schema.js";
import { grantTrace } from "../task/trace-keys.js";
import { allBounds, type Bounds } from "./bounds.js";
import { grantFiles } from "./files.js";
import type { Grant, RepositoryFacts, SandboxGrant } from "./grant-types.js";
import { grantNetwork } from "./network.js";
import { grantBudget, grantLimits } from "./numbers.js";
import { grantPublishing } from "./publishing.js";

export type * from "./grant-types.js";

export function grantSandbox(asker: Located<Pick<Task, "budget" | "sandbox">>, bounds: Bounds): SandboxGrant {
  return {
    image: asker.value.sandbox?.image ?? "base",
    limits: grantLimits(asker, bounds),
    vmRequiredBy: allBounds(bounds)
      .find(({ value }) => value.isolation === "vm")
      ?.originOf("isolation"),
  };
}

export async function grantTask(
  asked: Located<Task>,
  config: Config,
  repository: RepositoryFacts,
  preset?: AgentPreset,
): Promise<Grant> {
  const task = preset ? (await import("./preset.js")).withPresetAsks(asked, preset) : asked;
  const { name = "task", policy: policies = [], network, secrets } = task.value;
  const bounds = {
    ceilings: config.ceilings,
    policies: policies.length > 0 ? (await import("../policies.js")).loadPolicies(policies, task) : [],
  };
  const settled = {
    name,
    policies,
    providerTools: network?.providerTools ? (await import("./provider-tools.js")).grantProviderTools(task, bounds) : [],
    modelHosts: preset?.modelHosts ?? [],
    files: grantFiles(task, bounds, repository.taskPath),
    secrets: secrets
      ? (await import("./secrets.js")).grantSecrets(task, config, repository.addresses, preset?.secret)
      : [],
    trace: grantTrace(task, allBounds(bounds)),
    budget: grantBudget(task, bounds),
    isDayUncapped: task.value.trigger?.usdPerDay === false,
    sandbox: { ...grantSandbox(task, bounds), layer: preset?.layer },
    publish: grantPublishing(task, name, bounds),
  };
  if (task.value.trigger) (await import("./trigger.js")).checkTrigger(task, config.ceilings);
  if (!settled.publish.enabled) (await import("./unpublished.js")).checkUnpublished(task, bounds);
  const [setup, agent, gate] = await Promise.all([
    grantNetwork(task, "setup", bounds, config),
    grantNetwork(task, "allow", bounds, config),
    grantNetwork(task, "gate", bounds, config),
  ]);
  if (network) (await import("./network-rules.js")).checkDatabaseRules({ setup, agent, gate }, settled.secrets);
  return { ...settled, network: { setup, agent, gate } };
}
