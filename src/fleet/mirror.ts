import { chmodSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { acquireLock } from "../base/lock.js";
import { hasJournal } from "../journal/chunks.js";
import { writeWhole } from "../journal/plain-file.js";
import { noteReopened } from "../journal/reopened.js";
import type { RunFolder } from "../journal/store.js";
import type { Entry } from "./entry.js";
import { type Fleet, trustedKeys } from "./fleet.js";
import { applyEntry, type Position, positionSchema, readEntries, START } from "./log.js";

export const mirrorOf = ({ places }: Fleet, id: string): RunFolder => ({ id, dir: join(places.home, "runs", id) });

/** Makes the folder for what this machine notes about the fleet. */
export function fleetFolder({ places }: Fleet, name: string): string {
  const folder = join(places.home, "fleet", name);
  if (mkdirSync(folder, { recursive: true, mode: 0o700 })) chmodSync(places.home, 0o700);
  return folder;
}

const positionPath = (fleet: Fleet, id: string) => join(fleetFolder(fleet, "mirrors"), `${id}.json`);

/** A run that this machine drove itself, which nothing from the store may replace. */
export const isLocalRun = (fleet: Fleet, id: string): boolean =>
  existsSync(mirrorOf(fleet, id).dir) && !existsSync(positionPath(fleet, id));

/** From the start, if the copy has been removed. */
export function mirroredUpTo(fleet: Fleet, id: string): Position {
  const path = positionPath(fleet, id);
  if (!existsSync(path) || !hasJournal(mirrorOf(fleet, id).dir)) return START;
  return positionSchema.parse(JSON.parse(readFileSync(path, "utf8")));
}

/** Someone who wants each entry after a position, whether or not another process has already copied it. */
interface Onlooker {
  readonly since: Position;
  onEntry(entry: Entry): void;
}

/** Brings the copy of a run in the local home up to date. */
export async function pull(fleet: Fleet, id: string, onlooker?: Onlooker): Promise<Position> {
  if (isLocalRun(fleet, id)) return START;
  const { dir } = mirrorOf(fleet, id);
  const path = positionPath(fleet, id);
  let copied = mirroredUpTo(fleet, id);
  let reached = onlooker && onlooker.since.seq < copied.seq ? onlooker.since : copied;
  const { signal } = new AbortController();
  let lock: AsyncDisposable | undefined;
  try {
    for await (const { entry, position } of readEntries(fleet.store, id, reached, () => trustedKeys(fleet))) {
      // Most looks find nothing new, and take no lock. Runs share a few, as a lock leaves a file behind.
      if (lock === undefined) {
        lock = await acquireLock(join(fleetFolder(fleet, "locks"), id.slice(-1)), { signal });
        copied = mirroredUpTo(fleet, id);
        if (copied.seq === 0) writeWhole(path, JSON.stringify(START));
      }
      if (position.seq === copied.seq + 1) {
        if (entry.turn.number > 1) noteReopened(fleet.places.home, id);
        await applyEntry(dir, entry);
        copied = position;
      }
      reached = position;
      if (onlooker && position.seq > onlooker.since.seq) onlooker.onEntry(entry);
    }
  } finally {
    await using held = lock;
    if (held) writeWhole(path, JSON.stringify(copied));
  }
  return reached;
}
