import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { receiptPath } from "../../attest/receipt/files.js";
import { MayflyError } from "../../base/errors.js";
import { statJournal } from "../../journal/chunks.js";
import { UnfitFile } from "../../journal/plain-file.js";
import { readLastState } from "../../journal/reader.js";
import type { StateEvent } from "../../journal/result.js";
import { listRunFolders, lockRun } from "../../journal/run-folders.js";
import type { RunFolder } from "../../journal/store.js";
import { findHold } from "./holds.js";
import { entriesOf, IN_USE, type Item, type Kept, type Stale, type Sweep, statOf } from "./stale.js";

const trashPath = (home: string) => join(home, "trash");

interface Examined {
  readonly lastUsedMs: number;
  readonly last?: StateEvent;
  /** Looked for only in an old run. */
  readonly hold?: string | undefined;
}

export function examine(home: string, run: RunFolder, cutoffMs: number): Examined {
  const writtenMs = (statJournal(run.dir) ?? statOf(run.dir))?.mtimeMs ?? 0;
  try {
    const last = readLastState(run);
    const lastUsedMs = Date.parse(last.facts.endedAt ?? "") || writtenMs;
    return { last, lastUsedMs, hold: lastUsedMs < cutoffMs ? findHold(home, run, last) : undefined };
  } catch (error) {
    if (!(error instanceof MayflyError || error instanceof UnfitFile)) throw error;
    // A newer Mayfly may have written it, and it may be live.
    return { lastUsedMs: writtenMs, hold: "has a journal that cannot be read" };
  }
}

/** Nobody writes again to a run that is final and signed, and a lock costs a process. */
export const isSettled = ({ dir }: RunFolder, { state }: StateEvent): boolean =>
  (state === "completed" || state === "failed") && existsSync(receiptPath(dir));

async function removeRun(home: string, run: RunFolder, last: StateEvent, { cutoffMs, signal }: Sweep) {
  const trashed = join(trashPath(home), randomUUID());
  try {
    // A resume holds this lock until its journal says that the run is live.
    await using _lock = isSettled(run, last) ? undefined : await lockRun(run, signal);
    const { lastUsedMs, hold } = examine(home, run, cutoffMs);
    if (existsSync(run.dir) && (hold || lastUsedMs >= cutoffMs)) return hold ?? IN_USE;
    // All at once, so that nobody finds half a run.
    mkdirSync(trashPath(home), { recursive: true, mode: 0o700 });
    renameSync(run.dir, trashed);
  } catch (error) {
    // Unless another gc was first.
    if (existsSync(run.dir)) throw error;
  }
  await rm(trashed, { recursive: true, force: true });
  // How much of the run had been copied here from a fleet's store.
  await rm(join(home, "fleet", "mirrors", `${run.id}.json`), { force: true });
  return undefined;
}

/** A run that restored a set-up names the only journal that says what the set-up did. */
const setupMakersOf = (last: StateEvent | undefined) =>
  (last?.facts.unobserved ?? []).flatMap(
    (sentence) => /^Set-up was restored .* run (\w+)\.$/.exec(sentence)?.[1] ?? [],
  );

/** Oldest first. `neededImages` are the digests that a run which stays may yet go on with. */
export function findOldRuns(home: string, sweep: Sweep) {
  const stale: Stale[] = [];
  const kept: Kept[] = [];
  const neededImages = new Set<string>();
  for (const kind of ["run", "exec"] as const) {
    const runs = listRunFolders(home, [`${kind}s`])
      .reverse()
      .map((run) => ({ run, ...examine(home, run, sweep.cutoffMs) }));
    const staying = runs.filter(({ lastUsedMs, hold }) => hold || lastUsedMs >= sweep.cutoffMs);
    const makers = new Set(staying.flatMap(({ last }) => setupMakersOf(last)));
    for (const { run, last, lastUsedMs, hold: ownHold } of runs) {
      const item: Item = { kind, name: run.id, path: run.dir };
      const hold =
        ownHold ?? (makers.has(run.id) ? "has the record of a cached set-up that a newer run used" : undefined);
      const isOld = lastUsedMs < sweep.cutoffMs;
      if (isOld && hold) kept.push({ ...item, why: hold });
      if (last === undefined) continue;
      if (isOld && !hold) stale.push({ ...item, lastUsedMs, remove: () => removeRun(home, run, last, sweep) });
      else if (kind === "run" && last.facts.image && last.state !== "completed" && last.state !== "failed")
        neededImages.add(last.facts.image.digest);
    }
  }
  return { stale, kept, neededImages };
}

/** Finishes the removals of a gc that was killed. */
export async function emptyTrash(home: string): Promise<void> {
  for (const { name } of entriesOf(trashPath(home)))
    await rm(join(trashPath(home), name), { recursive: true, force: true });
}
