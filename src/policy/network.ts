import type { Secret } from "../core/secret.js";
import { type CanonicalHost, coversHost, type HostPattern } from "./hosts.js";
import { coversUrlPath, matchesUrlPath } from "./url-paths.js";

export type Protocol = "https" | "http";
export const DEFAULT_PORTS: Readonly<Record<Protocol, number>> = { https: 443, http: 80 };

/** How the operator's own package client reaches a mirror. Only presets set this, never a task. */
export interface MirrorRoute {
  readonly proxy?: Secret;
  /** PEM. */
  readonly ca?: string;
  /** The whole `authorization` header. */
  readonly authorization?: Secret;
}

export interface NetworkRule {
  readonly host: HostPattern;
  readonly protocol: Protocol;
  readonly port: number;
  /** Absent: any. */
  readonly methods?: readonly string[] | undefined;
  /** Absent: any. */
  readonly paths?: readonly string[] | undefined;
  /** Where it was written, such as `mayfly.yaml:12`. */
  readonly origin: string;
  /** A mirror may be at a private address. */
  readonly mirror?: MirrorRoute;
}

export interface DenyRule {
  readonly host: HostPattern;
  readonly origin: string;
}

/** What one phase may reach. */
export interface NetworkPolicy {
  readonly allow: readonly NetworkRule[];
  readonly deny: readonly DenyRule[];
  /** Where a user would add a rule, such as `network.setup`. */
  readonly key: string;
}

export interface NetworkRequest {
  readonly host: CanonicalHost;
  readonly protocol: Protocol;
  readonly port: number;
  readonly method: string;
  /** As sent, without the query. */
  readonly path: string;
}

export type NetworkDecision =
  | { readonly verdict: "allow"; readonly rule: NetworkRule }
  | { readonly verdict: "deny"; readonly reason: string; readonly suggestion?: string };

export function decideRequest(policy: NetworkPolicy, request: NetworkRequest): NetworkDecision {
  const { host, protocol, port, method, path } = request;
  const denial = policy.deny.find((rule) => coversHost(rule.host, host));
  if (denial) return { verdict: "deny", reason: `${denial.origin} denies ${host}` };

  const forHost = policy.allow.filter(
    (rule) => coversHost(rule.host, host) && rule.protocol === protocol && rule.port === port,
  );
  const grant = forHost.find(
    (rule) =>
      (rule.methods?.includes(method) ?? true) && (rule.paths?.some((glob) => matchesUrlPath(glob, path)) ?? true),
  );
  if (grant) return { verdict: "allow", rule: grant };

  const target = { host: host as string as HostPattern, protocol, port };
  const suggest = (rule: Omit<NetworkRule, "origin">) => `add ${formatRule(rule)} to ${policy.key}`;
  if (forHost.length === 0) {
    const place = protocol === "https" && port === 443 ? host : `${protocol}://${host}:${port}`;
    return { verdict: "deny", reason: `no rule allows ${place}`, suggestion: suggest(target) };
  }
  const reason = `no rule allows ${method} ${path} on ${host}`;
  // A wildcard in the path would make the suggested rule wider than the request.
  if (path.includes("*") || !matchesUrlPath(path, path)) return { verdict: "deny", reason };
  return { verdict: "deny", reason, suggestion: suggest({ ...target, methods: [method], paths: [path] }) };
}

/** The rule as it is written in a task. */
export function formatRule({ host, protocol, port, methods, paths }: Omit<NetworkRule, "origin">): string {
  const name = host.startsWith("*") ? JSON.stringify(host) : host;
  const details = [
    protocol !== "https" && `protocol: ${protocol}`,
    port !== DEFAULT_PORTS[protocol] && `port: ${port}`,
    methods && `methods: [${methods.join(", ")}]`,
    paths && `paths: [${paths.map((path) => JSON.stringify(path)).join(", ")}]`,
  ].filter(Boolean);
  return details.length === 0 ? name : `{ host: ${name}, ${details.join(", ")} }`;
}

/** Whether `outer` allows every request that `inner` does. */
export function coversRule(outer: NetworkRule, inner: NetworkRule): boolean {
  const within = (wide?: readonly string[], narrow?: readonly string[], covers = (a: string, b: string) => a === b) =>
    wide === undefined || (narrow?.every((item) => wide.some((limit) => covers(limit, item))) ?? false);
  return (
    coversHost(outer.host, inner.host) &&
    outer.protocol === inner.protocol &&
    outer.port === inner.port &&
    within(outer.methods, inner.methods) &&
    within(outer.paths, inner.paths, coversUrlPath)
  );
}
