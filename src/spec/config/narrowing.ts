// What a user's config may say of a key that the machine's config sets.
import { sep } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { coversHost, type HostPattern } from "../../policy/hosts.js";
import { coversRepository } from "../../policy/repositories.js";
import type { KeyPath } from "../key-path.js";
import { DEFAULT_IMAGES } from "./image.js";
import { resolvePath, resolveRepositories } from "./paths.js";

/** Each file's relative paths start from its own folder. */
export interface Folders {
  readonly machine: string;
  readonly user: string;
}

export class Widening extends Error {
  constructor(readonly path: KeyPath) {
    super("A value is wider than the machine's.");
  }
}

/** Gives the value that applies, or throws a `Widening`. Both have passed the schema, and `user` is never absent. */
type Rule = (machine: unknown, user: unknown, path: KeyPath, folders: Folders) => unknown;

const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

/** A key with no rule may only be repeated. One that the user leaves out keeps the machine's value. */
const keys =
  (rules: Readonly<Record<string, Rule>>): Rule =>
  (machine, user, path, folders) => {
    if (!isMap(machine) || !isMap(user)) {
      if (isDeepStrictEqual(machine, user)) return machine;
      throw new Widening(path);
    }
    const given = Object.entries(user).filter(([, value]) => value !== undefined);
    const narrowed = given.map(([key, value]) => {
      const rule = (Object.hasOwn(rules, key) && rules[key]) || keys({});
      return [key, rule(machine[key], value, [...path, key], folders)];
    });
    return { ...machine, ...Object.fromEntries(narrowed) };
  };

/** The user's list applies. `ifUnset` is what the machine allows by having none. */
const within =
  <Item>(
    covers: (outer: Item, inner: Item) => boolean,
    ifUnset: "nothing" | "anything" = "nothing",
    absolute = (items: readonly Item[], _folder: string) => items,
  ): Rule =>
  (machine, user, path, folders) => {
    const [outer, inner] = [
      absolute((machine ?? []) as Item[], folders.machine),
      absolute(user as Item[], folders.user),
    ];
    const stray = inner.findIndex((item) => !outer.some((each) => covers(each, item)));
    if (stray < 0 || (machine === undefined && ifUnset === "anything")) return inner;
    throw new Widening([...path, stray]);
  };

const atMost =
  (ifUnset: number): Rule =>
  (machine, user, path) => {
    if ((user as number) <= ((machine as number | undefined) ?? ifUnset)) return user;
    throw new Widening(path);
  };

const usersChoice: Rule = (_, user) => user;
const hosts = within<HostPattern>(coversHost);
const repositories = within(coversRepository, "nothing", resolveRepositories);
// To give `repos` to a secret that has none would not narrow it, as their tasks then need no trust.
const secret = keys({ hosts, repos: repositories });

const RULES = keys({
  repos: repositories,
  safeCi: repositories,
  trustedTasks: within<string>(
    (outer, inner) => `${inner}${sep}`.startsWith(outer.endsWith(sep) ? outer : outer + sep),
    "nothing",
    (places, folder) => places.map((place) => resolvePath(place, folder)),
  ),
  jail: (machine, user, path, folders) => user || keys({})(machine, user, path, folders),
  // Only those that the user lists are offered.
  secrets: (machine, user, path, folders) =>
    Object.fromEntries(
      Object.entries(user as object).map(([name, given]) => [
        name,
        secret(new Map(Object.entries(machine as object)).get(name), given, [...path, name], folders),
      ]),
    ),
  scan: keys({ waive: within(isDeepStrictEqual) }),
  images: keys({ allow: within(isDeepStrictEqual, "anything"), maxAge: atMost(DEFAULT_IMAGES.maxAgeMs) }),
  models: keys({
    // Each one more is one more that is metered.
    hosts: (machine, user) => [...new Set([machine ?? [], user].flat())],
    harmless: within(isDeepStrictEqual),
  }),
  upstream: keys({ allowPrivate: hosts }),
  fleet: keys({
    // Another queue's workers may have other secrets and a looser ceiling.
    queue: (machine, user, path, folders) => keys({})(machine ?? user, user, path, folders),
    listSince: usersChoice,
  }),
});

export const narrow = (key: string, machine: unknown, user: unknown, folders: Folders): unknown =>
  (RULES({ [key]: machine }, { [key]: user }, [], folders) as Record<string, unknown>)[key];
