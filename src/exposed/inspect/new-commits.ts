import { meter, overCap, Refusal } from "../../repo/limits.js";
import { isObjectId, ObjectReader } from "../../repo/objects.js";
import { blobsIn, type Change, createTreeDiffer, type TreeDiff } from "../../repo/trees.js";
import { mergeableOf, readMerge } from "./merges.js";
import type { NewCommit, Store } from "./store.js";

/**
 * The commits after the base, parents first. Every line of descent must end at the base, so these changes account for
 * each entry of each tree. A merge of older history could bring back any old file with no change to show for it.
 * A follow-up's may also end at its start, and may merge the base branch.
 */
export async function readNewCommits(store: Store, reader: ObjectReader, tip: string): Promise<NewCommit[]> {
  const { base, start, history, limits } = store;
  if (!isObjectId(tip)) throw new Refusal("it is not a commit");
  const notFromBase = () =>
    new Refusal(
      `it does not descend from ${start === base ? "the base" : "the branch's tip"} ${start.slice(0, 12)} alone; earlier commits cannot be amended, rebased or merged`,
    );
  const countCommit = meter("commits", limits.commits);
  const diffTrees = createTreeDiffer(reader, limits);
  const trees = new Map([[base, store.baseTree]]).set(start, store.startTree);
  const commits: NewCommit[] = [];
  const visit = async (id: string): Promise<void> => {
    if (trees.has(id)) return;
    if (history.has(id)) throw notFromBase();
    countCommit();
    const commit = await reader.readCommit(id);
    const isMerge = commit.parents.length === 2 && commit.parents.includes(mergeableOf(store) ?? "");
    const parents = commit.parents.filter((parent) => !isMerge || parent !== mergeableOf(store));
    const [firstParent] = parents;
    if (firstParent === undefined) throw notFromBase();
    if (parents.length > limits.parents) throw overCap("parents of one commit", limits.parents);
    for (const parent of parents) await visit(parent);
    const diff = await diffTrees(trees.get(firstParent), commit.tree);
    commits.push({
      ...commit,
      firstParent,
      ...diff,
      ...(isMerge && (await readMerge(store, reader, commit.tree, diff))),
    });
    trees.set(id, commit.tree);
  };
  await visit(tip);
  return commits;
}

export async function listNewCommits(store: Store, tip: string, signal: AbortSignal): Promise<readonly NewCommit[]> {
  if (tip === store.base || tip === store.start) return [];
  if (tip === store.lastRead?.tip) return store.lastRead.commits;
  await using reader = new ObjectReader({ gitDir: store.gitDir }, signal);
  return await readNewCommits(store, reader, tip);
}

export const blobsOf = (diffs: readonly TreeDiff[]): Set<string> =>
  new Set(diffs.flatMap(({ changes }) => blobsIn(changes)));

/** All that these commits need beyond the base, and nothing else that the agent may have pushed. */
export const objectsOf = (commits: readonly NewCommit[]): Set<string> =>
  new Set([...commits.flatMap(({ id, folders }) => [id, ...folders.map((folder) => folder.id)]), ...blobsOf(commits)]);

/** The net diff against the base. */
export async function listChanges(store: Store, commit: string, signal: AbortSignal): Promise<readonly Change[]> {
  if (commit === store.lastRead?.tip) return store.lastRead.net;
  await using reader = new ObjectReader({ gitDir: store.gitDir }, signal);
  const { tree } = await reader.readCommit(commit);
  return (await createTreeDiffer(reader, store.limits)(store.baseTree, tree)).changes;
}
