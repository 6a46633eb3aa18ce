// A segment's file is a line that says who made it and where each section lies, and then the sections.
import { randomBytes } from "node:crypto";
import {
  closeSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { crc32 } from "node:zlib";
import * as z from "zod";
import { errnoOf } from "../../base/errors.js";
import { mayflyVersion } from "../../base/version.js";
import { factsSchema } from "../../journal/facts-schema.js";
import { ABANDONED_DRAFT_MS } from "./limits.js";
import { Segment } from "./segment.js";

/** Raise it when the same journal comes to give another value or other terms. */
const INDEX_VERSION = 2;
const [SEGMENT, DRAFT] = [".segment", ".draft"];
const MAX_HEADER_BYTES = 16 * 1024;

const size = z.int().nonnegative();
const headerSchema = z.object({ maker: z.string(), sections: z.array(z.tuple([z.string(), size, size])) });

/** It is damaged, another Mayfly's or another home's, or another process has merged it away. */
export class UnusableSegment extends Error {
  constructor(readonly path: string) {
    super(`${path} cannot be used.`);
  }
}

export const indexPath = (home: string, name: string): string => join(home, "index", name);

/** Another Mayfly may read other facts out of the same journal, and a result names its folder. */
const makerFor = (home: string) =>
  `${INDEX_VERSION} ${mayflyVersion()} ${crc32(`${Object.keys(factsSchema.shape).join()} ${home}`)}`;

/** A full or read-only disk only makes the next listing slower. */
function unlessDiskRefuses<Value>(work: () => Value): Value | undefined {
  try {
    return work();
  } catch (error) {
    if (errnoOf(error) === undefined) throw error;
    return undefined;
  }
}

export const namesIn = (folder: string): string[] => unlessDiskRefuses(() => readdirSync(folder)) ?? [];

/** Oldest first. */
export const listSegments = (home: string, name: string): string[] =>
  namesIn(indexPath(home, name))
    .filter((file) => file.endsWith(SEGMENT))
    .sort()
    .map((file) => join(indexPath(home, name), file));

export const removeSegment = (path: string): void => unlessDiskRefuses(() => rmSync(path, { force: true }));

function readPart(path: string, position: number, length: number): Buffer {
  try {
    const file = openSync(path, "r");
    using _file = { [Symbol.dispose]: () => closeSync(file) };
    const bytes = Buffer.allocUnsafe(length);
    return bytes.subarray(0, readSync(file, bytes, 0, length, position));
  } catch {
    throw new UnusableSegment(path);
  }
}

function readHeader(home: string, path: string) {
  const start = readPart(path, 0, MAX_HEADER_BYTES);
  let end = start.indexOf("\n") + 1;
  try {
    const { maker, sections } = headerSchema.parse(JSON.parse(start.toString("utf8", 0, end)));
    const parts = sections.map(([name, length, checksum]) => {
      end += length;
      return [name, { position: end - length, length, checksum }] as const;
    });
    if (maker === makerFor(home) && end === statSync(path).size) return new Map(parts);
  } catch {
    // Whatever is wrong, its runs are read again.
  }
  throw new UnusableSegment(path);
}

/** Each section is read and checked only when it is needed, so any use of the segment may throw `UnusableSegment`. */
export function openSegment(home: string, path: string): Segment {
  const parts = readHeader(home, path);
  const read = (name: string) => {
    const part = parts.get(name);
    const bytes = part ? readPart(path, part.position, part.length) : Buffer.alloc(0);
    if (part ? crc32(bytes) !== part.checksum : name === "runs") throw new UnusableSegment(path);
    return bytes;
  };
  return new Segment({ names: [...parts.keys()], read }, path);
}

function removeLeftovers(folder: string): void {
  // Version 1 kept each index in one file.
  rmSync(`${folder}.jsonl`, { force: true });
  for (const draft of namesIn(folder).filter((file) => file.endsWith(DRAFT))) {
    const madeMs = statSync(join(folder, draft), { throwIfNoEntry: false })?.mtimeMs ?? Date.now();
    if (Date.now() - madeMs > ABANDONED_DRAFT_MS) rmSync(join(folder, draft), { force: true });
  }
}

/** Gives its path, if it could be written. Needs no lock: a file appears whole, and a run may be in several or in none. */
export function saveSegment(home: string, name: string, { sections }: Segment): string | undefined {
  const path = join(indexPath(home, name), `${Date.now().toString(36)}-${randomBytes(6).toString("hex")}${SEGMENT}`);
  const parts = sections.names.map((section) => [section, sections.read(section)] as const);
  const header = {
    maker: makerFor(home),
    sections: parts.map(([section, bytes]) => [section, bytes.length, crc32(bytes)]),
  };
  return unlessDiskRefuses(() => {
    // What root left in another user's home, that user could neither read nor replace.
    if (statSync(home).uid !== (process.getuid?.() ?? 0)) return undefined;
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    removeLeftovers(dirname(path));
    try {
      const whole = Buffer.concat([Buffer.from(`${JSON.stringify(header)}\n`), ...parts.map(([, bytes]) => bytes)]);
      writeFileSync(path + DRAFT, whole, { mode: 0o600 });
      renameSync(path + DRAFT, path);
    } finally {
      rmSync(path + DRAFT, { force: true });
    }
    return path;
  });
}

/** Takes every other run out of each index now, rather than at its next use. */
export function keepOnly(home: string, ids: ReadonlySet<string>): void {
  for (const name of namesIn(indexPath(home, ""))) {
    if (name.endsWith(".jsonl")) removeSegment(indexPath(home, name));
    for (const path of listSegments(home, name)) {
      try {
        const { slots } = openSegment(home, path);
        const kept = slots.filter(({ id }) => ids.has(id));
        if (kept.length === slots.length) continue;
        if (kept.length > 0) saveSegment(home, name, Segment.merge(kept));
      } catch (error) {
        if (!(error instanceof UnusableSegment)) throw error;
      }
      removeSegment(path);
    }
  }
}
