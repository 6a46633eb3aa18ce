// Reads a request as the API server does. Where the two could differ, the request is refused.
import type { Meaning } from "../meaning.js";

/** The action of a request for the API's own description. */
export const DISCOVER = "discover";

const VERBS = new Map([
  ["GET", "get"],
  ["HEAD", "get"],
  ["POST", "create"],
  ["PUT", "update"],
  ["PATCH", "patch"],
  ["DELETE", "delete"],
]);
const DISCOVERY = /^\/(api(\/[^/]+)?|apis(\/[^/]+){0,2}|version|openapi\/v2|openapi\/v3(\/.+)?|healthz|livez|readyz)$/;
const NAMESPACE_SUBRESOURCES = ["status", "finalize"];
const LABEL = /^[a-z0-9][a-z0-9-]{0,62}$/;
const GROUP = /^[a-z0-9][a-z0-9.-]{0,252}$/;

/** Decoded once, as the server does. Nothing, if a server or a proxy before it might clean the path into another. */
function segmentsOf(path: string): string[] | undefined {
  try {
    const segments = path.replace(/\/$/, "").split("/").slice(1).map(decodeURIComponent);
    return segments.some((each) => /^\.{0,2}$|[/\\%;?#\p{Cc}]/u.test(each)) ? undefined : segments;
  } catch {
    return undefined;
  }
}

/** Go drops a parameter with a `;` or a bad escape, where other parsers keep it. */
const isPlainQuery = (query: string) => !/;|%(?![0-9a-f]{2})/i.test(query);

/** It only names what was read. No rule depends on it. */
function selectedName(selector: string): string | undefined {
  const terms = selector.includes("\\") ? [] : selector.split(",").sort();
  const name = terms.map((term) => /^metadata\.name==?(.*)$/s.exec(term)?.[1]).find((each) => each !== undefined);
  return name && !/^\.\.?$|[/%]/.test(name) ? name : undefined;
}

/** The meaning, or why there is none. `query` has its `?`. */
export function readUrl(method: string, path: string, query: string): Meaning | string {
  const segments = segmentsOf(path);
  if (!segments) return "a Kubernetes path may have no empty, dotted or doubly encoded part";
  if (!isPlainQuery(query)) return "a Kubernetes query may have no semicolon or broken escape";
  let action = VERBS.get(method);
  if (action === undefined) return `${method} is no method of the Kubernetes API`;
  const plainPath = `/${segments.join("/")}`;
  if (action === "get" && DISCOVERY.test(plainPath))
    return { protocol: "kubernetes", action: DISCOVER, name: plainPath };

  const [prefix, ...rest] = segments;
  const group = prefix === "apis" ? rest.shift() : undefined;
  let parts = rest.slice(1);
  const unknown = `${method} ${path} names no Kubernetes resource, and no rule can allow it`;
  if ((prefix !== "api" && prefix !== "apis") || parts[0] === "proxy") return unknown;
  if (parts[0] === "watch") {
    if (action !== "get") return unknown;
    [action, parts] = ["watch", parts.slice(1)];
  }
  const scope = parts[0] === "namespaces" ? parts[1] : undefined;
  if (scope !== undefined && parts[2] !== undefined && !NAMESPACE_SUBRESOURCES.includes(parts[2]))
    parts = parts.slice(2);
  let [plural = "", name, subresource] = parts;
  const areLabels = [plural, scope, subresource].every((each) => each === undefined || LABEL.test(each));
  if (!areLabels || !GROUP.test(group ?? "core")) return unknown;
  // Only a proxy has a path of its own.
  if (parts.length > 3 && subresource !== "proxy") return unknown;

  if (name === undefined && action === "delete") action = "deletecollection";
  if (name === undefined && action === "get") {
    const parameters = new URLSearchParams(query);
    action = /^(false|0)$/i.test(parameters.get("watch") ?? "0") ? "list" : "watch";
    // The server drops the selector with any option that it cannot read.
    const isRead = ["limit", "timeoutSeconds"].every((key) => /^[+-]?\d+$/.test(parameters.get(key) ?? "0"));
    name = isRead ? selectedName(parameters.get("fieldSelector") ?? "") : undefined;
  }
  const resource = `${plural}${group ? `.${group}` : ""}${subresource ? `/${subresource}` : ""}`;
  return { protocol: "kubernetes", action, resource, scope, name };
}
