// What a follow-up's commits are built on.
import { type Change, isSameEntry, type TreeDiff } from "./trees.js";

/** Every commit here is from the source. The run's base is `fork`, or `target` once its work has merged that. */
export interface Lineage {
  /** Where the branch parts from the base branch. */
  readonly fork: string;
  /** The branch as the run found it, or `fork` if it has yet to be made. */
  readonly tip: string;
  /** The base branch as the run found it. */
  readonly target: string;
  /** From `fork` to `tip`, and from `fork` to `target`. */
  readonly inherited: readonly Change[];
  readonly incoming: readonly Change[];
}

/** Whether the branch had a change before the run began. Against a merged base, one to a path that both changed is a choice of the agent's. */
export function isInherited({ fork, inherited, incoming }: Lineage, base: string): (change: Change) => boolean {
  const byPath = new Map(inherited.map(({ path, after }) => [path, after]));
  if (base !== fork) for (const { path } of incoming) byPath.delete(path);
  return ({ path, after }) => byPath.has(path) && isSameEntry(byPath.get(path), after);
}

/** A commit's files, once these changes are made. */
export function filesAfter({ changes: files }: TreeDiff, changes: readonly Change[]): Change[] {
  const changed = new Set(changes.map(({ path }) => path));
  return [...files.filter(({ path }) => !changed.has(path)), ...changes.filter(({ after }) => after)];
}
