// One model's vectors, by the hash of their text, in a file of equal records that only grows.
import { appendFileSync, mkdirSync, renameSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { crc32 } from "node:zlib";
import { errnoOf } from "../base/errors.js";
import { acquireLock } from "../base/lock.js";
import { HASH_BYTES } from "./passages.js";

// A record: a checksum of the rest, the hash, the scale, a sign bit for each dimension, and then a byte for each.
const HASH_AT = 4;
const SCALE_AT = HASH_AT + HASH_BYTES;
const SIGNS_AT = SCALE_AT + 4;
/** Among more vectors than this, the sign bits choose which are compared in full. */
const MAX_EXACT = 5000;
const SHORTLIST = 2000;
/** Other branches and tasks use the same file, so it keeps this many records that the asker has no use for. */
const SPARE_RECORDS = 50_000;

export interface Vector {
  readonly record: Buffer;
  readonly scale: number;
  readonly signs: Int32Array;
  readonly values: Int8Array;
}

function countBits(word: number): number {
  const pairs = word - ((word >>> 1) & 0x55555555);
  const fours = (pairs & 0x33333333) + ((pairs >>> 2) & 0x33333333);
  return Math.imul((fours + (fours >>> 4)) & 0x0f0f0f0f, 0x01010101) >>> 24;
}

function countDifferences(one: Int32Array, other: Int32Array): number {
  let count = 0;
  for (let at = 0; at < one.length; at++) count += countBits((one[at] as number) ^ (other[at] as number));
  return count;
}

function cosine({ values: one, scale }: Vector, other: Vector): number {
  const { values } = other;
  let sum = 0;
  for (let at = 0; at < one.length; at++) sum += (one[at] as number) * (values[at] as number);
  return sum * scale * other.scale;
}

/** About `size` of them, whose signs differ least from the query's. */
function shortlist<Item extends { readonly vector: Vector }>(items: readonly Item[], { signs }: Vector, size: number) {
  const distances = new Uint16Array(items.length);
  const counts = new Uint32Array(signs.length * 32 + 1);
  items.forEach(({ vector }, index) => {
    const distance = countDifferences(signs, vector.signs);
    distances[index] = distance;
    counts[distance] = (counts[distance] ?? 0) + 1;
  });
  let furthest = 0;
  for (let within = counts[0] ?? 0; within < size; within += counts[furthest] ?? size) furthest++;
  return items.filter((_, index) => (distances[index] ?? 0) <= furthest);
}

/** Best first. */
export function findNearest<Item extends { readonly vector: Vector }>(
  items: readonly Item[],
  query: Vector,
  count: number,
) {
  return (items.length > MAX_EXACT ? shortlist(items, query, SHORTLIST) : items)
    .map((item) => ({ item, closeness: cosine(query, item.vector) }))
    .sort((one, other) => other.closeness - one.closeness)
    .slice(0, count)
    .map(({ item }) => item);
}

export class VectorFile {
  readonly #vectors = new Map<string, Vector>();
  readonly #signWords: number;
  readonly #recordBytes: number;

  private constructor(
    private readonly path: string,
    readonly dimensions: number,
  ) {
    this.#signWords = Math.ceil(dimensions / 32);
    this.#recordBytes = SIGNS_AT + this.#signWords * 36;
  }

  /** A record that is damaged counts as missing. */
  static async open(stem: string, dimensions: number): Promise<VectorFile> {
    const file = new VectorFile(`${stem}-${dimensions}.vectors`, dimensions);
    const bytes = await readFile(file.path).catch((error: unknown) => {
      if (errnoOf(error) !== "ENOENT") throw error;
      return Buffer.alloc(0);
    });
    for (let end = file.#recordBytes; end <= bytes.length; end += file.#recordBytes) {
      const record = bytes.subarray(end - file.#recordBytes, end);
      if (record.readUInt32LE(0) === crc32(record.subarray(HASH_AT))) file.#remember(record);
    }
    return file;
  }

  #view(record: Buffer): Vector {
    const signs = new Int32Array(record.buffer, record.byteOffset + SIGNS_AT, this.#signWords);
    const values = new Int8Array(record.buffer, signs.byteOffset + signs.byteLength, this.dimensions);
    return { record, scale: record.readFloatLE(SCALE_AT), signs, values };
  }

  #remember(record: Buffer): void {
    this.#vectors.set(record.toString("latin1", HASH_AT, SCALE_AT), this.#view(record));
  }

  get size(): number {
    return this.#vectors.size;
  }

  get(hash: string): Vector | undefined {
    return this.#vectors.get(hash);
  }

  /** Scaled to a length of 1. */
  encode(numbers: readonly number[], hash = ""): Vector {
    const record = Buffer.alloc(this.#recordBytes);
    const { signs, values } = this.#view(record);
    const largest = numbers.reduce((most, each) => Math.max(most, Math.abs(each)), 0) || 1;
    let squares = 0;
    numbers.forEach((number, at) => {
      const value = Math.round((number / largest) * 127);
      values[at] = value;
      squares += value * value;
      if (number > 0) signs[at >> 5] = (signs[at >> 5] ?? 0) | (1 << at);
    });
    record.write(hash, HASH_AT, HASH_BYTES, "latin1");
    record.writeFloatLE(1 / Math.sqrt(squares || 1), SCALE_AT);
    record.writeUInt32LE(crc32(record.subarray(HASH_AT)));
    return this.#view(record);
  }

  async add(fresh: ReadonlyMap<string, readonly number[]>, signal: AbortSignal): Promise<void> {
    const records = [...fresh].map(([hash, numbers]) => this.encode(numbers, hash).record);
    for (const record of records) this.#remember(record);
    await using _lock = await this.#lock(signal);
    const bytes = statSync(this.path, { throwIfNoEntry: false })?.size ?? 0;
    if (bytes % this.#recordBytes > 0) truncateSync(this.path, bytes - (bytes % this.#recordBytes));
    appendFileSync(this.path, Buffer.concat(records), { mode: 0o600 });
  }

  /** Once the file holds far more than is in use, keeps only that. */
  async prune(inUse: readonly Vector[], signal: AbortSignal): Promise<void> {
    if (this.size <= 2 * inUse.length + SPARE_RECORDS) return;
    const records = [...new Set(inUse)].map(({ record }) => record);
    this.#vectors.clear();
    for (const record of records) this.#remember(record);
    await using _lock = await this.#lock(signal);
    writeFileSync(`${this.path}.draft`, Buffer.concat(records), { mode: 0o600 });
    renameSync(`${this.path}.draft`, this.path);
  }

  #lock(signal: AbortSignal): Promise<AsyncDisposable> {
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    return acquireLock(`${this.path}.flock`, { signal });
  }
}
