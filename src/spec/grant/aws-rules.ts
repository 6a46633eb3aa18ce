import { MayflyError } from "../../base/errors.js";
import { coversHost } from "../../policy/hosts.js";
import type { NetworkPolicy, NetworkRule } from "../../policy/network.js";
import type { Environment } from "../../sandbox/guest.js";
import type { SecretGrant } from "./secret-grant.js";

/** The gateway signs only under an `aws` rule, and only with an AWS secret, so either alone could only be denied. */
export function checkAwsRules(phase: string, { allow, key }: NetworkPolicy, secrets: readonly SecretGrant[]): void {
  const hosts = secrets.flatMap(({ from, hosts }) => ("aws" in from ? hosts : []));
  for (const { host, origin } of allow.filter(({ protocol }) => protocol === "aws")) {
    if (phase !== "agent") {
      throw new MayflyError(
        "bad_task",
        `${origin}: protocol aws needs a secret, and ${key} gets none.`,
        "Move the rule to network.allow.",
      );
    }
    if (hosts.some((bound) => coversHost(bound, host) || coversHost(host, bound))) continue;
    const remedy = `List under secrets one that has aws in the config, and whose hosts include ${host}. See docs/aws.md.`;
    throw new MayflyError("bad_task", `${origin}: protocol aws needs a secret to sign with.`, remedy);
  }
}

/** No SDK calls anything without a region. The task's `env` outranks this. */
export function regionFor({ regions }: Pick<NetworkRule, "regions">): Environment {
  const region = regions?.find((each) => !each.includes("*"));
  return region ? { AWS_REGION: region, AWS_DEFAULT_REGION: region } : {};
}
