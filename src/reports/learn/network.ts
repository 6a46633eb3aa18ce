import type { StoredEvent } from "../../journal/stored-event.js";
import { type CanonicalHost, canonicalHost, coversHost, type HostPattern } from "../../policy/hosts.js";
import { defaultPortOf, PROTOCOL_NAMES } from "../../policy/network.js";
import { KIND_KEYS, type KindKey, type KindLimits } from "../../policy/rule-kinds/index.js";
import { matchesName } from "../../policy/rule-kinds/kind.js";
import { matchesUrlPath, mayMatchUrlPath } from "../../policy/url-paths.js";
import type { RecordedRule } from "../audit/recorded-grant.js";
import { attemptOf, meaningOf } from "../audit/subjects.js";
import { numberOf, textOf } from "../audit/values.js";
import { MAX_LEARNT_RULES, MAX_LIST_CHARACTERS, MAX_METHODS_IN_A_RULE, MAX_PATHS_IN_A_RULE } from "./limits.js";
import { MeaningLearner } from "./meanings.js";
import { quoted, quotedList, Remarks, yamlList } from "./yaml-text.js";

/** What a task's `paths` can hold, less what would act as a wildcard there or was redacted on the way. */
const isLiteralPath = (path: string) =>
  /^\/[!-"$->@-~]*$/.test(path) && !/\*|%2a|\[(secret|redacted)\]/i.test(path) && matchesUrlPath(path, path);

interface Entry extends KindLimits {
  readonly ask?: boolean | undefined;
  readonly host: string;
  readonly protocol: string;
  readonly port: number;
  readonly database?: unknown;
  readonly methods?: readonly string[] | undefined;
  readonly paths?: readonly string[] | undefined;
}

function formatEntry(entry: Entry): string {
  const { host, protocol, port, database, methods, paths, access, ask } = entry;
  const isUsualPort = PROTOCOL_NAMES.some((name) => name === protocol && defaultPortOf(name) === port);
  const fields = [
    `host: ${quoted(host)}`,
    protocol !== "https" && `protocol: ${quoted(protocol)}`,
    !isUsualPort && `port: ${port}`,
    typeof database === "string" && `database: ${quoted(database)}`,
    methods && `methods: ${quotedList(methods)}`,
    paths && `paths: ${quotedList(paths)}`,
    ...KIND_KEYS.map((key) => entry[key] && `${key}: ${quotedList(entry[key])}`),
    access === "write" && "access: write",
    ask && "ask: true",
  ];
  return `{ ${fields.filter(Boolean).join(", ")} }`;
}

/** Whether some request might match both. */
function mayOverlap(entry: Entry, rule: Entry): boolean {
  const [own, other] = [entry.host, rule.host] as [HostPattern, HostPattern];
  const share = (key: "methods" | "paths" | KindKey, matches = matchesName) =>
    entry[key]?.some((item) => item.includes("*") || (rule[key]?.some((each) => matches(each, item)) ?? true)) ?? true;
  return (
    (coversHost(own, other) || coversHost(other, own)) &&
    entry.port === rule.port &&
    (entry.database ?? rule.database) === (rule.database ?? entry.database) &&
    share("methods", (held, used) => held === used || (held === "GET" && used === "HEAD")) &&
    share("paths", mayMatchUrlPath) &&
    KIND_KEYS.every((key) => share(key))
  );
}

/** What went to one host through one of the run's rules. */
interface Use {
  readonly entry: Entry;
  /** Paths by method. Absent where the rule is kept as it was. */
  requests: Map<string, Set<string>> | undefined;
}

function entriesOf({ entry, requests }: Use): Entry[] {
  if (requests === undefined) return [entry];
  const byPaths = new Map<string, Entry>();
  for (const [method, used] of requests) {
    const paths = [...used].sort();
    const key = paths.join(" ");
    byPaths.set(key, { ...entry, methods: [...(byPaths.get(key)?.methods ?? []), method].sort(), paths });
  }
  return [...byPaths.values()];
}

/** Learns one of a task's three lists. It never gives more than the run's own rules did. */
export class NetworkLearner {
  readonly #presets = new Set<string>();
  readonly #uses = new Map<string, Use>();
  readonly #wholeRules = new Set<RecordedRule>();
  readonly #remarks = new Remarks();
  readonly #denials = new Remarks();
  #characters = 0;

  readonly #meanings: MeaningLearner;

  constructor(private readonly granted: readonly RecordedRule[]) {
    this.#meanings = new MeaningLearner(granted);
  }

  add(event: StoredEvent): void {
    if (event.verdict === "deny") {
      this.#addDenial(event);
    } else if (event.type === "net.http" || event.type === "net.pending" || event.type === "net.open") {
      const host = canonicalHost(textOf(event.host));
      const meaning = meaningOf(event);
      if (host && meaning && this.#meanings.add(event, host, meaning)) return;
      const matching = host && !meaning ? this.granted.filter((each) => allows(each, host, event)) : [];
      // As in the gateway, a rule that writes outranks one that reads, and one that asks outranks one that does not.
      const rule = matching.find(({ access }) => access === "write") ?? matching.find(({ ask }) => ask) ?? matching[0];
      if (rule?.preset !== undefined) this.#presets.add(rule.preset);
      else if (host && rule) this.#addUse(rule, host, event);
      else if (event.type !== "net.pending") this.#leaveOut(event, "none of the run's rules matches it as journalled");
    }
  }

  lines(key: string): string[] {
    const used = [...this.#wholeRules, ...[...this.#uses.values()].flatMap(entriesOf), ...this.#meanings.rules()];
    // Without these, a learnt rule could let through what a person had to approve.
    const asking = this.granted.filter((rule) => rule.ask && used.some((each) => !each.ask && mayOverlap(each, rule)));
    const entries = [...used, ...asking].map(formatEntry);
    const items = [...[...this.#presets].map((name) => `{ preset: ${quoted(name)} }`), ...new Set(entries)];
    const comments = [...this.#remarks.lines(), ...this.#denials.lines()];
    return items.length + comments.length === 0 && key !== "allow" ? [] : yamlList(key, items, comments);
  }

  #addDenial(event: StoredEvent): void {
    const [, rule] = /^add (.+) to network\.\w+$/.exec(textOf(event.suggestion)) ?? [];
    // An encoded star is a wildcard too, to whoever takes the comment sign away.
    this.#denials.add(
      rule && !/%2a/i.test(rule) ? `- ${rule}  # denied` : `Denied, ${attemptOf(event)}: ${textOf(event.reason)}`,
    );
  }

  #leaveOut(event: StoredEvent, why: string): void {
    this.#remarks.add(`Left out, as ${why}: ${attemptOf({ ...event, type: event.type.replace("pending", "http") })}`);
  }

  #addUse(rule: RecordedRule, host: CanonicalHost, event: StoredEvent): void {
    const [method, path] = [textOf(event.method), textOf(event.urlPath)];
    const isHttp = event.type !== "net.open";
    if (isHttp && !(isLiteralPath(path) && /^[A-Z]{3,16}$/.test(method))) {
      return void this.#leaveOut(event, "no rule can name it exactly");
    }
    if (/^(GET|HEAD)$/.test(method) && numberOf(event.bytesUp) > 0 && event.status !== 101) {
      return void this.#leaveOut(event, "it had a body, which only a rule with no methods or paths allows");
    }
    const database = /^[!-~]{1,63}$/.test(textOf(event.database)) ? event.database : rule.database;
    const key = `${this.granted.indexOf(rule)} ${host} ${database}`;
    if (!this.#uses.has(key) && this.#uses.size >= MAX_LEARNT_RULES) {
      this.#wholeRules.add(rule);
      return void this.#remarks.add(`The rule for ${rule.host} is kept as it was: it served too many hosts to list.`);
    }
    const use = this.#uses.get(key) ?? { entry: { ...rule, host, database }, requests: isHttp ? new Map() : undefined };
    this.#uses.set(key, use);
    const paths = use.requests?.get(method) ?? new Set<string>();
    if (use.requests === undefined || paths.has(path)) return;
    use.requests.set(method, paths.add(path));
    this.#characters += path.length;
    const isFull = paths.size > MAX_PATHS_IN_A_RULE || use.requests.size > MAX_METHODS_IN_A_RULE;
    if (isFull || this.#characters > MAX_LIST_CHARACTERS) {
      for (const kept of use.requests.values()) for (const each of kept) this.#characters -= each.length;
      use.requests = undefined;
      this.#remarks.add(
        `${host} keeps the methods and paths that the run had: it got too many different requests to list.`,
      );
    }
  }
}

/** The journal does not say whether a request used TLS, but one port serves only one protocol. */
function allows(rule: RecordedRule, host: CanonicalHost, event: StoredEvent): boolean {
  if (rule.port !== event.port || !coversHost(rule.host as HostPattern, host)) return false;
  if (event.type === "net.open")
    return rule.protocol === event.protocol && (rule.database ?? event.database) === event.database;
  return (
    rule.protocol.startsWith("http") &&
    (rule.methods?.includes(textOf(event.method)) ?? true) &&
    (rule.paths?.some((glob) => matchesUrlPath(glob, textOf(event.urlPath))) ?? true)
  );
}
