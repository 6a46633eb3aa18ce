// What is still to be sent. Each item is a folder with a hard link to a run's journal, so it costs no copy, and it
// outlasts the run's own folder.
import {
  existsSync,
  linkSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
} from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { errnoOf } from "../../base/errors.js";
import { isAlive, ownProcessId } from "../../base/process-id.js";
import { journalPath } from "../../journal/format.js";
import { linesBackward } from "../../journal/lines.js";
import { writeWhole } from "../../journal/plain-file.js";
import { isLive } from "../../journal/result.js";
import type { RunFolder } from "../../journal/store.js";
import { readEvent, type StoredEvent } from "../../journal/stored-event.js";
import type { Signal } from "../../spec/config/telemetry.js";

const cursorSchema = z.object({
  version: z.literal(1),
  /** The config whose collector it is for. */
  config: z.string(),
  /** The collector has all that lies before this byte of the journal. */
  sent: z.int().nonnegative(),
});
export type Cursor = z.output<typeof cursorSchema>;

/** One signal of a run, from its start or a resume to its next end. Its folder is `RUN.START.SIGNAL.OWNER`. */
export interface Item extends RunFolder {
  /** A byte of the journal. */
  readonly start: number;
  readonly signal: string;
  /** The process that sends it. */
  readonly owner: string;
}

const outboxPath = (home: string) => join(home, "telemetry");
const cursorPath = (dir: string) => join(dir, "cursor.json");
const itemPath = (home: string, { id, start, signal, owner }: Omit<Item, "dir">) =>
  join(outboxPath(home), [id, start, signal, owner].join("."));

export const readCursor = (dir: string): Cursor =>
  cursorSchema.parse(JSON.parse(readFileSync(cursorPath(dir), "utf8")));
export const writeCursor = (dir: string, cursor: Cursor): void => writeWhole(cursorPath(dir), JSON.stringify(cursor));

export const isEnding = (event: StoredEvent | undefined): boolean =>
  event?.type === "run.state" && event.source === "controller" && !isLive(String(event.state));

function offsetAfterLastEnding(dir: string): number {
  let offset = statSync(journalPath(dir)).size + 1;
  for (const line of linesBackward(dir)) {
    if (line.includes('"run.state"') && isEnding(readEvent(line))) return offset;
    offset -= line.length + 1;
  }
  return 0;
}

/** Queues all that the run has recorded since it last ended, and all that it will until it next does. */
export function addItems(home: string, run: RunFolder, config: string, signals: readonly Signal[]): void {
  mkdirSync(outboxPath(home), { recursive: true, mode: 0o700 });
  const start = offsetAfterLastEnding(run.dir);
  for (const signal of signals) {
    const path = itemPath(home, { id: run.id, start, signal, owner: ownProcessId() });
    // A worker that gave a run up may take it over again, with a new copy of its journal.
    rmSync(path, { recursive: true, force: true });
    const draft = mkdtempSync(join(outboxPath(home), "draft-"));
    linkSync(journalPath(run.dir), journalPath(draft));
    writeCursor(draft, { version: 1, config, sent: start });
    renameSync(draft, path);
  }
}

/** The newest runs first. */
export function listItems(home: string): Item[] {
  const names = existsSync(outboxPath(home)) ? readdirSync(outboxPath(home)).sort().reverse() : [];
  return names.flatMap((name) => {
    const [, id, start, signal = "", owner = ""] = /^(\w+)\.(\d+)\.(\w+)\.([\w-]+)$/.exec(name) ?? [];
    return id === undefined ? [] : [{ id, dir: join(outboxPath(home), name), start: Number(start), signal, owner }];
  });
}

/** Gives nothing for one that a live process has, or that is for another config's collector. */
export function claimItem(home: string, item: Item, config: string, self: string): Item | undefined {
  try {
    if (item.owner !== self && isAlive(item.owner)) return undefined;
    const wanted = readCursor(item.dir).config;
    if (wanted !== config && existsSync(wanted)) return undefined;
    const dir = itemPath(home, { ...item, owner: self });
    renameSync(item.dir, dir);
    return { ...item, dir, owner: self };
  } catch (error) {
    // Another process was quicker.
    if (errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}
