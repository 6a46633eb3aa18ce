// The machine's config, with a user's laid under it.
import { dirname } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { formatKey, type KeyPath } from "../key-path.js";
import type { ConfigFile, Settled } from "./loaded.js";
import { narrow, Widening } from "./narrowing.js";

const valuesOf = (file: ConfigFile): Readonly<Record<string, unknown>> => file.value;
const isEmpty = (value: unknown) =>
  value instanceof Map ? value.size === 0 : typeof value !== "string" && Object.keys(value ?? {}).length === 0;

/** Each sends a credential to the hosts that it names, by way of `upstream`. */
const WITH_CREDENTIALS = ["secrets", "forges", "vault", "embeddings", "alerts", "serve"];

function goesBeyond(user: ConfigFile, path: KeyPath, machine: ConfigFile, [key, ...rest]: KeyPath): MayflyError {
  const place = machine.originOf(...[key, ...rest].filter((part) => typeof part === "string"));
  return new MayflyError(
    "bad_config",
    `${user.originOf(...path)}: ${formatKey(path)} goes beyond ${place}. This machine sets ${String(key)}, and your config can only narrow it.`,
    `Remove it, or have whoever keeps ${machine.path} change that file.`,
  );
}

function narrowKey(key: string, machine: ConfigFile, user: ConfigFile): unknown {
  try {
    const folders = { machine: dirname(machine.path), user: dirname(user.path) };
    const given = valuesOf(user)[key];
    return narrow(key, valuesOf(machine)[key] ?? (Array.isArray(given) ? [] : {}), given, folders);
  } catch (error) {
    throw error instanceof Widening ? goesBeyond(user, error.path, machine, error.path) : error;
  }
}

/** A key that the machine leaves out may not be used to get round one that it sets. */
function refuseDetours(machine: ConfigFile, user: ConfigFile): void {
  const [set, own] = [valuesOf(machine), valuesOf(user)];
  if ("repos" in set && !("trustedTasks" in set) && !isEmpty(own.trustedTasks))
    throw goesBeyond(user, ["trustedTasks"], machine, ["repos"]);
  const guarded = WITH_CREDENTIALS.find((key) => !isEmpty(set[key]));
  const route = ["connectTo", "caFile", "proxy"].find((key) => !isEmpty(Object(own.upstream)[key]));
  if (guarded && route && !("upstream" in set)) throw goesBeyond(user, ["upstream", route], machine, [guarded]);
}

/** A top-level key that the machine has, even with no value, is the machine's with all under it. Both ceilings apply. */
export function settle(machine: ConfigFile, user: ConfigFile | undefined): Settled {
  if (user === undefined) return { ...machine, fileOf: () => machine };
  refuseDetours(machine, user);
  const fileOf = (key: string) => (key in machine.value ? machine : user);
  const keys = [...new Set([machine, user].flatMap(({ value }) => Object.keys(value)))];
  const isInBoth = (key: string) =>
    key !== "$schema" && key !== "ceiling" && key in machine.value && valuesOf(user)[key] !== undefined;
  const value = keys.map((key) => [key, isInBoth(key) ? narrowKey(key, machine, user) : valuesOf(fileOf(key))[key]]);
  const sections = new Map([...user.sections].map(([key, own]) => [key, fileOf(key).sections.get(key) ?? own]));
  return { value: Object.fromEntries(value), sections, fileOf };
}
