// A sandbox has none of the operator's git filters, so what one would have encrypted is committed there in the clear.
import { mkdtemp, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { runGit } from "./git.js";
import { isAttributesFile } from "./names.js";
import { ObjectReader } from "./objects.js";
import type { Source } from "./source.js";
import { isBlob, joinWithNul, pathText, type RawPath } from "./trees.js";

/** A filter of any other name may encrypt. */
const HARMLESS =
  /^(unspecified|unset|set|lfs|ident)$|nbstrip|jupy|ipynb|nbdev|format|fmt|prettier|indent|tabs|space|keyword|rcs/i;

async function namesAFilter(source: Source, signal: AbortSignal): Promise<boolean> {
  const texts = [await readFile(join(source.commonDir, "info/attributes"), "latin1").catch(() => "")];
  const files = (await source.listBase()).changes.filter(({ path }) => isAttributesFile(path));
  if (files.length > 0) {
    await using reader = new ObjectReader(source.git, signal);
    for (const { after } of files)
      if (isBlob(after)) texts.push((await reader.read(after.id, "blob")).toString("latin1"));
  }
  return texts.some((text) => [...text.matchAll(/\sfilter=(\S+)/g)].some(([, name = ""]) => !HARMLESS.test(name)));
}

/** From each of these paths that the base would encrypt, as text, to its filter. */
export type FindEncrypted = (paths: ReadonlySet<RawPath>, signal: AbortSignal) => Promise<Map<string, string>>;

export async function prepareFindEncrypted(
  source: Source,
  scratch: string,
  signal: AbortSignal,
): Promise<FindEncrypted> {
  if (!(await namesAFilter(source, signal))) return async () => new Map();
  return async (paths, signal) => {
    const folder = await mkdtemp(join(scratch, "scratch-"));
    await using _folder = { [Symbol.asyncDispose]: () => rm(folder, { recursive: true, force: true }) };
    const env = { ...source.git.env, GIT_INDEX_FILE: join(folder, "index"), GIT_WORK_TREE: folder };
    const git = { ...source.git, env, config: { "core.splitIndex": "false", "core.sparseCheckout": "false" } };
    await runGit(git, ["read-tree", source.base], { signal });
    const input = joinWithNul(paths);
    const fields = (
      await runGit(git, ["-C", folder, "check-attr", "--cached", "--stdin", "-z", "filter"], { input, signal })
    ).split("\0");
    const filters = [...paths].map((path, index) => [pathText(path), fields[3 * index + 2] ?? ""] as const);
    return new Map(filters.filter(([, filter]) => !HARMLESS.test(filter)));
  };
}
