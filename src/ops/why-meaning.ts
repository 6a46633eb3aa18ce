// `policy why` for a host whose rule has a protocol.
import { MayflyError } from "../base/errors.js";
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

/** Reads what `formatMeaning` writes. */
function readWords(protocol: HttpProtocol, words: string): Meaning {
  const [, action, first, second, scope] =
    /^(\S+)(?: +(?!in )(\S+))?(?: +(?!in )(\S+))?(?: +in +(\S+))?$/.exec(words.trim()) ?? [];
  if (action === undefined) {
    const remedy =
      'Write it as `mayfly audit` shows a request, such as "list pods in shop" or "tools/call read_issue".';
    throw new MayflyError("bad_arguments", `--request ${JSON.stringify(words.slice(0, 80))} cannot be read.`, remedy);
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
  if (!meaning) return decideEndpoint(policy, endpoint, protocol);
  return typeof meaning === "string" ? { verdict: "deny", reason: meaning } : decideMeaning(policy, endpoint, meaning);
}
