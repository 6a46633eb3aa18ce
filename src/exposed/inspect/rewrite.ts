import { ByteReader } from "../../base/byte-reader.js";
import { formatCommit, OWN_IDENTITY } from "../../repo/commit-text.js";
import { endsEarly, meter } from "../../repo/limits.js";
import { idOf, type NewObject, ObjectReader } from "../../repo/objects.js";
import { formatPack, packEntry } from "../../repo/pack-format.js";
import type { Replacement } from "../../repo/rewriting.js";
import { type Entry, MODE, type RawPath } from "../../repo/trees.js";
import { type Edits, editTree } from "./edit-tree.js";
import { listNewCommits } from "./new-commits.js";
import { inertMessage, restate } from "./restate.js";
import { admitPack, type Store } from "./store.js";
import { createAllowance } from "./vet-pack.js";

/** Makes commits on the controller. They hold a sandbox's names and ids, so they go through the same door as its own. */
export class CommitWriter {
  readonly #entries = new Map<string, Buffer>();
  readonly #countMade: (bytes: number) => void;
  readonly #countKept: (bytes: number) => void;

  constructor(
    private readonly store: Store,
    private readonly reader: ObjectReader,
  ) {
    this.#countMade = meter("bytes of folder listings", store.limits.treeBytesRead);
    this.#countKept = meter("bytes in one pack", store.limits.packBytes);
  }

  keep(object: NewObject): string {
    const id = idOf(object);
    this.#countMade(object.content.length);
    if (!this.#entries.has(id)) {
      const entry = packEntry(object);
      this.#countKept(entry.length);
      this.#entries.set(id, entry);
    }
    return id;
  }

  file(text: string): Entry {
    return { mode: MODE.file, id: this.keep({ type: "blob", content: Buffer.from(text) }) };
  }

  /** `tree` must already be in the quarantine. */
  edit(tree: string, edits: Edits): Promise<string> {
    return editTree(this.reader, tree, edits, (made) => this.keep(made));
  }

  commit(tree: string, parent: string, said: string, merged?: string): string {
    const signature = `${OWN_IDENTITY} ${Math.floor(Date.now() / 1000)} +0000`;
    const message = inertMessage(`${said.replaceAll("\0", "").trim()}\n`);
    const content = formatCommit(tree, merged ? [parent, merged] : [parent], {
      author: signature,
      committer: signature,
      message,
    });
    return this.keep({ type: "commit", content });
  }

  /** Under the run's identity, and with an inert message. A commit that needs no change keeps its id. */
  async copy(original: string, tree: string, parents: readonly string[], message?: string): Promise<string> {
    const text = restate(await this.reader.read(original, "commit"));
    const copy = {
      type: "commit",
      content: formatCommit(tree, parents, { ...text, message: message ?? text.message }),
    } as const;
    return idOf(copy) === original ? original : this.keep(copy);
  }

  async save(signal: AbortSignal): Promise<void> {
    if (this.#entries.size === 0) return;
    const pack = new ByteReader(formatPack([...this.#entries.values()]), endsEarly);
    this.#entries.clear();
    await admitPack(this.store, pack, createAllowance(this.store.limits), signal);
  }
}

export async function squashCommits(
  store: Store,
  commit: string,
  message: string,
  signal: AbortSignal,
): Promise<string> {
  await using reader = new ObjectReader({ gitDir: store.gitDir }, signal);
  const writer = new CommitWriter(store, reader);
  const hasMerged = (await listNewCommits(store, commit, signal)).some(({ merged }) => merged);
  const { tree } = await reader.readCommit(commit);
  const squashed = writer.commit(tree, store.start, message, hasMerged ? store.lineage?.target : undefined);
  await writer.save(signal);
  return squashed;
}

export async function commitFiles(
  store: Store,
  parent: string,
  files: ReadonlyMap<RawPath, Replacement>,
  message: string,
  signal: AbortSignal,
): Promise<string> {
  await using reader = new ObjectReader({ gitDir: store.gitDir }, signal);
  const writer = new CommitWriter(store, reader);
  const edits = new Map([...files].map(([path, file]) => [path, typeof file === "string" ? writer.file(file) : file]));
  const commit = writer.commit(await writer.edit((await reader.readCommit(parent)).tree, edits), parent, message);
  await writer.save(signal);
  return commit;
}
