// `policy why` for a host whose rule has a protocol.
import { MayflyError } from "../base/errors.js";
import { placeOf } from "../policy/aws/endpoint.js";
import type { Meaning } from "../policy/meaning.js";
import { type NetworkPolicy, type NetworkRule, pathsOf } from "../policy/network.js";
import {
  decideEndpoint,
  decideMeaning,
  type NetworkDecision,
  type NetworkRequest,
} from "../policy/network-decisions.js";
import { type HttpProtocol, RULE_KINDS } from "../policy/rule-kinds/index.js";

interface Asked extends Omit<NetworkRequest, "path"> {
  /** Absent when only a host was named. */
  readonly path: string | undefined;
  readonly query: string;
  readonly words: string | undefined;
}

const HOW_TO_ASK =
  'Give --request in the words of `mayfly audit`, such as "list pods in shop", "tools/call read_issue" or "s3:GetObject logs a.txt in eu-west-1".';

/** Reads what `formatMeaning` writes. */
function readWords(protocol: HttpProtocol, words: string): Meaning {
  const [, action, first, second, scope] =
    /^(\S+)(?: +(?!in )(\S+))?(?: +(?!in )(\S+))?(?: +in +(\S+))?$/.exec(words.trim()) ?? [];
  if (action === undefined) {
    throw new MayflyError(
      "bad_arguments",
      `--request ${JSON.stringify(words.slice(0, 80))} cannot be read.`,
      HOW_TO_ASK,
    );
  }
  const [resource, name] = RULE_KINDS[protocol].hasOnlyNames && !second ? [undefined, first] : [first, second];
  return { protocol, action, resource, scope, name };
}

/** With nothing to tell what a request means, it says whether the protocol may be spoken there. */
export function decideByMeaning(
  policy: NetworkPolicy,
  rule: NetworkRule & { protocol: HttpProtocol },
  asked: Asked,
): NetworkDecision {
  const { protocol } = rule;
  const { method, path, query, words } = asked;
  const endpoint = { ...asked, path: path ?? pathsOf(rule)?.[0] ?? "/" };
  const meaning =
    words === undefined ? path && RULE_KINDS[protocol].readUrl?.(method, path, query) : readWords(protocol, words);
  if (typeof meaning === "string") return { verdict: "deny", reason: meaning };
  const reached = decideEndpoint(policy, endpoint, protocol);
  if (protocol === "aws" && reached.verdict === "allow") {
    const call = meaning ? { service: meaning.action.split(":", 1)[0]?.toLowerCase(), region: meaning.scope } : {};
    const place = placeOf(asked.host, call);
    if (typeof place === "string") return { verdict: "deny", reason: place };
  }
  return meaning ? decideMeaning(policy, endpoint, meaning) : reached;
}

/** "Allowed" would be taken for a verdict on this very request, where only its body or headers say what it means. */
export function checkUrlSuffices(protocol: HttpProtocol, path = "/", method?: string): void {
  const { readUrl, defaultPaths } = RULE_KINDS[protocol];
  if (readUrl || (method === undefined && (defaultPaths || path === "/"))) return;
  const message = `A method and a URL do not say what a request means in the protocol ${protocol}.`;
  throw new MayflyError("bad_arguments", message, HOW_TO_ASK);
}
