// How a follow-up's commits may stand to its branch, and to a base branch that has moved on.
import type { Violation } from "../../repo/answers.js";
import { isInherited } from "../../repo/lineage.js";
import type { ObjectReader } from "../../repo/objects.js";
import { type Change, createTreeDiffer, pathText, type TreeDiff } from "../../repo/trees.js";
import type { NewCommit, Store } from "./store.js";

/** The one commit of the history that may be merged. */
export const mergeableOf = ({ lineage }: Store): string | undefined =>
  lineage && lineage.target !== lineage.fork ? lineage.target : undefined;

/** Where the base branch changed a path, any other version is the agent's change, even the one that it had before. */
export async function readMerge({ lineage, limits }: Store, reader: ObjectReader, tree: string, own: TreeDiff) {
  const incoming = new Set(lineage?.incoming.map(({ path }) => path));
  const target = await reader.readCommit(lineage?.target ?? "");
  const { changes: fromTarget } = await createTreeDiffer(reader, limits)(target.tree, tree);
  const resolved = fromTarget.filter(({ path }) => incoming.has(path));
  const isResolved = new Set(resolved.map(({ path }) => path));
  return {
    changes: [...own.changes.filter(({ path }) => !incoming.has(path)), ...resolved],
    merged: own.changes.filter(({ path }) => incoming.has(path) && !isResolved.has(path)),
  };
}

/** What no single commit shows: a line of descent that passes the branch by, or a merge that undoes another. */
export function findLineageFaults(
  store: Store,
  tip: string,
  commits: readonly NewCommit[],
  net: readonly Change[],
): Violation[] {
  const { lineage, start, files } = store;
  if (lineage === undefined) return [];
  const own = new Set([start, ...commits.map(({ id }) => id)]);
  const astray = commits.find(({ parents, firstParent, merged }) =>
    (merged ? [firstParent] : parents).some((parent) => !own.has(parent)),
  );
  if (astray || !own.has(tip))
    return [{ commit: astray?.id ?? tip, reason: `it does not descend from the branch's tip ${start.slice(0, 12)}` }];
  const isEarlier = isInherited(lineage);
  const judged = new Set(commits.flatMap(({ changes }) => changes.map(({ path }) => path)));
  return net
    .filter((change) => !judged.has(change.path) && !isEarlier(change))
    .filter(({ path }) => files.decideWrite(pathText(path)).verdict === "deny")
    .slice(0, store.limits.listedViolations)
    .map(({ path }) => ({
      path: pathText(path),
      commit: tip,
      reason: "a merge undoes the base branch's change to it",
    }));
}
