// A sandbox has none of the operator's git filters, so what one would have encrypted is committed there in the clear.

import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { createBareRepository, runGit } from "../../repo/git.js";
import { joinWithNul, MODE, pathText, type RawPath } from "../../repo/trees.js";
import { makeScratchFolder, type Store } from "./store.js";

/** A filter of any other name may encrypt. */
const HARMLESS =
  /^(unspecified|unset|set|lfs|ident)$|nbstrip|jupy|ipynb|nbdev|format|fmt|prettier|indent|tabs|space|keyword|rcs/i;

const namesAFilter = (text: Buffer) =>
  [...text.toString("latin1").matchAll(/\sfilter=(\S+)/g)].some(([, name = ""]) => !HARMLESS.test(name));

/** From each of these paths that the base would encrypt, as text, to its filter. */
export async function findEncrypted(store: Store, paths: ReadonlySet<RawPath>, signal: AbortSignal) {
  const { tracked: versions, local } = store.attributes;
  // Joined, so that a rule which any version has still counts.
  const tracked = new Map<RawPath, Buffer>();
  for (const [path, text] of versions) {
    const earlier = tracked.get(path);
    if (!earlier?.equals(text)) tracked.set(path, earlier ? Buffer.concat([earlier, Buffer.from("\n"), text]) : text);
  }
  const found = new Map<string, string>();
  if (![local, ...tracked.values()].some(namesAFilter)) return found;
  await using scratch = await makeScratchFolder(store);
  const gitDir = scratch.path;
  await createBareRepository(gitDir, "base");
  await mkdir(join(gitDir, "info"));
  await writeFile(join(gitDir, "info/attributes"), local);
  const entries: string[] = [];
  for (const [path, input] of tracked)
    entries.push(
      `${MODE.file} ${await runGit({ gitDir }, ["hash-object", "-w", "--stdin"], { input, signal })}\t${path}`,
    );
  await runGit({ gitDir }, ["update-index", "-z", "--index-info"], { input: joinWithNul(entries), signal });
  // Whoever checks the branch out may have either kind of file system.
  for (const ignoreCase of ["true", "false"]) {
    const git = { gitDir, config: { "core.ignoreCase": ignoreCase } };
    const args = ["check-attr", "--cached", "--stdin", "-z", "filter"];
    const fields = (await runGit(git, args, { input: joinWithNul(paths), signal })).split("\0");
    for (const [index, path] of [...paths].entries()) {
      const filter = fields[3 * index + 2] ?? "";
      if (!HARMLESS.test(filter)) found.set(pathText(path), filter);
    }
  }
  return found;
}
