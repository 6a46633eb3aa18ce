import { messageOf } from "../../base/errors.js";
import type { Places } from "../../base/places.js";
import { forgetTexts } from "../../recall/folders.js";
import { forgetRemovedRuns } from "../../reports/listing/forget.js";
import { findUnusedFiles } from "./files.js";
import { findUnusedImages } from "./images.js";
import { findUnusedLayers } from "./layers.js";
import { emptyTrash, findOldRuns } from "./runs.js";
import { bytesOf, type Item, type Kept, type Sweep } from "./stale.js";

export type { Kept };

export interface Removal extends Item {
  readonly lastUsedAt: string;
  readonly bytes: number;
}

export interface Pruned {
  readonly removed: readonly Removal[];
  /** What came into use after the plan was made. */
  readonly kept: readonly Kept[];
  /** One sentence for each thing that could not be removed. */
  readonly warnings: readonly string[];
}

export interface PruningPlan {
  readonly removals: readonly Removal[];
  /** The runs that are old enough, and stay even so. */
  readonly kept: readonly Kept[];
  /** Removes nothing but `removals`, and each only if it still may be. */
  carryOut(): Promise<Pruned>;
}

/** Finds the runs and cache entries that were last used before the cut-off. Changes nothing. */
export async function planPruning({ home, cache }: Pick<Places, "home" | "cache">, sweep: Sweep): Promise<PruningPlan> {
  const runs = findOldRuns(home, sweep);
  const stale = [
    ...runs.stale,
    ...(await findUnusedImages(cache, runs.neededImages, sweep)),
    ...findUnusedFiles(cache, sweep),
    ...(await findUnusedLayers(cache, sweep)),
  ];
  const steps = stale.map(({ lastUsedMs, remove, ...item }) => {
    const removal = { ...item, lastUsedAt: new Date(lastUsedMs).toISOString(), bytes: bytesOf(item.path) };
    return { item, removal, remove };
  });

  async function carryOut(): Promise<Pruned> {
    const removed: Removal[] = [];
    const kept: Kept[] = [];
    const warnings: string[] = [];
    await emptyTrash(home).catch((error: unknown) => warnings.push(messageOf(error)));
    for (const { item, removal, remove } of steps) {
      sweep.signal.throwIfAborted();
      try {
        const why = await remove();
        if (why === undefined) removed.push(removal);
        else kept.push({ ...item, why });
      } catch (error) {
        warnings.push(`Could not remove ${item.path}: ${messageOf(error)}`);
      }
    }
    forgetRemovedRuns(
      home,
      removed.map(({ name }) => name),
      sweep.cutoffMs,
    );
    if (removed.length > 0) forgetTexts(home);
    return { removed, kept, warnings };
  }
  return { removals: steps.map(({ removal }) => removal), kept: runs.kept, carryOut };
}
