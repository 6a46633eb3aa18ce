import { MayflyError } from "../../base/errors.js";
import { bedrockRegionOf } from "../../policy/cloud-models.js";
import { coversHost, type HostPattern } from "../../policy/hosts.js";
import type { NetworkPolicy, NetworkRule } from "../../policy/network.js";
import type { Environment } from "../../sandbox/guest.js";
import type { SecretGrant } from "./secret-grant.js";

/** The gateway signs only under an `aws` rule, and only with an AWS secret, so either alone could only be denied. */
export function checkAwsRules(phase: string, { allow, key }: NetworkPolicy, secrets: readonly SecretGrant[]): void {
  const hosts = secrets.flatMap(({ from, hosts }) => ("aws" in from ? hosts : []));
  const hasKeys = (host: HostPattern) => hosts.some((bound) => coversHost(bound, host) || coversHost(host, bound));
  const hasApiKey = (host: HostPattern) =>
    bedrockRegionOf(host) && secrets.some((secret) => secret.hosts.some((bound) => coversHost(bound, host)));
  const rules = allow.filter(({ protocol }) => protocol === "aws");
  const plain = allow.find(({ host, protocol, preset }) => protocol === "https" && !preset && hasKeys(host));
  if (plain && phase === "agent" && rules.length === 0) {
    const message = `${plain.origin}: calls to ${plain.host} would not be signed, as no rule has protocol aws.`;
    throw new MayflyError("bad_task", message, "Add protocol: aws to the rule. See docs/aws.md.");
  }
  for (const { host, origin } of rules) {
    if (phase !== "agent") {
      throw new MayflyError(
        "bad_task",
        `${origin}: protocol aws needs a secret, and ${key} gets none.`,
        "Move the rule to network.allow.",
      );
    }
    if (hasKeys(host) || hasApiKey(host)) continue;
    const remedy = `List under secrets one that has aws in the config, and whose hosts include ${host}. See docs/aws.md.`;
    throw new MayflyError("bad_task", `${origin}: protocol aws needs a secret to sign with.`, remedy);
  }
}

/** No SDK calls anything without a region. The task's `env` outranks this. */
export function regionFor({ regions }: Pick<NetworkRule, "regions">): Environment {
  const region = regions?.find((each) => !each.includes("*"));
  return region ? { AWS_REGION: region, AWS_DEFAULT_REGION: region } : {};
}
