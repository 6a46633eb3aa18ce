import { mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as yieldToLoop } from "node:timers/promises";
import { sha256 } from "../journal/format.js";
import { writeWhole } from "../journal/plain-file.js";

/** A file that is missing or damaged counts as empty. */
function read<Value>(path: string): Map<string, Value> {
  try {
    const [checksum, body = ""] = readFileSync(path, "utf8").split("\n");
    return new Map(checksum === sha256(body) ? JSON.parse(body) : []);
  } catch {
    return new Map();
  }
}

/**
 * Maps the items, and keeps the values in a file, so that `derive` is called only for a key that is new.
 * An item for which it gives nothing is left out, and tried again the next time.
 */
export async function remembering<Item, Value extends object | null>(
  path: string,
  items: readonly Item[],
  keyOf: (item: Item) => string,
  derive: (item: Item) => Value | undefined,
): Promise<Value[]> {
  const known = read<Value>(path);
  const values = new Map<string, Value>();
  for (const item of items) {
    const key = keyOf(item);
    const value = known.has(key) ? known.get(key) : await yieldToLoop().then(() => derive(item));
    if (value !== undefined) values.set(key, value);
  }
  if (known.size !== values.size || [...values.keys()].some((key) => !known.has(key))) {
    const body = JSON.stringify([...values]);
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeWhole(path, `${sha256(body)}\n${body}`);
  }
  return [...values.values()];
}
