import type { FileRules } from "../../policy/files.js";
import type { HostPattern } from "../../policy/hosts.js";
import type { AgentPreset } from "../agents/resolve.js";
import type { Config } from "../config/index.js";
import type { Located } from "../document.js";
import type { Layer } from "../layer.js";
import type { UnlistedModel } from "../prices/unlisted.js";
import type { Task } from "../task/schema.js";
import { grantTrace, type TracedPhases } from "../task/trace-keys.js";
import type { Additions } from "../tools/grant.js";
import type { SecretGrant } from "./access.js";
import { allBounds, type Bounds } from "./bounds.js";
import { grantFiles } from "./files.js";
import { grantNetwork, type PhaseAccess } from "./network.js";
import { type Budget, grantBudget, grantLimits, type Limits } from "./numbers.js";
import type { ProviderTool } from "./provider-tools.js";
import { grantPublishing, type Publishing } from "./publishing.js";

export interface SandboxGrant {
  readonly image: string;
  readonly layer?: Layer | undefined;
  /** Known once the repository has been read. */
  readonly additions?: Additions | undefined;
  readonly isService?: boolean;
  readonly limits: Limits;
  /** Where a real VM is demanded, if it is. */
  readonly vmRequiredBy: string | undefined;
}

/** What a task gets: what it asked for, narrowed by its policies and the operator's ceilings. */
export interface Grant {
  readonly name: string;
  readonly policies: readonly string[];
  readonly network: Readonly<Record<"setup" | "agent" | "gate", PhaseAccess>>;
  readonly providerTools: readonly ProviderTool[];
  /** Metered whatever the config says: those of the agent's preset. */
  readonly modelHosts: readonly HostPattern[];
  readonly files: FileRules;
  readonly secrets: readonly SecretGrant[];
  readonly trace: TracedPhases;
  readonly budget: Budget;
  /** The cap for a run with a model whose task sets none. Apart from `budget`, as the hash of that may be pinned. */
  readonly defaultUsd?: number | undefined;
  /** As a loop, the task has no `usdPerDay`, so its turns keep the default cap. */
  readonly isDayUncapped?: boolean;
  readonly unlistedModels?: readonly UnlistedModel[];
  readonly sandbox: SandboxGrant;
  readonly publish: Publishing;
}

export interface RepositoryFacts {
  readonly addresses: readonly string[];
  readonly taskPath: string | undefined;
}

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
