// One verdict on a request, for the gateway, the journal and `policy why`.
import { type CanonicalHost, coversHost, type HostPattern } from "./hosts.js";
import { formatMeaning, type Meaning } from "./meaning.js";
import type { NetworkPolicy, NetworkRule, Protocol } from "./network.js";
import { formatRule, pathsOf, ruleProblem } from "./network.js";
import type { StreamProtocol } from "./protocols.js";
import { type HttpProtocol, isHttpProtocol, KIND_KEYS, RULE_KINDS } from "./rule-kinds/index.js";
import { matchesUrlPath, mayMatchUrlPath } from "./url-paths.js";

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

export interface StreamRequest {
  readonly host: CanonicalHost;
  readonly protocol: StreamProtocol;
  readonly port: number;
  readonly database?: string | undefined;
}

function denialOf(policy: NetworkPolicy, host: CanonicalHost): NetworkDecision | undefined {
  const denial = policy.deny.find((rule) => coversHost(rule.host, host));
  return denial && { verdict: "deny", reason: `${denial.origin} denies ${host}` };
}

/** A wildcard in the path would make a suggested rule wider than the request. */
const isLiteralPath = (path: string) => !/\*|%2a/i.test(path) && matchesUrlPath(path, path);

const rulesFor = ({ allow, imposed = [] }: NetworkPolicy, host: CanonicalHost) =>
  [...allow, ...imposed].filter((rule) => coversHost(rule.host, host));

/** The granting rule, with `ask` if any rule that might match the request has it. */
function allowBy(
  policy: NetworkPolicy,
  grant: NetworkRule,
  host: CanonicalHost,
  mayMatch: (rule: NetworkRule) => boolean,
) {
  const asking = grant.ask ? undefined : rulesFor(policy, host).find((rule) => rule.ask && mayMatch(rule));
  return { verdict: "allow", rule: asking ? { ...grant, ask: true, origin: asking.origin } : grant } as const;
}

/** For a request that the host could take for any other: the granting rule, with `ask` if any rule there has it. */
export const askIfAnyDoes = (policy: NetworkPolicy, grant: NetworkRule, host: CanonicalHost): NetworkRule =>
  allowBy(policy, grant, host, ({ protocol, port }) => protocol === grant.protocol && port === grant.port).rule;

/** The rule whose protocol all HTTP to this host must speak, on any port: the one that names the host most closely. */
export function protocolRuleFor(policy: NetworkPolicy, host: CanonicalHost) {
  const closeness = (rule: NetworkRule) => (rule.host.startsWith("*") ? rule.host.length : 1000);
  return rulesFor(policy, host)
    .filter((rule): rule is NetworkRule & { protocol: HttpProtocol } => isHttpProtocol(rule.protocol))
    .sort((one, other) => closeness(other) - closeness(one))[0];
}

type Endpoint = Omit<NetworkRequest, "method">;

const reaches = (rule: NetworkRule, { host, port, path }: Endpoint, protocol: HttpProtocol) =>
  rule.protocol === protocol &&
  rule.port === port &&
  coversHost(rule.host, host) &&
  (pathsOf(rule)?.some((glob) => matchesUrlPath(glob, path)) ?? true);

/** Whether a protocol's requests may go here at all. The rule that it gives allows nothing by that alone. */
export function decideEndpoint(policy: NetworkPolicy, endpoint: Endpoint, protocol: HttpProtocol): NetworkDecision {
  const { host, port, path } = endpoint;
  const denial = denialOf(policy, host);
  if (denial) return denial;
  if (endpoint.protocol !== "https")
    return { verdict: "deny", reason: `${protocol} on ${host} is allowed only over HTTPS` };
  const rule = policy.allow.find((each) => reaches(each, endpoint, protocol));
  if (rule) return { verdict: "allow", rule };
  const reason = `no ${protocol} rule allows ${host}:${port}${path}`;
  const near = policy.allow.find((each) => pathsOf(each) && reaches({ ...each, paths: ["/**"] }, endpoint, protocol));
  if (!near || !isLiteralPath(path)) return { verdict: "deny", reason };
  return { verdict: "deny", reason, suggestion: `add ${formatRule({ ...near, paths: [path] })} to ${policy.key}` };
}

