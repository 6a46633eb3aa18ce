// Brings the work of a run that did not publish into its follow-up.
import { existsSync } from "node:fs";
import { copyFile, mkdir, readdir, readFile, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { tryGit } from "../../repo/git.js";
import { ObjectReader, sizeBlobs } from "../../repo/objects.js";
import {
  type Change,
  createTreeDiffer,
  type Entry,
  isSameEntry,
  MODE,
  pathText,
  type RawPath,
} from "../../repo/trees.js";
import { CommitWriter } from "./rewrite.js";
import { makeScratchFolder, type Store } from "./store.js";

/** Packs, loose objects, and the notes that say which blob holds an LFS file's contents. */
const OBJECT_FILE = /^(pack\/pack-\w+\.(pack|idx)|[0-9a-f]{2}\/[0-9a-f]{38}|lfs\/[0-9a-f]{40})$/;

/** From one quarantine to another. The base is left out, as it was filtered under the earlier run's policy. */
export async function copyWork(from: string, to: string, _signal: AbortSignal): Promise<void> {
  const basePacks = (await readFile(join(from, "base-packs"), "utf8").catch(() => "")).split("\n");
  const names = (await readdir(join(from, "objects"), { recursive: true })).filter(
    (name) => OBJECT_FILE.test(name) && !basePacks.includes(name.slice("pack/".length).replace(/\.\w+$/, "")),
  );
  // An index goes after its pack, as git takes it to mean that the pack is there.
  for (const name of names.sort().reverse()) {
    const [draft, copy] = [join(to, "carried.new"), join(to, "objects", name)];
    if (existsSync(copy)) continue;
    await mkdir(dirname(copy), { recursive: true });
    await copyFile(join(from, "objects", name), draft);
    await rename(draft, copy);
  }
}

const isFile = (entry: Entry | undefined): entry is Entry => entry?.mode === MODE.file || entry?.mode === MODE.program;

/** Nothing where the two changes conflict. */
async function mergeFile(
  store: Store,
  reader: ObjectReader,
  { before, after }: Change,
  now: Entry | undefined,
  signal: AbortSignal,
) {
  if (!isFile(now) || !isFile(before) || !isFile(after)) return undefined;
  const ids = [now.id, before.id, after.id];
  const sizes = await sizeBlobs({ gitDir: store.gitDir }, new Set(ids), signal);
  if (ids.some((id) => (sizes.get(id) ?? Infinity) > store.limits.treeBytes)) return undefined;
  await using scratch = await makeScratchFolder(store);
  for (const id of ids) await writeFile(join(scratch.path, id), await reader.read(id, "blob"));
  const args = ["merge-file", "--stdout", ...ids.map((id) => join(scratch.path, id))];
  const { ok, stdout } = await tryGit({ gitDir: store.gitDir }, args, { signal });
  return ok ? { mode: after.mode === before.mode ? now.mode : after.mode, content: stdout } : undefined;
}

/** One commit on a branch that has moved since `from`. Where the work conflicts with it, the branch's version stays. */
export async function carryOver(store: Store, from: string, work: string, message: string, signal: AbortSignal) {
  await using reader = new ObjectReader({ gitDir: store.gitDir }, signal);
  const writer = new CommitWriter(store, reader);
  const [old, done] = [await reader.readCommit(from), await reader.readCommit(work)];
  const current = new Map(store.startListing.changes.map(({ path, after }) => [path, after]));
  const edits = new Map<RawPath, Entry | undefined>();
  const conflicts: string[] = [];
  for (const change of (await createTreeDiffer(reader, store.limits)(old.tree, done.tree)).changes) {
    const { path, before, after } = change;
    const now = current.get(path);
    if (isSameEntry(now, before)) edits.set(path, after);
    else if (!isSameEntry(now, after)) {
      const file = await mergeFile(store, reader, change, now, signal);
      if (file) edits.set(path, { mode: file.mode, id: writer.keep({ type: "blob", content: file.content }) });
      else conflicts.push(pathText(path));
    }
  }
  const tree = await writer.edit(store.startTree, edits);
  const commit = tree === store.startTree ? store.start : writer.commit(tree, store.start, message);
  await writer.save(signal);
  return { commit, conflicts };
}
