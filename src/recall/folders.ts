// Where the index lies. All of it can be deleted at any time.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { sha256 } from "../journal/format.js";
import { plainAddress } from "../policy/repositories.js";

/** Raise it when the same document comes to give other passages or terms, or a file's layout changes. */
const INDEX_VERSION = 2;

/** Short, and fit for a file's name. */
export const nameFor = (...parts: readonly unknown[]): string =>
  sha256(JSON.stringify([INDEX_VERSION, ...parts])).slice(0, 32);

export const repositoryKey = (address: string): string => nameFor(plainAddress(address));

const rootOf = (home: string) => join(home, "index", "recall");
export const indexFolder = (home: string, address: string): string => join(rootOf(home), repositoryKey(address));

/** Removes every copy of a text, for when runs are removed or struck. Vectors hold none, and cost money to make again. */
export function forgetTexts(home: string): void {
  const root = rootOf(home);
  for (const name of existsSync(root) ? readdirSync(root, { recursive: true, encoding: "utf8" }) : [])
    if (/\.sqlite(-journal)?$/.test(name)) rmSync(join(root, name), { force: true });
}
