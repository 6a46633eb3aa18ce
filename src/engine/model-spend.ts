import { isProviderHost, reachesModels } from "../policy/model-hosts.js";
import { invokesBedrock } from "../policy/rule-kinds/aws.js";
import type { AgentPreset } from "../spec/agents/resolve.js";
import type { Config } from "../spec/config/index.js";
import type { Grant } from "../spec/grant/index.js";
import type { Task } from "../spec/task/schema.js";
import { DEFAULT_USD, refuseUnpriced } from "./spend-plan.js";

function allowsModels({ network, secrets }: Grant, { models }: Config): boolean {
  const rules = Object.values(network).flatMap(({ policy }) => policy.allow);
  // A wildcard such as `*.googleapis.com` names no provider, but the secret that is used under it does.
  const paidFor = secrets.flatMap(({ hosts }) => hosts.filter(isProviderHost));
  const modelHosts = [...(models?.hosts ?? []), ...paidFor];
  return rules.some((rule) => reachesModels(rule.host, modelHosts) || invokesBedrock(rule));
}

/** Adds the default cap, and what is known of the presets' prices, to a run's grant. */
export async function planSpend(
  grant: Grant,
  presets: readonly AgentPreset[],
  task: Task,
  config: Config,
): Promise<Grant> {
  const hasModel = presets.length > 0 || allowsModels(grant, config) || Boolean(task.recall && config.embeddings);
  const findUnlisted = async (preset: AgentPreset) =>
    (await import("../spec/prices/unlisted.js")).findUnlisted(preset, config);
  const planned = {
    ...grant,
    defaultUsd: hasModel && task.budget?.usd === undefined ? DEFAULT_USD : undefined,
    unlistedModels: (await Promise.all(presets.map(findUnlisted))).flat(),
  };
  refuseUnpriced(planned);
  return planned;
}