export function decideMeaning(policy: NetworkPolicy, endpoint: Endpoint, meaning: Meaning): NetworkDecision {
  const { host, port, path } = endpoint;
  const { protocol } = meaning;
  if (!isHttpProtocol(protocol)) return { verdict: "deny", reason: `there is no protocol ${protocol}` };
  const reached = decideEndpoint(policy, endpoint, protocol);
  if (reached.verdict === "deny") return reached;
  const kind = RULE_KINDS[protocol];
  const grant = policy.allow.find((rule) => reaches(rule, endpoint, protocol) && kind.allows(rule, meaning));
  const mayMatch = (rule: NetworkRule) =>
    rule.port === port &&
    (rule.paths?.some((glob) => mayMatchUrlPath(glob, path)) ?? true) &&
    (rule.protocol === protocol ? (kind.mayReach ?? kind.allows)(rule, meaning) : rule.protocol === "https");
  if (grant && kind.isPreliminary?.(meaning)) {
    // Where only the task says that the host speaks this protocol, a "ping" may be a POST that a ceiling asks about.
    const { imposed = [] } = policy;
    const doubting = imposed.some((rule) => reaches(rule, endpoint, protocol)) ? [] : imposed;
    const plain = doubting.filter((rule) => rule.protocol === "https");
    return allowBy({ ...policy, allow: [], imposed: plain }, { ...grant, ask: undefined }, host, mayMatch);
  }
  if (grant) return allowBy(policy, grant, host, mayMatch);
  const wanted = ruleForMeaning({ host: host as string as HostPattern, port, paths: reached.rule.paths }, meaning);
  const reason = `no rule allows ${formatMeaning(meaning)} on ${host}`;
  return { verdict: "deny", reason, ...(wanted && { suggestion: `add ${formatRule(wanted)} to ${policy.key}` }) };
}

/** A valid rule that allows this and little else, if there is one. */
export function ruleForMeaning(place: Pick<NetworkRule, "host" | "port" | "paths">, meaning: Meaning) {
  const { protocol } = meaning;
  const limits = isHttpProtocol(protocol) ? RULE_KINDS[protocol].limitsFor(meaning) : undefined;
  // A wildcard from the request would make the rule wider than the request.
  if (!limits || KIND_KEYS.some((key) => limits[key]?.some((item) => item.includes("*")))) return undefined;
  const rule = { ...place, protocol: protocol as HttpProtocol, ...limits };
  return ruleProblem(rule) === undefined ? rule : undefined;
}

export function decideStream(policy: NetworkPolicy, request: StreamRequest): NetworkDecision {
  const { host, protocol, port, database } = request;
  const denial = denialOf(policy, host);
  if (denial) return denial;
  const fits = (rule: NetworkRule) =>
    rule.protocol === protocol && rule.port === port && (rule.database === undefined || rule.database === database);
  const grants = policy.allow.filter((rule) => coversHost(rule.host, host) && fits(rule));
  const grant = grants.find(({ access }) => access === "write") ?? grants[0];
  if (grant) return allowBy(policy, grant, host, fits);
  const place = `${protocol}://${host}:${port}${database === undefined ? "" : `/${database}`}`;
  const wanted = formatRule({ host: host as string as HostPattern, protocol, port, database });
  return { verdict: "deny", reason: `no rule allows ${place}`, suggestion: `add ${wanted} to ${policy.key}` };
}

export function decideRequest(policy: NetworkPolicy, request: NetworkRequest): NetworkDecision {
  const { host, protocol, port, method, path } = request;
  const denial = denialOf(policy, host);
  if (denial) return denial;
  const speaking = protocolRuleFor(policy, host);
  if (speaking) return { verdict: "deny", reason: `${speaking.origin} allows only ${speaking.protocol} on ${host}` };

  const forHost = policy.allow.filter(
    (rule) => coversHost(rule.host, host) && rule.protocol === protocol && rule.port === port,
  );
  const grant = forHost.find(
    (rule) =>
      (rule.methods?.includes(method) ?? true) && (rule.paths?.some((glob) => matchesUrlPath(glob, path)) ?? true),
  );
  // Most servers run a GET's handler for a HEAD.
  const mayMatch = (rule: NetworkRule) =>
    rule.protocol === protocol &&
    rule.port === port &&
    (rule.methods?.some((each) => each === method || (each === "GET" && method === "HEAD")) ?? true) &&
    (rule.paths?.some((glob) => mayMatchUrlPath(glob, path)) ?? true);
  if (grant) return allowBy(policy, grant, host, mayMatch);

  const target = { host: host as string as HostPattern, protocol, port };
  const suggest = (rule: Omit<NetworkRule, "origin">) => `add ${formatRule(rule)} to ${policy.key}`;
  if (forHost.length === 0) {
    const place = protocol === "https" && port === 443 ? host : `${protocol}://${host}:${port}`;
    return { verdict: "deny", reason: `no rule allows ${place}`, suggestion: suggest(target) };
  }
  const reason = `no rule allows ${method} ${path} on ${host}`;
  if (!isLiteralPath(path)) return { verdict: "deny", reason };
  return { verdict: "deny", reason, suggestion: suggest({ ...target, methods: [method], paths: [path] }) };
}
