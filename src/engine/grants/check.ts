// What a person may grant: no more than they could have written in the task.
import { MayflyError } from "../../base/errors.js";
import type { NetworkList } from "../../journal/events/grants.js";
import { coversHost } from "../../policy/hosts.js";
import { coversRule, formatRule, type NetworkRule } from "../../policy/network.js";
import { isHttpProtocol } from "../../policy/rule-kinds/index.js";
import type { Config } from "../../spec/config/index.js";
import { grantNetwork } from "../../spec/grant/network.js";
import { describeIssue, flattenIssues } from "../../spec/issues.js";
import { formatKey } from "../../spec/key-path.js";
import { networkEntry } from "../../spec/network-entry.js";
import { loadPolicies } from "../../spec/policies.js";
import type { TaskFile } from "../../spec/task/file.js";
import type { Plan } from "../plan.js";
import type { AllowOrder } from "./orders.js";

/** A rule with any other key judges what a request means, or asks a person, and a plain rule beside it would not. */
const PLAIN_KEYS = new Set(["host", "protocol", "port", "methods", "paths", "origin", "preset", "mirror"]);

export interface Limits {
  readonly task: TaskFile;
  readonly config: Config;
}

export const ALREADY_ALLOWED = { code: "already_allowed", message: "A rule allows that already.", remedy: "" };

export const adviceFor = (rule: string, list: NetworkList): string =>
  `To allow it in later runs, add ${rule} to network.${list} in the task.`;

export const describeGrantBy = (by: string, rule: string, list: NetworkList): string =>
  `${by} granted ${rule} to this run. ${adviceFor(rule, list)}`;

export const originOfGrant = (by: string): string => `the grant by ${by}`;

export function ruleOf({ entry, by }: Pick<AllowOrder, "entry" | "by">): NetworkRule {
  const { data, error } = networkEntry.safeParse(entry, { reportInput: true });
  if (data && data.preset === undefined) return { ...data, origin: originOfGrant(by) };
  const problems = flattenIssues(error?.issues ?? []).flatMap(describeIssue);
  const message = `That is no rule: ${problems
    .map(({ path, problem }) => `${formatKey(path)} ${problem}`.trim())
    .join("; ")
    .replace(/\.$/, "")}.`;
  const remedy = "For another port or for plain HTTP, write a URL, such as http://example.com:8080.";
  throw new MayflyError("bad_arguments", message, remedy);
}

/**
 * Throws unless the ceilings, the task's policies and every `network.deny` leave room for it. Gives what they impose on
 * it, such as an `ask`.
 */
export async function checkBounds({ entry, list }: { entry?: unknown; list: NetworkList }, { task, config }: Limits) {
  const bounds = { ceilings: config.ceilings, policies: loadPolicies(task.value.policy ?? [], task) };
  const asking = { value: { network: { [list]: [networkEntry.parse(entry)] } }, originOf: () => "The grant" };
  const denying = { ...task, value: { network: { deny: task.value.network?.deny } } };
  const { deny } = (await grantNetwork(denying, list, bounds, config)).policy;
  const { allow, imposed = [] } = (await grantNetwork(asking, list, bounds, config)).policy;
  for (const { host } of allow.filter(({ preset }) => preset === undefined)) {
    const denial = deny.find((rule) => coversHost(rule.host, host));
    if (denial === undefined) continue;
    const message = `${denial.origin} denies ${host}, and no grant outranks a denial.`;
    throw new MayflyError("above_ceiling", message, "Have that line removed, and start a new run.");
  }
  return imposed;
}

/** The agent's rules come first. A planner and an evaluator share its list, and add their presets' own. */
export const rulesOf = ({ grant, roles }: Plan, list: NetworkList): (readonly NetworkRule[])[] =>
  list === "allow"
    ? [grant, roles.planner?.grant, roles.evaluator?.grant].map((each) => each?.network.agent.policy.allow ?? [])
    : [grant.network[list].policy.allow];

/** A protocol such as `kubernetes` has its host on every port. */
export const overlaps = (known: NetworkRule, rule: NetworkRule): boolean =>
  (known.port === rule.port || isHttpProtocol(known.protocol)) &&
  (coversHost(known.host, rule.host) || coversHost(rule.host, known.host));

/** Whether the rule adds anything to the first of these lists. Throws if it would quietly undo the limits of another rule. */
export function isNew(rule: NetworkRule, lists: readonly (readonly NetworkRule[])[]): boolean {
  if (lists[0]?.some((known) => coversRule(known, rule))) return false;
  for (const known of lists.flat().filter((each) => overlaps(each, rule))) {
    const message = `${known.origin} already has a rule for ${known.host}, with limits: ${formatRule(known)}.`;
    const isPlain = Object.entries(known).every(([key, value]) => !value || PLAIN_KEYS.has(key));
    if (!isPlain || known.protocol !== rule.protocol)
      throw new MayflyError("bad_arguments", message, "Change that rule in the task, and start a new run.");
    if ((known.methods || known.paths) && !rule.methods && !rule.paths)
      throw new MayflyError("bad_arguments", message, "Say what to add with --method or --path.");
  }
  return true;
}
