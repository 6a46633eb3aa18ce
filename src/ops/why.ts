import { isIP } from "node:net";
import { posix } from "node:path";
import { MayflyError } from "../base/errors.js";
import { compileFilePolicy, type FileExplanation, type FileRule } from "../policy/files.js";
import { type CanonicalHost, canonicalHost, coversHost } from "../policy/hosts.js";
import {
  defaultPortOf,
  describeRule,
  formatRule,
  isStream,
  type NetworkPolicy,
  type NetworkRule,
  PROTOCOL_NAMES,
  type Protocol,
} from "../policy/network.js";
import { decideRequest, decideStream, type NetworkDecision, protocolRuleFor } from "../policy/network-decisions.js";
import { kindOf } from "../policy/rule-kinds/index.js";
import { adviceOn } from "../reports/audit/advice.js";
import { repositoryPath } from "../reports/audit/values.js";
import { WORKSPACE } from "../sandbox/layout.js";
import type { Grant } from "../spec/grant/index.js";
import { checkUrlSuffices, decideByMeaning } from "./why-meaning.js";
import { explainQuery } from "./why-query.js";

const NETWORK_PHASES = ["setup", "agent", "gate"] as const;
export type NetworkPhase = (typeof NETWORK_PHASES)[number];

/** Whose network rules each phase has. */
const RULES_OF = {
  setup: "setup",
  agent: "agent",
  "gate-setup": "setup",
  gate: "gate",
  "base-gate-setup": "setup",
  "base-gate": "gate",
} as const;
export const ASKABLE_PHASES = Object.keys(RULES_OF) as (keyof typeof RULES_OF)[];

export interface CitedRule {
  readonly rule: string;
  /** Its file and line. */
  readonly origin: string;
}

/** One way to read the target, and what the policy says to it. */
export interface Answer {
  readonly kind: "network" | "read" | "write";
  readonly subject: string;
  readonly phase?: NetworkPhase;
  readonly verdict: "allow" | "deny";
  readonly reason: string;
  readonly suggestion?: string | undefined;
  /** The rules that decided it. */
  readonly rules: readonly CitedRule[];
  /** The phase's other rules for this host. */
  readonly related: readonly CitedRule[];
  /** The other phases that would allow it. */
  readonly allowedIn?: readonly NetworkPhase[];
}

interface Destination {
  readonly name: string;
  readonly protocol: NetworkRule["protocol"];
  readonly port: number;
  /** Absent when only a host was named. */
  readonly path: string | undefined;
  /** With its `?`, or empty. */
  readonly query: string;
}

export interface Question {
  readonly target: string;
  readonly phase?: keyof typeof RULES_OF | undefined;
  readonly method?: string | undefined;
  /** In the words of the host's protocol, such as `list pods in shop`. */
  readonly request?: string | undefined;
}

