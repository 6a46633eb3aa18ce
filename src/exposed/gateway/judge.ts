import type { NetworkPolicy, NetworkRule } from "../../policy/network.js";
import { askIfAnyDoes, decideRequest } from "../../policy/network-decisions.js";
import { type Denial, deny, parametersOf, type Request } from "./messages.js";

const METHOD_OVERRIDE = /^x[-_](http[-_]method([-_]override)?|method[-_]override)$/;
export const PATH_OVERRIDE = /^x[-_]((original|rewrite|forwarded)[-_]ur[il]|envoy[-_]original[-_]path)$/;

/** The request's method, and each that a server might take in its place. */
export function methodsOf(request: Request): string[] {
  const overrides = request.headers.filter(([name]) => METHOD_OVERRIDE.test(name)).map(([, value]) => value);
  const all = [request.method, ...overrides, ...parametersOf(request).getAll("_method")];
  return all.map((method) => method.trim().toUpperCase());
}

/** The rule that allows the request however its host reads it. */
export function judge(policy: NetworkPolicy, request: Request): NetworkRule | Denial {
  const decision = decideRequest(policy, request);
  if (decision.verdict === "deny") return decision;
  const { rule } = decision;
  const rules = [rule];
  for (const method of new Set(methodsOf(request).slice(1))) {
    if (!/^[A-Z_-]{1,32}$/.test(method)) return deny("a method override is malformed", 400);
    const overridden = decideRequest(policy, { ...request, method });
    if (overridden.verdict === "deny")
      return { ...overridden, reason: `${overridden.reason}, asked for by an override` };
    rules.push(overridden.rule);
  }
  const [pathOverride] = request.headers.find(([name]) => PATH_OVERRIDE.test(name)) ?? [];
  const withPaths = rules.find(({ paths }) => paths);
  if (withPaths && pathOverride) return deny(`${pathOverride} could leave the paths that ${withPaths.origin} allows`);
  // A server that ignores such a body reads it as a second request, which nobody judged.
  const hasStrayBody = ["GET", "HEAD"].includes(request.method) && request.body && !request.isWebSocket;
  const narrow = rules.find(({ methods, paths }) => methods || paths);
  if (narrow && hasStrayBody) {
    return deny(`a ${request.method} may have no body where ${narrow.origin} limits methods or paths`);
  }
  return (
    rules.find(({ ask }) => ask) ?? (pathOverride || hasStrayBody ? askIfAnyDoes(policy, rule, request.host) : rule)
  );
}
