// Copies of an agent's commits, with something left out or put right.
import type { Violation } from "../../repo/answers.js";
import { meter } from "../../repo/limits.js";
import { ObjectReader } from "../../repo/objects.js";
import { type Change, type Entry, foldersAbove, pathText } from "../../repo/trees.js";
import type { Edits } from "./edit-tree.js";
import { mergeableOf } from "./merges.js";
import { readNewCommits } from "./new-commits.js";
import { CommitWriter } from "./rewrite.js";
import type { NewCommit, Store } from "./store.js";

const WITHDRAWN_MESSAGE = "Work whose message was refused\n";

export interface Replayed {
  readonly id: string;
  readonly tree: string;
  readonly originalTree: string;
  /** What stands in place of each change that was undone. */
  readonly undone: Edits;
}

interface Corrections {
  /** Gives what is to stand at the path, or nothing to let the change be. `current` is what stands there before it. */
  undo(change: Change, current: Entry | undefined, commit: string): { entry: Entry | undefined } | undefined;
  messageOf?(commit: string): string | undefined;
}

/** A commit with nothing left is passed over. */
export async function replayCommits(
  store: Store,
  writer: CommitWriter,
  commits: readonly NewCommit[],
  { undo, messageOf }: Corrections,
): Promise<Replayed> {
  const { start, startTree } = store;
  let last: Replayed = { id: start, tree: startTree, originalTree: startTree, undone: new Map() };
  const replayed = new Map([[last.id, last]]);
  const countUndone = meter("paths to leave out of commits", store.limits.basePaths);
  for (const commit of commits) {
    const parent = replayed.get(commit.firstParent);
    const undone = new Map(parent?.undone);
    for (const { path } of commit.merged ?? []) undone.delete(path);
    for (const change of commit.changes) {
      const correction = undo(change, undone.has(change.path) ? undone.get(change.path) : change.before, commit.id);
      if (correction) undone.set(change.path, correction.entry);
      else undone.delete(change.path);
    }
    countUndone(undone.size);
    const tree = await writer.edit(commit.tree, undone);
    const parents = [...new Set(commit.parents.map((each) => replayed.get(each)?.id ?? each))];
    const isEmptied = parents.length === 1 && tree === parent?.tree && commit.changes.length > 0;
    const id = isEmptied ? parent.id : await writer.copy(commit.id, tree, parents, messageOf?.(commit.id));
    last = { id, tree, originalTree: commit.tree, undone };
    replayed.set(commit.id, last);
  }
  return last;
}

/** After an amended base, or a new root. Each commit keeps its files, so the check sees all that differs from the base. */
export async function placeOnBase(store: Store, reader: ObjectReader, tip: string, signal: AbortSignal) {
  const { start, history, limits } = store;
  const mergeable = mergeableOf(store);
  const writer = new CommitWriter(store, reader);
  const countCommit = meter("commits", limits.commits);
  const placed = new Map<string, string>();
  const place = async (id: string): Promise<string> => {
    const known = history.has(id) ? start : placed.get(id);
    if (known) return known;
    countCommit();
    const commit = await reader.readCommit(id);
    // A commit that was rebased onto the base branch becomes a merge of it.
    const parents = new Set(commit.parents.every((parent) => parent === mergeable) ? [start] : []);
    for (const parent of commit.parents) parents.add(parent === mergeable ? parent : await place(parent));
    const copy = [...parents].join() === commit.parents.join() ? id : await writer.copy(id, commit.tree, [...parents]);
    placed.set(id, copy);
    return copy;
  };
  const placedTip = await place(tip);
  await writer.save(signal);
  return placedTip;
}

export async function leaveOut(
  store: Store,
  tip: string,
  { faults, only }: { readonly faults: readonly Violation[]; readonly only?: string | undefined },
  signal: AbortSignal,
): Promise<string> {
  await using reader = new ObjectReader({ gitDir: store.gitDir }, signal);
  const writer = new CommitWriter(store, reader);
  const paths = new Set(faults.map(({ path }) => path));
  const isFaulty = (path: string) =>
    [path, ...foldersAbove(path)].some((each) => paths.has(each)) || store.files.decideWrite(path).verdict === "deny";
  const { id } = await replayCommits(store, writer, await readNewCommits(store, reader, tip), {
    undo: ({ path }, entry, commit) =>
      (only ?? commit) === commit && isFaulty(pathText(path)) ? { entry } : undefined,
    messageOf: (commit) =>
      faults.some((each) => each.commit === commit && !each.path) ? WITHDRAWN_MESSAGE : undefined,
  });
  await writer.save(signal);
  return id;
}