const TARGET = /^(?:([a-z][a-z0-9+.-]*):\/\/(?:[^/?#]*@)?)?(\[[^\]]*\]|[^/:?#]*)(?::(\d{1,5}))?(\/[^?#]*)?([?#].*)?$/is;
const REMEDY = "Write a host, a URL such as https://example.com/v1, or a path in the repository such as ./src/a.ts.";
const refuse = (message: string) => new MayflyError("bad_arguments", message, REMEDY);

function destinationOf(target: string): Destination | undefined {
  const [, scheme, name = "", port, path, rest = ""] = TARGET.exec(target) ?? [];
  const named = (scheme ?? "https").toLowerCase().replace("postgresql", "postgres");
  const protocol = PROTOCOL_NAMES.find((each) => each === named);
  if (protocol === undefined) return undefined;
  if (canonicalHost(name) === undefined && !isIP(name.replace(/^\[|\]$/g, ""))) return undefined;
  // `src/a.ts` is no URL in anyone's eyes.
  if (scheme === undefined && path !== undefined && port === undefined && !name.includes(".")) return undefined;
  const number = Number(port ?? defaultPortOf(protocol) ?? 0);
  if (number < 1 || number > 65535) throw refuse(`${name} needs a port from 1 to 65535.`);
  // As a client would send it. Dot segments stay, as the gateway judges them.
  const sent = (path ?? (scheme && "/"))?.replace(/[^!-~]+/g, encodeURI);
  return { name, protocol, port: number, path: sent, query: rest.replace(/#.*/s, "") };
}

function pathOf(target: string): string | undefined {
  if (target.includes("://") || /^[^/]*:\d+(\/|$)/.test(target)) return undefined;
  return repositoryPath(posix.resolve(WORKSPACE, target));
}

/** With no URL path or method in the question, a rule that limits them still counts. */
function decide(
  policy: NetworkPolicy,
  host: CanonicalHost,
  to: Destination,
  { method, request: words }: Question,
): NetworkDecision {
  const { protocol, port, path } = to;
  if (isStream(protocol)) return decideStream(policy, { host, protocol, port, database: path?.slice(1) || undefined });
  const scheme: Protocol = protocol === "http" ? "http" : "https";
  const request = { host, protocol: scheme, port, method: method ?? "GET", path: path ?? "/" };
  const speaking = protocolRuleFor(policy, host);
  if (speaking) return decideByMeaning(policy, speaking, { ...request, path, query: to.query, words });
  if (path !== undefined) return decideRequest(policy, request);
  const allow = policy.allow.map(
    (rule): NetworkRule => ({ ...rule, paths: undefined, ask: undefined, ...(!method && { methods: undefined }) }),
  );
  const decision = decideRequest({ ...policy, allow, imposed: [] }, request);
  const rule = decision.verdict === "allow" && policy.allow[allow.indexOf(decision.rule)];
  return rule ? { verdict: "allow", rule } : decision;
}

const cite = (rule: NetworkRule): CitedRule => ({ rule: formatRule(rule), origin: rule.origin });

function answerNetwork({ network, secrets }: Grant, to: Destination, phase: NetworkPhase, question: Question): Answer {
  const { method, request } = question;
  const { name, protocol, port, path } = to;
  const place = `${protocol}://${name}${port === defaultPortOf(protocol) ? "" : `:${port}`}`;
  const verb = isStream(protocol) ? undefined : (method ?? (path && "GET"));
  const asked = {
    kind: "network",
    subject: `${request ? `${request} on ` : verb ? `${verb} ` : ""}${place}${path ?? ""}`,
    phase,
  } as const;
  const host = canonicalHost(name);
  if (host === undefined) {
    return { ...asked, verdict: "deny", reason: "addresses are never allowed, only names", rules: [], related: [] };
  }

  const { policy } = network[phase];
  if (request !== undefined && !NETWORK_PHASES.some((each) => protocolRuleFor(network[each].policy, host))) {
    const message = `--request is for a host whose rule has a protocol, and ${host} has no such rule.`;
    throw new MayflyError("bad_arguments", message, "Ask about a URL instead, with --method.");
  }
  const spoken = protocolRuleFor(policy, host)?.protocol;
  if (spoken && !isStream(protocol) && request === undefined) checkUrlSuffices(spoken, path, method);
  const decision = decide(policy, host, to, question);
  const granting = decision.verdict === "allow" ? decision.rule : undefined;
  const context = {
    related: policy.allow
      .filter((rule) => formatRule(rule) !== (granting && formatRule(granting)) && coversHost(rule.host, host))
      .map(cite),
    allowedIn: NETWORK_PHASES.filter(
      (other) => other !== phase && decide(network[other].policy, host, to, question).verdict === "allow",
    ),
  };
  if (decision.verdict === "deny") {
    const denying = policy.deny.filter((rule) => coversHost(rule.host, host));
    const rules = denying.map((rule) => ({ rule: rule.host, origin: rule.origin }));
    return { ...asked, ...decision, rules, ...context };
  }
  const { rule } = decision;
  // Only the agent has secrets.
  const { refusal, remarks } = explainQuery(
    phase === "agent" ? secrets : [],
    host,
    isStream(protocol) ? "" : to.query,
    protocol === "https",
  );
  if (refusal) return { ...asked, verdict: "deny", reason: refusal, rules: [], ...context };
  const kind = kindOf(rule.protocol);
  const isPartial = kind
    ? !request && !(path && kind.readUrl)
    : path === undefined && (rule.paths || (rule.methods && !method));
  const said = describeRule(kind && !isPartial ? { ...rule, protocol: "https" } : rule);
  const reason = `${policy.key} allows ${isPartial ? "some requests to it" : "it"}${said ? `: ${said}` : ""}`;
  return {
    ...asked,
    verdict: "allow",
    reason: [reason, ...remarks].join("; "),
    rules: [cite(decision.rule)],
    ...context,
  };
}

function answerFile(kind: "read" | "write", subject: string, explained: FileExplanation): Answer {
  const { decision, rules } = explained;
  const cited = rules.map(({ glob, origin }: FileRule) => ({ rule: glob, origin }));
  const allowing = rules.length > 0 ? "the policy allows it" : `nothing limits files.${kind}`;
  const reason = decision.verdict === "deny" ? decision.reason : allowing;
  return {
    kind,
    subject,
    verdict: decision.verdict,
    reason,
    suggestion: adviceOn(explained),
    rules: cited,
    related: [],
  };
}

/** Asks the functions that the gateway and the commit check ask. What could be a host or a path is answered as both. */
export function explainTarget(grant: Grant, question: Question): Answer[] {
  const { target, phase, method, request } = question;
  if (method !== undefined && !/^[A-Z][A-Z_-]{0,31}$/i.test(method)) {
    throw new MayflyError("bad_arguments", `--method ${method} is not an HTTP method.`, "Write one such as POST.");
  }
  const destination = destinationOf(target);
  const path = method === undefined && request === undefined ? pathOf(target) : undefined;
  const files = compileFilePolicy(grant.files);
  const inPhase = RULES_OF[phase ?? "agent"];
  const answers = [
    ...(destination
      ? [answerNetwork(grant, destination, inPhase, { ...question, method: method?.toUpperCase() })]
      : []),
    ...(path
      ? [answerFile("read", path, files.explainRead(path)), answerFile("write", path, files.explainWrite(path))]
      : []),
  ];
  if (answers.length > 0) return answers;
  const shown = target.replace(/\/\/[^/]*@|[?#].*/gs, (found) => (found.startsWith("//") ? "//" : ""));
  throw refuse(`${JSON.stringify(shown)} is not a host or URL${method ? "" : ", nor a path in the repository"}.`);
}
