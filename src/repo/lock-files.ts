import type { Guest } from "../sandbox/guest.js";
import { runOrFail } from "./guest-git.js";
import { filesAfter } from "./lineage.js";
import type { LoadOptions } from "./load.js";
import type { Quarantine } from "./quarantine.js";
import { shellScript } from "./scripts.js";
import { foldersAbove, isBlob, joinWithNul, pathText } from "./trees.js";

/** A checked commit has the same protected files as the base, except in a follow-up. A merge must be able to bring new ones. */
async function listLockable(quarantine: Quarantine, { commit, hasOrigin = true, signal }: LoadOptions) {
  const { baseListing, lineage, staging } = quarantine;
  if (lineage === undefined) return baseListing.changes;
  const incoming = new Set(hasOrigin ? lineage.incoming.map(({ path }) => path) : []);
  return filesAfter(baseListing, await staging.listChanges(commit, signal)).filter(({ path }) => !incoming.has(path));
}

export async function lockProtectedFiles(guest: Guest, quarantine: Quarantine, options: LoadOptions): Promise<void> {
  const { hiddenPaths, files } = quarantine;
  const { alsoLocked: others = [], signal } = options;
  const locked = (await listLockable(quarantine, options))
    .filter(
      ({ path, after }) =>
        isBlob(after) && !hiddenPaths.has(path) && (others.includes(path) || files.isLocked(pathText(path))),
    )
    .map(({ path }) => path);
  if (locked.length === 0) return;
  const folders = new Set([".", ...locked.flatMap(foldersAbove)]);
  const stdin = joinWithNul([...folders, ...locked]);
  await runOrFail(guest, "lock the protected files", shellScript("lock-files.sh", folders.size), {
    user: "root",
    stdin,
    signal,
  });
  // Until the index knows their new owner, `git reset --hard` tries to rewrite them.
  await runOrFail(guest, "lock the protected files", "git update-index -q --refresh", { user: "agent", signal });
}
