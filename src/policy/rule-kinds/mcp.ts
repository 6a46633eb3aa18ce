import type { Meaning } from "../meaning.js";
import { foldUrl, matchesUrlPath } from "../url-paths.js";
import { coversList, matchesName, type RuleKind } from "./kind.js";

const KEYS = ["tools", "resources", "prompts"] as const;
export type McpKey = (typeof KEYS)[number];

/** The key that must list the name in a request. */
const KEY_OF_ACTION = new Map<string, McpKey>([
  ["tools/call", "tools"],
  ["prompts/get", "prompts"],
  ["resources/read", "resources"],
  ["resources/subscribe", "resources"],
  ["resources/unsubscribe", "resources"],
]);

/** The actions of what is no JSON-RPC request. No method has a space in its name. */
export const NO_METHOD = { GET: "open stream", DELETE: "end session", answer: "answer server" } as const;

/** These do nothing by themselves. Lists are filtered, and a task is the result of a call that was allowed. */
const PRELIMINARY = new Set([
  ...["initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen"],
  ...["tools/list", "prompts/list", "resources/list", "resources/templates/list"],
  ...["notifications/initialized", "notifications/cancelled", "notifications/progress"],
  ...["notifications/roots/list_changed", "tasks/get", "tasks/result", "tasks/cancel"],
  ...["tasks/update", "notifications/tasks/status", ...Object.values(NO_METHOD)],
]);

/** A completion names the prompt or resource whose arguments it completes. */
const keyOf = ({ action, resource }: Meaning) =>
  action === "completion/complete" ? KEYS.find((key) => key === resource) : KEY_OF_ACTION.get(action);

/** Parsers of URLs drop blanks and resolve dots. */
const couldClimb = (name: string) => /[^ -~\xa0-\uffff]/.test(name) || !matchesUrlPath("**", name);

const matches = (pattern: string, name: string) =>
  pattern === name || (matchesName(pattern, name) && (pattern === "*" || !couldClimb(name)));

/** Servers take many spellings of a URI for one. */
const mayBeResource = (pattern: string, uri: string) =>
  couldClimb(uri) || [uri, uri.replace(/[?#].*/s, "")].some((each) => matchesName(foldUrl(pattern), foldUrl(each)));

const listOf = (what: string, example: string) => ({
  pattern: /^[!-~]{1,512}$/,
  expected: `${what}, such as ${example}, in ASCII and with no space`,
  description: `Such as ${example}. Default: none.`,
});

export const mcp: RuleKind<McpKey> = {
  keys: {
    tools: listOf("a tool's name", 'read_issue or "list_*"'),
    resources: listOf("a resource's URI", '"file:///docs/*"'),
    prompts: listOf("a prompt's name", "review"),
  },
  // The host may have another API too, where a POST that reads as a ping here does something.
  defaultPaths: ["/", "/mcp", "/mcp/"],
  hasOnlyNames: true,
  // A server's own word that a tool only reads is no evidence, so there is no default set of tools.
  problem: (rule) => (KEYS.some((key) => rule[key]) ? undefined : 'needs tools, resources or prompts; ["*"] is all'),
  allows(rule, meaning) {
    const [key, name] = [keyOf(meaning), meaning.name];
    if (key === undefined) return PRELIMINARY.has(meaning.action);
    return name !== undefined && (rule[key] ?? []).some((pattern) => matches(pattern, name));
  },
  mayReach(rule, meaning) {
    const isSpeltOtherwise = (pattern: string) => mayBeResource(pattern, meaning.name ?? "");
    return mcp.allows(rule, meaning) || (keyOf(meaning) === "resources" && !!rule.resources?.some(isSpeltOtherwise));
  },
  covers: (outer, inner) => KEYS.every((key) => coversList(outer[key] ?? [], inner[key] ?? [], matches)),
  limitsFor(meaning) {
    const key = keyOf(meaning);
    return key && meaning.name !== undefined ? { [key]: [meaning.name] } : undefined;
  },
  describe: (rule) => KEYS.map((key) => (rule[key] ? `the ${key} ${rule[key].join(", ")}` : `no ${key}`)).join("; "),
  isPreliminary: ({ action }) => PRELIMINARY.has(action),
  summarise({ action }, names) {
    const some = (noun: string) => (names.length > 5 ? `${names.length} ${noun}s` : names.join(", "));
    if (action === "tools/call") return `called ${some("tool")}`;
    if (action === "resources/read") return `read ${some("resource")}`;
    if (action === "prompts/get") return `fetched the prompt${names.length > 1 ? "s" : ""} ${names.join(", ")}`;
    return PRELIMINARY.has(action) ? "connected and listed" : `${action} ${some("name")}`;
  },
};
