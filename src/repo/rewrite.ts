import { ByteReader } from "./byte-reader.js";
import { meter } from "./limits.js";
import type { NewCommit } from "./new-commits.js";
import { idOf, type NewObject, ObjectReader } from "./objects.js";
import { createAllowance, formatPack, packEntry } from "./pack-format.js";
import { admitPack, type Quarantine } from "./quarantine-store.js";
import { type Edits, editTree } from "./trees.js";

const IDENTITY = "Mayfly <mayfly@localhost>";

/** Makes commits on the controller. They hold a sandbox's names and ids, so they go through the same door as its own. */
export class CommitWriter {
  readonly #entries = new Map<string, Buffer>();
  readonly #countMade: (bytes: number) => void;
  readonly #countKept: (bytes: number) => void;

  constructor(
    private readonly quarantine: Quarantine,
    private readonly reader: ObjectReader,
  ) {
    this.#countMade = meter("bytes of folder listings", quarantine.limits.treeBytesRead);
    this.#countKept = meter("bytes in one pack", quarantine.limits.packBytes);
  }

  #keep(object: NewObject): string {
    const id = idOf(object);
    this.#countMade(object.content.length);
    if (!this.#entries.has(id)) {
      const entry = packEntry(object);
      this.#countKept(entry.length);
      this.#entries.set(id, entry);
    }
    return id;
  }

  /** `tree` must already be in the quarantine. */
  edit(tree: string, edits: Edits): Promise<string> {
    return editTree(this.reader, tree, edits, (made) => this.#keep(made));
  }

  commit(tree: string, parent: string, message: string): string {
    const signature = `${IDENTITY} ${Math.floor(Date.now() / 1000)} +0000`;
    const header = `tree ${tree}\nparent ${parent}\nauthor ${signature}\ncommitter ${signature}\n`;
    return this.#keep({ type: "commit", content: Buffer.from(`${header}\n${message.replaceAll("\0", "").trim()}\n`) });
  }

  /** Keeps the author, dates and message. A signature would no longer hold. */
  async copy(original: NewCommit, tree: string, parents: readonly string[]): Promise<string> {
    const text = (await this.reader.read(original.id, "commit")).toString("latin1");
    const end = text.includes("\n\n") ? text.indexOf("\n\n") : text.length - 1;
    const kept = text
      .slice(0, end)
      .split("\n")
      .filter((line) => /^(author|committer|encoding) /.test(line));
    const header = [`tree ${tree}`, ...parents.map((parent) => `parent ${parent}`), ...kept].join("\n");
    return this.#keep({ type: "commit", content: Buffer.from(header + text.slice(end), "latin1") });
  }

  async save(signal: AbortSignal): Promise<void> {
    if (this.#entries.size === 0) return;
    const pack = new ByteReader(formatPack([...this.#entries.values()]));
    await admitPack(this.quarantine, pack, createAllowance(this.quarantine.limits), signal);
  }
}

/** One commit on the base, with this commit's tree. */
export async function squashCommits(
  quarantine: Quarantine,
  commit: string,
  message: string,
  signal: AbortSignal,
): Promise<string> {
  await using reader = new ObjectReader({ gitDir: quarantine.gitDir }, signal);
  const writer = new CommitWriter(quarantine, reader);
  const squashed = writer.commit((await reader.readCommit(commit)).tree, quarantine.base, message);
  await writer.save(signal);
  return squashed;
}
