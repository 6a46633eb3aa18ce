import type { Secret } from "../base/secret.js";
import { coversHost, type HostPattern } from "./hosts.js";
import { STREAM_PROTOCOLS, type StreamProtocol } from "./protocols.js";
import {
  type HttpProtocol,
  isHttpProtocol,
  KIND_KEYS,
  type KindLimits,
  kindOf,
  RULE_KINDS,
} from "./rule-kinds/index.js";
import { coversList } from "./rule-kinds/kind.js";
import { coversUrlPath } from "./url-paths.js";

export type Protocol = "https" | "http";
export const DEFAULT_PORTS = { https: 443, http: 80 } as const;
export const PROTOCOL_NAMES = [
  "https",
  "http",
  ...(Object.keys(STREAM_PROTOCOLS) as StreamProtocol[]),
  ...(Object.keys(RULE_KINDS) as HttpProtocol[]),
] as const;

/** How the operator's own package client reaches a mirror. Only presets set this, never a task. */
export interface MirrorRoute {
  readonly proxy?: Secret;
  /** PEM. */
  readonly ca?: string;
  /** The whole `authorization` header. */
  readonly authorization?: Secret;
  /** For npm's main registry, its URL. Yarn 1 is sent there for what its lock file names in a public one. */
  readonly tarballsAt?: string;
}

export interface NetworkRule extends KindLimits {
  readonly host: HostPattern;
  readonly protocol: Protocol | StreamProtocol | HttpProtocol;
  readonly port: number;
  /** For `postgres`. Absent: any. */
  readonly database?: string | undefined;
  /** Absent: any. */
  readonly methods?: readonly string[] | undefined;
  /** Absent: any. */
  readonly paths?: readonly string[] | undefined;
  /** Each request that it matches waits for a person, even if another rule allows it too. */
  readonly ask?: boolean | undefined;
  /** Where it was written, such as `mayfly.yaml:12`. */
  readonly origin: string;
  /** The preset that it came from, if any. */
  readonly preset?: string | undefined;
  /** A mirror may be at a private address. */
  readonly mirror?: MirrorRoute;
}

export interface DenyRule {
  readonly host: HostPattern;
  readonly origin: string;
}

/** The first definition that a server gave of a tool, or a later one that differs. */
export interface KnownTool {
  /** The host, port and path. */
  readonly server: string;
  readonly tool: string;
  readonly sha256: string;
}

/** What one phase may reach. */
export interface NetworkPolicy {
  readonly allow: readonly NetworkRule[];
  readonly deny: readonly DenyRule[];
  /** Rules of ceilings and policies that grant nothing, but hold a host to their protocol or a request to their `ask`. */
  readonly imposed?: readonly NetworkRule[];
  /** What the run has seen so far of its MCP servers' tools. */
  readonly knownTools?: readonly KnownTool[];
  /** Where a user would add a rule, such as `network.setup`. */
  readonly key: string;
}

export const isStream = (protocol: string): protocol is StreamProtocol => Object.hasOwn(STREAM_PROTOCOLS, protocol);

export const needsLogin = (protocol: string): boolean => isStream(protocol) && !!STREAM_PROTOCOLS[protocol].needsLogin;

export const defaultPortOf = (protocol: NetworkRule["protocol"]): number | undefined =>
  isStream(protocol) ? STREAM_PROTOCOLS[protocol].defaultPort : DEFAULT_PORTS[protocol === "http" ? "http" : "https"];

/** Absent: any. */
export const pathsOf = ({ paths, protocol }: NetworkRule) => paths ?? kindOf(protocol)?.defaultPaths;

/** The protocols whose rules may have this key. */
function protocolsWith(key: keyof KindLimits): string[] {
  if (key !== "access") return PROTOCOL_NAMES.filter((name) => kindOf(name)?.keys[key]);
  return PROTOCOL_NAMES.filter((name) => (isStream(name) ? STREAM_PROTOCOLS[name] : kindOf(name))?.hasAccess);
}

