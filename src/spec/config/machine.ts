// The machine's config, with a user's laid under it.
import { dirname } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { formatKey } from "../key-path.js";
import type { ConfigFile, Settled } from "./loaded.js";
import { narrow, Widening } from "./narrowing.js";

const valuesOf = (file: ConfigFile): Readonly<Record<string, unknown>> => file.value;

function narrowKey(key: string, machine: ConfigFile, user: ConfigFile): unknown {
  try {
    const folders = { machine: dirname(machine.path), user: dirname(user.path) };
    return narrow(key, valuesOf(machine)[key], valuesOf(user)[key], folders);
  } catch (error) {
    if (!(error instanceof Widening)) throw error;
    const place = machine.originOf(...error.path.filter((part) => typeof part === "string"));
    throw new MayflyError(
      "bad_config",
      `${user.originOf(...error.path)}: ${formatKey(error.path)} goes beyond ${place}. This machine sets ${key}, and your config can only narrow it.`,
      `Remove it, or have whoever keeps ${machine.path} change that file.`,
    );
  }
}

/** A top-level key that the machine sets is the machine's, with all that lies under it. Both ceilings apply. */
export function settle(machine: ConfigFile, user: ConfigFile | undefined): Settled {
  if (user === undefined) return { ...machine, fileOf: () => machine };
  const isSet = (file: ConfigFile, key: string) => valuesOf(file)[key] !== undefined;
  const fileOf = (key: string) => (isSet(machine, key) ? machine : user);
  const keys = [...new Set([machine, user].flatMap(({ value }) => Object.keys(value)))];
  const isInBoth = (key: string) => key !== "$schema" && key !== "ceiling" && isSet(machine, key) && isSet(user, key);
  const value = keys.map((key) => [key, isInBoth(key) ? narrowKey(key, machine, user) : valuesOf(fileOf(key))[key]]);
  const sections = new Map([...user.sections].map(([key, own]) => [key, fileOf(key).sections.get(key) ?? own]));
  return { value: Object.fromEntries(value), sections, fileOf };
}
