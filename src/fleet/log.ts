import {
  closeSync,
  constants,
  existsSync,
  ftruncateSync,
  mkdirSync,
  openSync,
  readdirSync,
  rmSync,
  unlinkSync,
  writeSync,
} from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import type { PublicKey, SigningKey } from "../attest/receipt/keys.js";
import { MayflyError } from "../base/errors.js";
import { CHAIN_START, sha256 } from "../journal/format.js";
import { quarantinePath } from "../journal/store.js";
import { type Change, type Entry, openEntry, ownershipSchema, refusalSchema, type Slot, sealEntry } from "./entry.js";
import { MAX_ENTRY_BYTES } from "./limits.js";
import { rolledBack } from "./rollback.js";
import type { Store } from "./store.js";

const MAX_READ_AHEAD = 8;

/** How far a run's log has been read or written, and what it says up to there. */
export const positionSchema = z.object({
  version: z.literal(1),
  seq: z.int().nonnegative(),
  hash: z.string(),
  time: z.string().optional(),
  turn: ownershipSchema.optional(),
  /** Each request that is over, with its refusal if it had one. */
  answers: z.record(z.string(), refusalSchema.nullable()),
});
export type Position = z.output<typeof positionSchema>;
export const START: Position = { version: 1, seq: 0, hash: CHAIN_START, answers: {} };

const keyOf = (id: string, seq: number) => `runs/${id}/${String(seq).padStart(8, "0")}`;
const slotAfter = (id: string, { seq, hash }: Position): Slot => ({ id, seq: seq + 1, prev: hash });

function advance({ seq, answers, turn: before }: Position, { time, turn }: Entry, sealed: Buffer): Position {
  const answer = turn.state === "over" && { [turn.ticket]: turn.refusal ?? null };
  // A request that another has taken the run from is over too.
  const overtaken = before && before.ticket !== turn.ticket && { [before.ticket]: null };
  const all = { ...overtaken, ...answers, ...answer };
  return { version: 1, seq: seq + 1, hash: sha256(sealed), time, turn, answers: all };
}

/**
 * A run's log is a row of numbered objects, each written once. That is the fence: a worker takes a run by writing the
 * next number, and the worker before it finds that number taken.
 */
export async function appendEntry(store: Store, id: string, at: Position, entry: Entry, key: SigningKey) {
  const slot = slotAfter(id, at);
  const sealed = await sealEntry(entry, slot, key);
  if (await store.settle(keyOf(id, slot.seq), sealed, MAX_ENTRY_BYTES)) return advance(at, entry, sealed);
  throw new MayflyError("lease_lost", `Another worker has taken run ${id} over.`, `See \`mayfly show ${id}\`.`);
}

export async function* readEntries(store: Store, id: string, from: Position, keys: () => readonly PublicKey[]) {
  let position = from;
  let trusted: readonly PublicKey[] | undefined;
  for (let ahead = 1; ; ahead = Math.min(ahead * 2, MAX_READ_AHEAD)) {
    const numbers = Array.from({ length: ahead }, (_, index) => position.seq + 1 + index);
    for (const sealed of await Promise.all(numbers.map((seq) => store.get(keyOf(id, seq), MAX_ENTRY_BYTES)))) {
      if (sealed === undefined) return;
      trusted ??= keys();
      const entry = openEntry(sealed, slotAfter(id, position), trusted);
      position = advance(position, entry, sealed);
      yield { entry, position };
    }
  }
}

/** Whether the store still has the last entry that was read. A log whose first entry is gone too has expired. */
export async function findRollback(store: Store, id: string, { seq, hash }: Position) {
  if (seq === 0) return undefined;
  const sealed = await store.get(keyOf(id, seq), MAX_ENTRY_BYTES);
  if (sealed) return sha256(sealed) === hash ? undefined : rolledBack(id, `entry ${seq} is not the one that was there`);
  return (await store.get(keyOf(id, 1), MAX_ENTRY_BYTES)) && rolledBack(id, `it no longer has entry ${seq}`);
}

function applyChange(dir: string, { name, offset, bytes }: Change): void {
  const path = join(dir, name);
  if (offset === undefined) {
    // A run that left no record leaves no folder.
    rmSync(name === "journal.jsonl" ? dir : path, { force: true, recursive: true });
    return;
  }
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const file = openSync(path, constants.O_WRONLY | constants.O_CREAT | constants.O_NOFOLLOW, 0o600);
  using _file = { [Symbol.dispose]: () => closeSync(file) };
  ftruncateSync(file, offset);
  for (let done = 0; done < bytes.length; ) done += writeSync(file, bytes, done, bytes.length - done, offset + done);
}

/** An inspector that ran here earlier may have left links, which would lead our writes out of the folder. */
function removeLinks(root: string): void {
  const folders = [root];
  for (const folder of folders) {
    for (const entry of readdirSync(folder, { withFileTypes: true })) {
      if (entry.isDirectory()) folders.push(join(folder, entry.name));
      else if (!entry.isFile()) unlinkSync(join(folder, entry.name));
    }
  }
}

/** Applying one twice does no harm. */
export async function applyEntry(dir: string, { changes }: Entry): Promise<void> {
  const gitDir = quarantinePath(dir);
  const inRepository = changes.filter(({ name }) => name.startsWith("repo.git/"));
  if (inRepository.length > 0 && existsSync(gitDir)) removeLinks(gitDir);
  const fillsRepository = inRepository.some(({ offset }) => offset !== undefined);
  if (fillsRepository && !existsSync(join(gitDir, "config")))
    await (await import("../repo/git.js")).createBareRepository(gitDir, "mayfly");
  for (const change of changes) applyChange(dir, change);
}
