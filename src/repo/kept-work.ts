// Work that is saved but is not in the run's commit. Each item becomes one commit on the base.
import { asRefusal } from "./limits.js";
import { baseTreeOf } from "./new-commits.js";
import { ObjectReader } from "./objects.js";
import type { Quarantine } from "./quarantine-store.js";
import { CommitWriter } from "./rewrite.js";
import { blobsIn, type Dropped, editsOf, sortChanges } from "./sort-changes.js";
import type { SetupChanges, SideArea } from "./survey.js";
import { pathText } from "./trees.js";

const MAX_NAME_LENGTH = 255;
const MAX_DROPPED_OF_AN_ITEM = 5;

export interface KeptWork {
  readonly kind: SideArea["kind"];
  readonly name: string;
  /** Null where nothing of it could be saved. */
  readonly commit: string | null;
  readonly files: number;
  readonly dropped: Dropped[];
}

interface Keeping {
  readonly setup: SetupChanges | undefined;
  readonly maxFileBytes: number;
  /** That of the run's commit. */
  readonly workTree: string;
  fetchBlobs(ids: readonly string[]): Promise<void>;
  readonly signal: AbortSignal;
}

/** A nested repository tells its paths from its own root. */
const fromWorkspace = (area: SideArea): SideArea =>
  area.kind === "repository"
    ? { ...area, changes: area.changes.map((each) => ({ ...each, path: area.name + each.path })) }
    : area;

async function commitArea(quarantine: Quarantine, area: SideArea, keeping: Keeping, knownTrees: Set<string>) {
  const { taken, dropped } = sortChanges(quarantine, fromWorkspace(area), keeping.setup, keeping.maxFileBytes);
  if (taken.length === 0) return dropped.length > 0 ? { commit: null, files: 0, dropped } : undefined;
  await keeping.fetchBlobs(blobsIn(taken));
  await using reader = new ObjectReader({ gitDir: quarantine.gitDir }, keeping.signal);
  const writer = new CommitWriter(quarantine, reader);
  const tree = await writer.edit(baseTreeOf(quarantine), editsOf(taken));
  if (knownTrees.has(tree)) return undefined;
  knownTrees.add(tree);
  const commit = writer.commit(tree, quarantine.base, `Kept: ${area.kind}`);
  await writer.save(keeping.signal);
  return { commit, files: taken.length, dropped };
}

export async function keepSideAreas(
  quarantine: Quarantine,
  areas: readonly SideArea[],
  keeping: Keeping,
): Promise<KeptWork[]> {
  const kept: KeptWork[] = [];
  const knownTrees = new Set([keeping.workTree, baseTreeOf(quarantine)]);
  for (const area of areas.slice(0, 2 * quarantine.limits.keptItems)) {
    const saved = await commitArea(quarantine, area, keeping, knownTrees).catch((error: unknown) => ({
      commit: null,
      files: 0,
      dropped: [{ path: ".", reason: asRefusal(error).message }],
    }));
    // Ignored files are named anyway.
    if (saved === undefined || (area.kind === "ignored" && saved.commit === null)) continue;
    const name = pathText(area.name.slice(0, MAX_NAME_LENGTH));
    kept.push({ kind: area.kind, name, ...saved, dropped: saved.dropped.slice(0, MAX_DROPPED_OF_AN_ITEM) });
  }
  return kept;
}
