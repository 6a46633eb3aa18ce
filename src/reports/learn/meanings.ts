// Learns rules with a protocol, from what their requests meant.
import type { StoredEvent } from "../../journal/stored-event.js";
import { type CanonicalHost, coversHost, type HostPattern } from "../../policy/hosts.js";
import type { Meaning } from "../../policy/meaning.js";
import { coversRule, type NetworkRule } from "../../policy/network.js";
import { decideMeaning, ruleForMeaning } from "../../policy/network-decisions.js";
import { KIND_KEYS, kindOf } from "../../policy/rule-kinds/index.js";
import type { RecordedRule } from "../audit/recorded-grant.js";
import { numberOf, textOf } from "../audit/values.js";
import { MAX_LEARNT_MEANINGS } from "./limits.js";

type Learnt = Omit<NetworkRule, "origin">;

/** Joins rules that differ in one list only, which allows nothing that none of them did. */
function merge(rules: readonly Learnt[]): Learnt[] {
  return [...KIND_KEYS].reverse().reduce(
    (before: Learnt[], key) => {
      const merged = new Map<string, Learnt>();
      for (const rule of before) {
        const others = JSON.stringify({ ...rule, [key]: rule[key] && [] });
        const items = rule[key] && [...new Set([...(merged.get(others)?.[key] ?? []), ...rule[key]])].sort();
        merged.set(others, { ...rule, [key]: items });
      }
      return [...merged.values()];
    },
    [...rules],
  );
}

export class MeaningLearner {
  readonly #granted: readonly NetworkRule[];
  readonly #narrow = new Map<string, Learnt>();
  /** Rules that are kept as they were, as no narrow rule can say what they were used for. */
  readonly #whole = new Map<string, Learnt>();
  /** By host. A client that only connected still needs some rule. */
  readonly #connected = new Map<string, Learnt>();

  constructor(granted: readonly RecordedRule[]) {
    this.#granted = granted as unknown as readonly NetworkRule[];
  }

  /** Says whether one of the run's rules allows it. */
  add(event: StoredEvent, host: CanonicalHost, meaning: Meaning): boolean {
    const endpoint = { host, protocol: "https", port: numberOf(event.port), path: textOf(event.urlPath) } as const;
    const decision = decideMeaning({ allow: this.#granted, deny: [], key: "" }, endpoint, meaning);
    if (decision.verdict === "deny") return false;
    const { origin, ...rule } = decision.rule;
    if (kindOf(meaning.protocol)?.isPreliminary?.(meaning)) {
      const granted = this.#granted.find((each) => each.origin === origin) ?? rule;
      this.#connected.set(rule.host, granted);
      return true;
    }
    const exact = ruleForMeaning({ host: host as string as HostPattern, port: rule.port, paths: rule.paths }, meaning);
    const narrow = exact && { ...exact, ask: rule.ask };
    const fits = narrow && coversRule(decision.rule, { ...narrow, origin }) && this.#narrow.size < MAX_LEARNT_MEANINGS;
    if (narrow && this.#narrow.has(JSON.stringify(narrow))) return true;
    (fits ? this.#narrow : this.#whole).set(JSON.stringify(fits ? narrow : rule), fits ? narrow : rule);
    return true;
  }

  rules(): Learnt[] {
    const used = [...this.#whole.values(), ...merge([...this.#narrow.values()])];
    const unused = [...this.#connected.values()].filter(
      ({ host }) => !used.some((rule) => coversHost(host, rule.host)),
    );
    return [...used, ...unused];
  }
}
