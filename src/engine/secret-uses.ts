import { coversHost, type HostPattern } from "../policy/hosts.js";
import type { NetworkRule } from "../policy/network.js";
import type { SecretGrant } from "../spec/grant/secret-grant.js";

/** How the gateway uses a secret on its hosts. The rules say which of those are databases. */
export function describeUses(
  { from, hosts, header, query, user }: SecretGrant,
  rules: readonly NetworkRule[],
): string[] {
  if ("aws" in from) return [`to sign calls to ${hosts.join(", ")}`];
  const reaching = (host: HostPattern) =>
    rules.filter((rule) => coversHost(rule.host, host) || coversHost(host, rule.host));
  const isDatabase = ({ protocol }: NetworkRule) => protocol === "postgres";
  const databases = hosts.filter((host) => (reaching(host).length > 0 ? reaching(host).some(isDatabase) : user));
  const isOnlyDatabase = (host: HostPattern) =>
    databases.includes(host) && reaching(host).every((rule) => isDatabase(rule) || rule.protocol === "tcp");
  const others = hosts.filter((host) => !isOnlyDatabase(host));
  return [
    ...(databases.length > 0 ? [`to log in${user ? ` as ${user}` : ""} to PostgreSQL on ${databases.join(", ")}`] : []),
    ...(others.length > 0 ? [`in ${query ? `?${query}=` : header}, to ${others.join(", ")}`] : []),
  ];
}
