// What a follow-up's branch had before the run began. Its receipt covers that too, whoever made it.
import { ObjectReader, sizeBlobs } from "../../repo/objects.js";
import type { LentScan } from "../../repo/scanning.js";
import { blobsIn, createTreeDiffer, listCommit, MODE, pathText } from "../../repo/trees.js";
import { nameProblem } from "./names.js";
import { scanCommits } from "./scan.js";
import type { Store } from "./store.js";
import { findEscapingLinks } from "./symlinks.js";

/** The paths at which an agent could not have made the branch's change, taken as one commit. They are not yet masked. */
export async function checkInherited(store: Store, scan: LentScan, signal: AbortSignal): Promise<string[]> {
  const { gitDir, start, lineage, files, limits } = store;
  const fork = lineage?.fork ?? start;
  await using reader = new ObjectReader({ gitDir }, signal);
  const atFork = fork === store.base ? store.baseListing : await listCommit(reader, fork, limits);
  const diff = await createTreeDiffer(reader, limits)(atFork.folders[0]?.id, store.startTree);
  const commits = [{ ...(await reader.readCommit(start)), ...diff, firstParent: fork }];
  const fromFork = { ...store, start: fork, startListing: atFork, givenListing: atFork };
  const sizes = await sizeBlobs({ gitDir }, new Set(blobsIn(diff.changes)), signal);
  const paths = diff.changes
    .filter(
      ({ path, after }) =>
        after &&
        (nameProblem(path, limits) ||
          after.mode === MODE.gitlink ||
          (after.mode === MODE.symlink && files.isParentOfProtected(pathText(path)))),
    )
    .map(({ path }) => pathText(path));
  for await (const { path } of findEscapingLinks(fromFork, reader, commits, sizes)) paths.push(pathText(path));
  const findings = await scanCommits(fromFork, { commits, sizes, lfs: new Map() }, scan, signal);
  return [...new Set([...paths, ...findings.flatMap(({ path }) => path ?? [])])].slice(0, limits.listedViolations);
}
