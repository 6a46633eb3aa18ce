import { meter, overCap, Refusal } from "./limits.js";
import { type Commit, isObjectId, ObjectReader } from "./objects.js";
import type { Quarantine } from "./quarantine-store.js";
import { blobsIn } from "./sort-changes.js";
import { createTreeDiffer, type TreeDiff } from "./trees.js";

/** A commit with its changes against its first parent. */
export interface NewCommit extends Commit, TreeDiff {
  readonly firstParent: string;
}

export function baseTreeOf({ history, base }: Quarantine): string {
  const tree = history.commits.get(base)?.tree;
  if (tree === undefined) throw new TypeError("The history lacks its base");
  return tree;
}

/**
 * The commits after the base, parents first. Every line of descent must end at the base, so these changes account for
 * each entry of each tree. A merge of older history could bring back any old file with no change to show for it.
 */
export async function readNewCommits(quarantine: Quarantine, reader: ObjectReader, tip: string): Promise<NewCommit[]> {
  const { base, history, limits } = quarantine;
  if (!isObjectId(tip)) throw new Refusal("it is not a commit");
  const notFromBase = () =>
    new Refusal(
      `it does not descend from the base ${base.slice(0, 12)} alone; earlier commits cannot be amended, rebased or merged`,
    );
  const countCommit = meter("commits", limits.commits);
  const diffTrees = createTreeDiffer(reader, limits);
  const trees = new Map([[base, baseTreeOf(quarantine)]]);
  const commits: NewCommit[] = [];
  const visit = async (id: string): Promise<void> => {
    if (trees.has(id)) return;
    if (history.commits.has(id)) throw notFromBase();
    countCommit();
    const commit = await reader.readCommit(id);
    const [firstParent] = commit.parents;
    if (firstParent === undefined) throw notFromBase();
    if (commit.parents.length > limits.parents) throw overCap("parents of one commit", limits.parents);
    for (const parent of commit.parents) await visit(parent);
    commits.push({ ...commit, firstParent, ...(await diffTrees(trees.get(firstParent), commit.tree)) });
    trees.set(id, commit.tree);
  };
  await visit(tip);
  return commits;
}

export async function listNewCommits(
  quarantine: Quarantine,
  tip: string,
  signal: AbortSignal,
): Promise<readonly NewCommit[]> {
  if (tip === quarantine.base) return [];
  if (tip === quarantine.lastRead?.tip) return quarantine.lastRead.commits;
  await using reader = new ObjectReader({ gitDir: quarantine.gitDir }, signal);
  return await readNewCommits(quarantine, reader, tip);
}

export const blobsOf = (diffs: readonly TreeDiff[]): Set<string> =>
  new Set(diffs.flatMap(({ changes }) => blobsIn(changes)));

/** All that these commits need beyond the base, and nothing else that the agent may have pushed. */
export const objectsOf = (commits: readonly NewCommit[]): Set<string> =>
  new Set([...commits.flatMap(({ id, folders }) => [id, ...folders.map((folder) => folder.id)]), ...blobsOf(commits)]);
