import type { Meaning } from "../meaning.js";
import { matchWithGaps } from "../wildcard.js";

/** A key of a rule whose value is a list of names. */
export interface ListKey {
  readonly pattern: RegExp;
  /** Follows "must be", for an item that does not fit the pattern. */
  readonly expected: string;
  /** For the JSON schema. */
  readonly description: string;
}

/** What a rule says beside its host and port. */
export type Limits<Key extends string> = { readonly [Name in Key]?: readonly string[] | undefined } & {
  /** Absent: `read`. */
  readonly access?: "read" | "write" | undefined;
};

/** What a rule may say of one protocol on top of HTTPS. Host, port, `paths` and `ask` are handled for all of them. */
export interface RuleKind<Key extends string = string> {
  readonly keys: Readonly<Record<Key, ListKey>>;
  /** Whether a rule may have `access`. */
  readonly hasAccess?: boolean;
  /** Set if a rule may have `paths`. */
  readonly defaultPaths?: readonly string[];
  /** Whether its meanings have a name but no resource, which tells how to read one from words. */
  readonly hasOnlyNames?: boolean;
  /** Why these keys cannot stand together. It follows the rule's place in an error. */
  problem?(rule: Limits<Key>): string | undefined;
  allows(rule: Limits<Key>, meaning: Meaning): boolean;
  /** Whether a request might reach some of what the rule names, so that its `ask` holds it. Default: `allows`. */
  mayReach?(rule: Limits<Key>, meaning: Meaning): boolean;
  /** Whether `outer` surely allows all that `inner` does. */
  covers(outer: Limits<Key>, inner: Limits<Key>): boolean;
  /** The keys of a narrow rule that allows this, if any rule can. */
  limitsFor(meaning: Meaning): Limits<Key> | undefined;
  /** What the rule allows, in words and with its defaults spelled out. */
  describe(rule: Limits<Key>): string;
  /** Where a request's meaning is all in its URL: the meaning, or why it has none. */
  readUrl?(method: string, path: string, query: string): Meaning | string;
  /** What a client must send before its real request, such as a handshake. It never waits for a person. */
  isPreliminary?(meaning: Meaning): boolean;
  /** Allowed requests that differ only in their names, in words, such as `read 12 pods in shop`. */
  summarise?(meaning: Meaning, names: readonly string[]): string;
}

/** `*` stands for any text. Given a pattern for a name, it tells whether the first surely matches all that the second does. */
export const matchesName = (pattern: string, name: string): boolean =>
  matchWithGaps(
    pattern,
    name,
    (character) => character === "*",
    (wanted, found) => wanted === found,
  );

/** Whether each item of `narrow` is covered by one of `wide`. An absent list stands for everything. */
export const coversList = (
  wide: readonly string[] | undefined,
  narrow: readonly string[] | undefined,
  covers: (limit: string, item: string) => boolean = matchesName,
): boolean => wide === undefined || (narrow?.every((item) => wide.some((limit) => covers(limit, item))) ?? false);
