// Makes the base's repository: all of the source that a sandbox may see. No sandbox's object enters it, and no child can write it.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { together } from "../base/together.js";
import type { FileRules } from "../policy/files.js";
import { asLines, borrowing, createBareRepository, runGit } from "./git.js";
import { planHiding } from "./history.js";
import { PACK_OBJECTS, writeStandIns } from "./packs.js";
import { readVersions, type Source } from "./source.js";
import { isAttributesFile } from "./trees.js";

/** By default git holds a file of up to 512 MiB in memory twice over, and maps all of a pack that it has read. */
const STREAMING = { "core.bigFileThreshold": "16m", "core.packedGitWindowSize": "32m", "core.packedGitLimit": "128m" };
/** A longer search for deltas costs twice the time, and saves next to nothing over those that the source has. */
const WINDOW = "--window=2";

export async function filterSource(source: Source, gitDir: string, rules: FileRules, signal: AbortSignal, within = "") {
  const [hiding] = await together(planHiding(source, rules, signal, within), createBareRepository(gitDir, "base"));
  const { history, withholding } = hiding;
  if (history.shallow.length > 0) await writeFile(join(gitDir, "shallow"), asLines(history.shallow));
  // Git walks the history faster than it reads a list.
  const revs = withholding.withheld.size === 0 && !source.isPartial;
  const input = asLines(
    revs ? [...history.commits.keys(), ...history.refs.map(({ id }) => id)] : withholding.listGiven(),
  );
  if (source.isPartial) await (await import("./partial-clone.js")).fetchMissing(source, input, signal);
  // Borrowed for this one command, which also keeps the source's own config out of it.
  const git = { gitDir, env: borrowing(join(source.commonDir, "objects")), config: STREAMING };
  const prefix = join(gitDir, "objects/pack/pack");
  const [names, [attributes]] = await together(
    runGit(git, [...PACK_OBJECTS, WINDOW, ...(revs ? ["--revs"] : []), prefix], { input, signal }),
    together(readAttributes(source), writeStandIns(gitDir, withholding)),
  );
  return { ...hiding, attributes, basePacks: names.split("\n").map((name) => `${prefix}-${name}`) };
}

const readAttributes = async (source: Source) => ({
  tracked: await readVersions(source, isAttributesFile),
  local: await readFile(join(source.commonDir, "info/attributes")).catch(() => Buffer.alloc(0)),
});
