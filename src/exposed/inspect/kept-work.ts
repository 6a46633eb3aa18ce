// Work that is saved but is not in the run's commit. Each item becomes one commit on the base.

import type { KeptWork } from "../../repo/answers.js";
import { asRefusal } from "../../repo/limits.js";
import { ObjectReader } from "../../repo/objects.js";
import { blobsIn, pathText } from "../../repo/trees.js";
import { CommitWriter } from "./rewrite.js";
import { editsOf, sortChanges } from "./sort-changes.js";
import type { Store } from "./store.js";
import type { SetupChanges, SideArea } from "./survey.js";

const MAX_NAME_LENGTH = 255;
const MAX_DROPPED_OF_AN_ITEM = 5;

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

async function commitArea(store: Store, area: SideArea, keeping: Keeping, knownTrees: Set<string>) {
  const { taken, dropped } = sortChanges(store, fromWorkspace(area), keeping.setup, keeping.maxFileBytes);
  if (taken.length === 0) return dropped.length > 0 ? { commit: null, files: 0, dropped } : undefined;
  await keeping.fetchBlobs(blobsIn(taken));
  await using reader = new ObjectReader({ gitDir: store.gitDir }, keeping.signal);
  const writer = new CommitWriter(store, reader);
  const tree = await writer.edit(store.startTree, editsOf(taken));
  if (knownTrees.has(tree)) return undefined;
  knownTrees.add(tree);
  const commit = writer.commit(tree, store.start, `Kept: ${area.kind}`);
  await writer.save(keeping.signal);
  return { commit, files: taken.length, dropped };
}

export async function keepSideAreas(store: Store, areas: readonly SideArea[], keeping: Keeping): Promise<KeptWork[]> {
  const kept: KeptWork[] = [];
  const knownTrees = new Set([keeping.workTree, store.startTree]);
  for (const area of areas.slice(0, 2 * store.limits.keptItems)) {
    const saved = await commitArea(store, area, keeping, knownTrees).catch((error: unknown) => ({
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