/** Why these keys cannot stand together in one rule. */
export function ruleProblem(rule: Omit<NetworkRule, "origin" | "port">): string | undefined {
  const { host, protocol, database, methods, paths } = rule;
  const hasDatabases = isStream(protocol) && STREAM_PROTOCOLS[protocol].hasDatabases;
  if (database !== undefined && !hasDatabases) return "has a database, which needs protocol: postgres";
  const foreign = [...KIND_KEYS, "access" as const].find((key) => rule[key] && !protocolsWith(key).includes(protocol));
  if (foreign) return `has ${foreign}, which needs protocol: ${protocolsWith(foreign).join(" or ")}`;
  const kind = kindOf(protocol);
  if (kind) {
    const keys = Object.keys(kind.keys).join(", ");
    if (methods || (paths && !kind.defaultPaths))
      return `has ${methods ? "methods" : "paths"}, but ${protocol} is limited by ${keys}`;
    for (const key of KIND_KEYS) {
      const odd = rule[key]?.find((item) => !kind.keys[key].pattern.test(item));
      if (odd !== undefined)
        return `has ${JSON.stringify(odd.slice(0, 80))} in ${key}, which must be ${kind.keys[key].expected}`;
    }
    return kind.problem?.(rule);
  }
  if (!isStream(protocol)) return undefined;
  if (methods || paths) return `has methods or paths, which ${protocol} lacks`;
  if (host.startsWith("*")) return `has a wildcard, but ${protocol} needs one exact host`;
  if (/^mayfly$|(^|\.)localhost$/.test(host))
    return "names the sandbox itself; use another name and upstream.connectTo";
  return undefined;
}

/** Quoted unless YAML reads it as the same text. */
const formatName = (name: string) =>
  /^[a-z][\w./-]*$/i.test(name) && !/^(true|false|null)$/i.test(name) ? name : JSON.stringify(name);

/** The rule as it is written in a task. */
export function formatRule(rule: Omit<NetworkRule, "origin">): string {
  const { host, protocol, port, database, methods, paths, access, ask } = rule;
  const name = host.startsWith("*") ? JSON.stringify(host) : host;
  const details = [
    protocol !== "https" && `protocol: ${protocol}`,
    port !== defaultPortOf(protocol) && `port: ${port}`,
    database !== undefined && `database: ${/^\w+$/.test(database) ? database : JSON.stringify(database)}`,
    methods && `methods: [${methods.join(", ")}]`,
    paths && `paths: [${paths.map((path) => JSON.stringify(path)).join(", ")}]`,
    ...KIND_KEYS.map((key) => rule[key] && `${key}: [${rule[key].map(formatName).join(", ")}]`),
    access === "write" && "access: write",
    ask && "ask: true",
  ].filter(Boolean);
  return details.length === 0 ? name : `{ host: ${name}, ${details.join(", ")} }`;
}

/** Whether `outer` allows every request that `inner` does, and asks for none that `inner` lets pass. */
export function coversRule(outer: NetworkRule, inner: NetworkRule): boolean {
  const isSameProtocol = outer.protocol === inner.protocol;
  const coversKeys = isHttpProtocol(outer.protocol)
    ? RULE_KINDS[outer.protocol].covers(outer, inner)
    : outer.access === "write" || inner.access !== "write" || !isSameProtocol;
  return (
    coversHost(outer.host, inner.host) &&
    (isSameProtocol || (outer.protocol === "https" && isHttpProtocol(inner.protocol))) &&
    outer.port === inner.port &&
    (outer.database === undefined || outer.database === inner.database) &&
    (!outer.ask || inner.ask === true) &&
    coversKeys &&
    coversList(outer.methods, inner.methods) &&
    coversList(pathsOf(outer), pathsOf(inner), coversUrlPath)
  );
}

/** What a rule with a protocol allows, in words and with its defaults spelled out. */
export function describeRule(rule: Omit<NetworkRule, "origin">): string | undefined {
  const { protocol, access, ask } = rule;
  const hasAccess = isStream(protocol) && STREAM_PROTOCOLS[protocol].hasAccess;
  const allowed = hasAccess ? (access === "write" ? "read and write" : "read-only") : kindOf(protocol)?.describe(rule);
  return [allowed, ask && "a person is asked each time"].filter(Boolean).join("; ") || undefined;
}
