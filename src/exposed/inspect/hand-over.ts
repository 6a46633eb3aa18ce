// Packs for the supervisor to pass on.

import type { Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { Packed } from "../../repo/answers.js";
import { asLines, streamGit } from "../../repo/git.js";
import { ObjectReader } from "../../repo/objects.js";
import { PACK_OBJECTS } from "../../repo/packs.js";
import { blobsIn, isAttributesFile, listCommit, MODE, pathText, splitAtNul } from "../../repo/trees.js";
import { findLfsFiles } from "./lfs.js";
import { listChanges, listNewCommits, objectsOf } from "./new-commits.js";
import type { NewCommit, Store } from "./store.js";

async function writePack({ gitDir }: Store, ids: Iterable<string>, output: Writable, signal: AbortSignal) {
  await pipeline(streamGit({ gitDir }, [...PACK_OBJECTS, "--stdout"], { input: asLines(ids), signal }), output, {
    end: false,
  });
}

const pathsOf = (commits: readonly NewCommit[]) => commits.flatMap(({ changes }) => changes.map(({ path }) => path));

export async function packWork(
  store: Store,
  commit: string,
  wanted: readonly string[],
  output: Writable,
  signal: AbortSignal,
): Promise<Packed> {
  const { files, withheld } = store;
  const commits = await listNewCommits(store, commit, signal);
  const objects = objectsOf(commits);
  const kept: string[] = [];
  for (const id of wanted) {
    const item = await listNewCommits(store, id, signal);
    if (pathsOf(item).some((path) => files.decideRead(pathText(path)).verdict === "deny")) continue;
    for (const each of objectsOf(item)) if (!withheld.has(each)) objects.add(each);
    kept.push(id);
  }
  const lfs = [
    ...(
      await findLfsFiles(
        store,
        commits.flatMap(({ changes }) => changes),
      )
    ).values(),
  ];
  for (const { blob } of lfs) objects.add(blob);
  await writePack(store, objects, output, signal);
  const earlier = store.lineage ? (await listChanges(store, commit, signal)).map(({ path }) => path) : [];
  return {
    paths: [...new Set([...pathsOf(commits), ...earlier])],
    twins: [...objects].filter((id) => withheld.has(id)),
    kept,
    lfs,
  };
}

/** What git needs to compare a work tree with the commit, and the contents of the files that `wanted` lists. */
export async function packTrees(store: Store, commit: string, wanted: Buffer, output: Writable, signal: AbortSignal) {
  await using reader = new ObjectReader({ gitDir: store.gitDir }, signal);
  const { changes, folders } = await listCommit(reader, commit, store.limits);
  const paths = new Set(splitAtNul(wanted));
  const files = changes.filter(
    ({ path, after }) =>
      !store.hiddenPaths.has(path) && (after?.mode === MODE.symlink || isAttributesFile(path) || paths.has(path)),
  );
  await writePack(store, new Set([commit, ...folders.map(({ id }) => id), ...blobsIn(files)]), output, signal);
}
