// How a follow-up's commits may stand to its branch, and to a base branch that has moved on.
import type { Violation } from "../../repo/answers.js";
import { isInherited } from "../../repo/lineage.js";
import type { ObjectReader } from "../../repo/objects.js";
import { type Change, createTreeDiffer, pathText, type TreeDiff } from "../../repo/trees.js";
import type { NewCommit, Store } from "./store.js";

/** The one commit of the history that may be merged. */
export const mergeableOf = ({ lineage }: Store): string | undefined =>
  lineage && lineage.target !== lineage.fork ? lineage.target : undefined;

/**
 * Where the base branch changed a path, any other version is the agent's change, even the one that it had before. Where
 * both branches did, so is the base branch's version, as that drops the other's change.
 */
export async function readMerge({ lineage, limits }: Store, reader: ObjectReader, tree: string, own: TreeDiff) {
  const incoming = new Set(lineage?.incoming.map(({ path }) => path));
  const target = await reader.readCommit(lineage?.target ?? "");
  const { changes: fromTarget } = await createTreeDiffer(reader, limits)(target.tree, tree);
  const resolved = fromTarget.filter(({ path }) => incoming.has(path));
  const isResolved = new Set(resolved.map(({ path }) => path));
  const inherited = new Set(lineage?.inherited.map(({ path }) => path));
  const isMerged = ({ path }: Change) => incoming.has(path) && !inherited.has(path);
  const others = own.changes.filter(({ path }) => !isResolved.has(path));
  return { changes: [...others.filter((change) => !isMerged(change)), ...resolved], merged: others.filter(isMerged) };
}

/** What no single commit shows: a line of descent that passes the branch by, or a merge that undoes another. */
export function findLineageFaults(
  store: Store,
  { base, tip }: { readonly base: string; readonly tip: string },
  commits: readonly NewCommit[],
  net: readonly Change[],
): Violation[] {
  const { lineage, start } = store;
  if (lineage === undefined) return [];
  const own = new Set([start, ...commits.map(({ id }) => id)]);
  const astray = commits.find(({ parents, firstParent, merged }) =>
    (merged ? [firstParent] : parents).some((parent) => !own.has(parent)),
  );
  if (astray || !own.has(tip))
    return [{ commit: astray?.id ?? tip, reason: `it does not descend from the branch's tip ${start.slice(0, 12)}` }];
  const isEarlier = isInherited(lineage, base);
  const keyOf = ({ path, after }: Change) => `${after?.mode} ${after?.id} ${path}`;
  const judged = new Set(commits.flatMap(({ changes }) => changes.map(keyOf)));
  return net
    .filter((change) => !judged.has(keyOf(change)) && !isEarlier(change))
    .slice(0, store.limits.listedViolations)
    .map(({ path }) => ({
      path: pathText(path),
      commit: tip,
      reason: "a merge undoes the base branch's change to it",
    }));
}
