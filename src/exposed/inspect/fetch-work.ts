// Brings objects out of a sandbox. It goes by a script's output, not by `origin`, which the agent may have changed.

import { ByteReader } from "../../base/byte-reader.js";
import type { RunScript } from "../../repo/agent-work.js";
import { asLines, runGit } from "../../repo/git.js";
import { endsEarly } from "../../repo/limits.js";
import { idOf } from "../../repo/objects.js";
import { shellScript } from "../../repo/scripts.js";
import { type Change, joinWithNul } from "../../repo/trees.js";
import { admitPack, type Store } from "./store.js";
import { askWorkspace, lastSurveyRepository } from "./survey.js";
import type { PackAllowance } from "./vet-pack.js";

const MAX_TWINS_OF_HIDDEN_FILES = 20;

interface Wanted {
  /** Commits and blobs; and, after a `^`, commits that the quarantine has. */
  readonly objects: readonly string[];
  /** A commit's larger files stay behind. */
  readonly maxFileBytes: number;
  readonly allowance: PackAllowance;
}

export async function fetchObjects(runScript: RunScript, store: Store, wanted: Wanted, signal: AbortSignal) {
  const { base, start, lineage, shallow, limits } = store;
  const had = [...new Set([base, start, lineage?.target ?? base])].map((id) => `^${id}`);
  const stdin = Buffer.from(asLines([...shallow.map((id) => `--shallow ${id}`), ...wanted.objects, ...had]));
  const script = shellScript("pack-work.sh", lastSurveyRepository(), wanted.maxFileBytes + 1);
  const pack = await askWorkspace(runScript, script, stdin, limits.packBytes);
  await admitPack(store, new ByteReader(pack, endsEarly), wanted.allowance, signal);
}

/**
 * An agent may honestly write what a hidden file happens to hold. Git will not send that, believing that we have it, so
 * the file itself is asked for. Contents that hash to the id prove that the agent knows them.
 */
export async function fetchTwinsOfHiddenFiles(
  runScript: RunScript,
  store: Store,
  changes: readonly Change[],
  signal: AbortSignal,
) {
  const { withheld, gitDir, limits } = store;
  const twins = new Map(
    changes.flatMap(({ path, after }) => (after && withheld.has(after.id) ? [[after.id, path] as const] : [])),
  );
  for (const [id, path] of [...twins].slice(0, MAX_TWINS_OF_HIDDEN_FILES)) {
    const content = await askWorkspace(runScript, shellScript("print-file.sh"), joinWithNul([path]), limits.packBytes);
    if (idOf({ type: "blob", content }) === id)
      await runGit({ gitDir }, ["hash-object", "-w", "--stdin"], { input: content, signal });
  }
}
