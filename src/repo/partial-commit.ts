import { baseTreeOf } from "./new-commits.js";
import { ObjectReader } from "./objects.js";
import type { Quarantine } from "./quarantine-store.js";
import { CommitWriter } from "./rewrite.js";
import { editsOf } from "./sort-changes.js";
import { type Change, createTreeDiffer, type Entry, pathText, type RawPath } from "./trees.js";

async function netChanges(quarantine: Quarantine, reader: ObjectReader, commit: string): Promise<readonly Change[]> {
  const { tree } = await reader.readCommit(commit);
  return (await createTreeDiffer(reader, quarantine.limits)(baseTreeOf(quarantine), tree)).changes;
}

export async function listChanges(
  quarantine: Quarantine,
  commit: string,
  signal: AbortSignal,
): Promise<readonly Change[]> {
  if (commit === quarantine.base) return [];
  const { tip, net } = quarantine.lastRead ?? {};
  if (tip === commit && net) return net;
  await using reader = new ObjectReader({ gitDir: quarantine.gitDir }, signal);
  return await netChanges(quarantine, reader, commit);
}

export const listChangedPaths = async (
  quarantine: Quarantine,
  commit: string,
  signal: AbortSignal,
): Promise<string[]> => (await listChanges(quarantine, commit, signal)).map(({ path }) => pathText(path));

/** A commit on the base with only the chosen paths of a checked commit's change; or the base, if none is chosen. */
export async function commitSomeChanges(
  quarantine: Quarantine,
  commit: string,
  isChosen: (path: string) => boolean,
  signal: AbortSignal,
): Promise<string> {
  await using reader = new ObjectReader({ gitDir: quarantine.gitDir }, signal);
  const chosen = (await netChanges(quarantine, reader, commit)).filter(({ path }) => isChosen(pathText(path)));
  if (chosen.length === 0) return quarantine.base;
  const writer = new CommitWriter(quarantine, reader);
  const tree = await writer.edit(baseTreeOf(quarantine), editsOf(chosen));
  const partial = writer.commit(tree, quarantine.base, `Part of ${commit}`);
  await writer.save(signal);
  return partial;
}

/** A commit on top of a checked one, with these files in place of its own. A text stands for a plain file. */
export async function commitOnTop(
  quarantine: Quarantine,
  commit: string,
  files: ReadonlyMap<RawPath, Entry | string | undefined>,
  signal: AbortSignal,
): Promise<string> {
  await using reader = new ObjectReader({ gitDir: quarantine.gitDir }, signal);
  const writer = new CommitWriter(quarantine, reader);
  const edits = new Map([...files].map(([path, file]) => [path, typeof file === "string" ? writer.file(file) : file]));
  const tree = await writer.edit((await reader.readCommit(commit)).tree, edits);
  const child = writer.commit(tree, commit, "Put back what defines the gate");
  await writer.save(signal);
  return child;
}
