import { MayflyError } from "../../base/errors.js";
import { coversHost } from "../../policy/hosts.js";
import { coversRule, formatRule, type NetworkRule, needsLogin } from "../../policy/network.js";
import { isHttpProtocol } from "../../policy/rule-kinds/index.js";
import { GUEST_FILES } from "../../sandbox/layout.js";
import type { Config } from "../config/index.js";
import { didYouMean } from "../fields.js";
import type { NetworkEntry } from "../network-entry.js";
import type { PresetGrant, SecretGrant } from "./access.js";
import { checkAwsRules, regionFor } from "./aws-rules.js";
import { aboveCeiling, allBounds, type Bounds } from "./bounds.js";
import type { Grant } from "./index.js";
import type { NetworkAsker, NetworkList } from "./network.js";

/** Written when the phase starts, as it holds a placeholder. */
export const GUEST_KUBECONFIG = `${GUEST_FILES}/kubeconfig`;

async function expandEntry(entry: NetworkEntry, origin: string, config: Config): Promise<PresetGrant> {
  if (entry.preset === undefined) {
    const env: PresetGrant["env"] =
      entry.protocol === "kubernetes" ? { KUBECONFIG: GUEST_KUBECONFIG } : regionFor(entry);
    return { rules: [{ ...entry, origin }], env, files: [] };
  }
  const { expandPreset, listPresets } = await import("../network-presets/index.js");
  const known = listPresets();
  if (!known.includes(entry.preset)) {
    throw new MayflyError(
      "bad_task",
      `${origin}: there is no preset ${entry.preset}.`,
      didYouMean(entry.preset, known),
    );
  }
  const { preset } = entry;
  const grant = await expandPreset(preset, {
    origin,
    defaults: config.presetDefaults.get(preset),
    useCredentials: config.presetsWithCredentials.includes(preset),
  });
  return { ...grant, rules: grant.rules.map((rule) => ({ ...rule, preset })) };
}

const overlap = (one: NetworkRule, other: NetworkRule) =>
  coversHost(one.host, other.host) || coversHost(other.host, one.host);

/** Where a bound gives a host a protocol, its plain rules say nothing of that host. */
function limitsOn(rule: NetworkRule, limits: readonly NetworkRule[]): readonly NetworkRule[] {
  const speaking = limits.filter(({ protocol }) => isHttpProtocol(protocol));
  const isHeld = speaking.some((limit) =>
    isHttpProtocol(rule.protocol) ? overlap(limit, rule) : passesBy(rule, limit),
  );
  return isHeld ? speaking : limits;
}

/** Whether a rule would reach the other's host without its protocol, or never apply because of it. */
function passesBy(rule: NetworkRule, speaking: NetworkRule): boolean {
  if (rule.protocol === speaking.protocol || needsLogin(rule.protocol)) return false;
  if (rule.host === speaking.host) return true;
  if (isHttpProtocol(rule.protocol) || !coversHost(speaking.host, rule.host)) return false;
  return rule.protocol !== "tcp" || [80, 443, speaking.port].includes(rule.port);
}

function checkOneProtocolEach(rules: readonly NetworkRule[]): void {
  for (const speaking of rules.filter(({ protocol }) => isHttpProtocol(protocol))) {
    const other = rules.find((rule) => passesBy(rule, speaking));
    if (other === undefined) continue;
    const message = `${other.origin}: ${formatRule(other)} would be a way round ${speaking.origin}, which allows only ${speaking.protocol} on ${speaking.host}.`;
    throw new MayflyError("bad_task", message, "Remove one of the two rules, or give them different hosts.");
  }
}

const imposedBy = (bounds: Bounds): NetworkRule[] =>
  allBounds(bounds).flatMap(({ value, originOf }) =>
    (value.network?.allow ?? []).flatMap((limit, index) =>
      limit.preset === undefined && (limit.ask || isHttpProtocol(limit.protocol))
        ? [{ ...limit, origin: originOf("network", "allow", index) }]
        : [],
    ),
  );

/** What one of the task's lists grants, with what the bounds impose on it. */
export async function grantList(asker: NetworkAsker, list: NetworkList, bounds: Bounds, config: Config) {
  const grants = await Promise.all(
    (asker.value.network?.[list] ?? []).map(async (entry, index) => {
      const origin = asker.originOf("network", list, index);
      const grant = await expandEntry(entry, origin, config);
      checkWithinBounds(entry, grant, `${origin}: network.${list}`, bounds);
      return grant;
    }),
  );
  const [allow, imposed] = [grants.flatMap(({ rules }) => rules), imposedBy(bounds)];
  checkOneProtocolEach(allow);
  return {
    rules: { allow, ...(imposed.length > 0 && { imposed }) },
    env: Object.fromEntries(grants.flatMap(({ env }) => Object.entries(env))),
    files: grants.flatMap(({ files }) => files),
  };
}

/** A preset fits a ceiling that names it, or one that covers each of its hosts. */
function checkWithinBounds(entry: NetworkEntry, { rules }: PresetGrant, place: string, bounds: Bounds): void {
  for (const { value, originOf } of allBounds(bounds)) {
    const allowed = value.network?.allow;
    if (allowed === undefined || (entry.preset && allowed.some(({ preset }) => preset === entry.preset))) continue;
    const limits = allowed.flatMap((limit) => (limit.preset === undefined ? [{ ...limit, origin: "" }] : []));
    const excess = rules.find((rule) => !limitsOn(rule, limits).some((limit) => coversRule(limit, rule)));
    if (excess) {
      const asked = entry.preset ? `the preset ${entry.preset}` : formatRule(excess);
      throw aboveCeiling(`${place} asks for ${asked}`, originOf("network", "allow"));
    }
  }
}

/** The gateway logs in with one of the agent's secrets, so without one the rule could only ever be denied. */
export function checkDatabaseRules(network: Grant["network"], secrets: readonly SecretGrant[]): void {
  for (const [phase, { policy }] of Object.entries(network)) {
    checkAwsRules(phase, policy, secrets);
    for (const { host, protocol, origin } of policy.allow.filter((rule) => needsLogin(rule.protocol))) {
      if (phase !== "agent") {
        const message = `${origin}: protocol ${protocol} needs a secret, and ${policy.key} gets none.`;
        throw new MayflyError("bad_task", message, "Move the rule to network.allow, or use protocol tcp.");
      }
      if (secrets.some(({ hosts }) => hosts.some((bound) => coversHost(bound, host)))) continue;
      const remedy = `List under secrets one whose hosts include ${host}. See docs/databases.md.`;
      throw new MayflyError("bad_task", `${origin}: protocol ${protocol} needs a secret to log in with.`, remedy);
    }
  }
}
