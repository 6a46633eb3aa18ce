// The passages, and BM25 over them, in SQLite's FTS5. Before each use it is brought to hold exactly the asker's
// documents, so what the asker may not read can be no hit, and has no weight in the ranking either.
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { setImmediate as yieldToLoop } from "node:timers/promises";
import sqlite from "node-sqlite3-wasm";
import * as z from "zod";
import { unwindErrors } from "../base/errors.js";
import { acquireLock } from "../base/lock.js";
import type { Document } from "./document.js";
import { nameFor } from "./folders.js";
import { MAX_PASSAGES } from "./limits.js";
import { cutIntoPassages, HASH_BYTES, hashOf, KINDS, type Passage } from "./passages.js";
import { termsOf } from "./terms.js";

const TABLES = `
  CREATE TABLE IF NOT EXISTS state (contents TEXT, revision TEXT);
  CREATE TABLE IF NOT EXISTS documents (key TEXT PRIMARY KEY, first INTEGER, hashes BLOB);
  CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, kind TEXT, line INTEGER, heading TEXT, text TEXT);
  CREATE VIRTUAL TABLE IF NOT EXISTS terms
    USING fts5(heading, text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* M* N*' tokenchars '_'")`;
/** A term in a heading counts twice. */
const RANKED = "SELECT rowid FROM terms WHERE terms MATCH ? ORDER BY bm25(terms, 2, 1) LIMIT ?";
/** A term that this many passages have tells little, and scoring them all would be most of a query's time. */
const COMMON = 10_000;
const IS_COMMON = `SELECT 1 FROM terms WHERE terms MATCH ? LIMIT 1 OFFSET ${COMMON}`;
/** So many documents are read at once, as each waits for other processes. */
const READ_AHEAD = 16;

const passageSchema = z.object({ kind: z.enum(KINDS), line: z.int(), heading: z.string(), text: z.string() });
const documentSchema = z.object({ key: z.string(), first: z.int(), hashes: z.instanceof(Uint8Array) });

/** A passage that the index holds. */
export interface Entry {
  readonly id: number;
  readonly document: Document;
  /** Of its text, one character for each byte. */
  readonly hash: string;
}

export interface Contents {
  readonly entries: ReadonlyMap<number, Entry>;
  /** `MAX_PASSAGES` left some documents out. */
  readonly isFull: boolean;
}

export interface OpenIndex extends Contents {
  /** The passages that have any of these terms, best first. */
  rank(terms: readonly string[], count: number): Entry[];
  read(entry: Entry): Passage;
}

class DamagedIndex extends Error {}
const isDamage = (thrown: unknown) =>
  unwindErrors(thrown).some((error) =>
    [DamagedIndex, sqlite.SQLite3Error, z.ZodError].some((kind) => error instanceof kind),
  );

function spell(text: string): string {
  const { names, words } = termsOf(text);
  return `${names.join(" ")} ${words.join(" ")}`;
}

const listHeld = (database: sqlite.Database) =>
  database.all("SELECT * FROM documents").map((row) => documentSchema.parse(row));

function prepare(database: sqlite.Database, sql: string) {
  const statement = database.prepare(sql);
  return { run: statement.run.bind(statement), [Symbol.dispose]: () => statement.finalize() };
}

function remove(database: sqlite.Database, stale: readonly z.output<typeof documentSchema>[]): void {
  using forget = prepare(database, "INSERT INTO terms (terms, rowid, heading, text) VALUES ('delete', ?, ?, ?)");
  for (const { key, first, hashes } of stale) {
    const range = [first, first + hashes.length / HASH_BYTES];
    for (const row of database.all("DELETE FROM passages WHERE id >= ? AND id < ? RETURNING *", range)) {
      const { heading, text } = passageSchema.parse(row);
      forget.run([Number(row.id), spell(heading), spell(text)]);
    }
    database.run("DELETE FROM documents WHERE key = ?", key);
  }
}

async function add(database: sqlite.Database, fresh: readonly Document[], signal: AbortSignal): Promise<void> {
  using addPassage = prepare(database, "INSERT INTO passages VALUES (?, ?, ?, ?, ?)");
  using addTerms = prepare(database, "INSERT INTO terms (rowid, heading, text) VALUES (?, ?, ?)");
  let id = Number(database.get("SELECT max(id) AS id FROM passages")?.id);
  let room = MAX_PASSAGES - Number(database.get(`SELECT sum(length(hashes)) / ${HASH_BYTES} AS n FROM documents`)?.n);
  for (let start = 0; start < fresh.length; start += READ_AHEAD) {
    const some = fresh.slice(start, start + READ_AHEAD);
    for (const { key, texts } of await Promise.all(some.map(async ({ key, read }) => ({ key, texts: await read() })))) {
      await yieldToLoop();
      signal.throwIfAborted();
      const passages = texts.flatMap(cutIntoPassages);
      if (passages.length > room) return;
      room -= passages.length;
      database.run("INSERT INTO documents VALUES (?, ?, ?)", [key, id + 1, Buffer.concat(passages.map(hashOf))]);
      for (const { kind, line, heading, text } of passages) {
        addPassage.run([++id, kind, line, heading, text]);
        addTerms.run([id, spell(heading), spell(text)]);
      }
    }
  }
}

/** What was indexed before an abort is kept, so a first index that outlasts one phase is done by a later one. */
async function update(database: sqlite.Database, documents: readonly Document[], signal: AbortSignal): Promise<void> {
  const held = listHeld(database);
  const [heldKeys, wantedKeys] = [new Set(held.map(({ key }) => key)), new Set(documents.map(({ key }) => key))];
  database.exec("BEGIN; DELETE FROM state");
  try {
    remove(
      database,
      held.filter(({ key }) => !wantedKeys.has(key)),
    );
    await add(
      database,
      documents.filter(({ key }) => !heldKeys.has(key)),
      signal,
    );
  } catch (error) {
    if (!isDamage(error)) database.exec("COMMIT");
    throw error;
  }
  database.exec("COMMIT");
}

function readContents(database: sqlite.Database, documents: readonly Document[]): Contents {
  const wanted = new Map(documents.map((document) => [document.key, document]));
  const entries = new Map<number, Entry>();
  const held = listHeld(database);
  for (const { key, first, hashes } of held) {
    const document = wanted.get(key);
    if (document === undefined) throw new DamagedIndex();
    const all = Buffer.from(hashes).toString("latin1");
    for (let id = first, at = 0; at < all.length; id++, at += HASH_BYTES)
      entries.set(id, { id, document, hash: all.slice(at, at + HASH_BYTES) });
  }
  return { entries, isFull: held.length < wanted.size };
}

export class KeywordIndex {
  #wanted = { documents: [] as readonly Document[], contents: nameFor([]) };
  #known: (Contents & { readonly revision: unknown }) | undefined;

  constructor(private readonly path: string) {}

  /** Several processes may share the file. `look` is called again if the index turns out damaged and is rebuilt. */
  async use<Value>(documents: readonly Document[], signal: AbortSignal, look: (index: OpenIndex) => Value) {
    mkdirSync(dirname(this.path), { recursive: true, mode: 0o700 });
    await using _lock = await acquireLock(`${this.path}.flock`, { signal });
    // The library's own lock is a folder, which stays if its process dies in the middle of a write.
    if (existsSync(`${this.path}.lock`)) this.#discard();
    try {
      return await this.#useOnce(documents, signal, look);
    } catch (error) {
      if (!isDamage(error)) throw error;
      this.#discard();
      return await this.#useOnce(documents, signal, look);
    }
  }

  #discard(): void {
    for (const end of ["", "-journal", ".lock"]) rmSync(this.path + end, { force: true, recursive: true });
  }

  async #useOnce<Value>(documents: readonly Document[], signal: AbortSignal, look: (index: OpenIndex) => Value) {
    if (documents !== this.#wanted.documents)
      this.#wanted = { documents, contents: nameFor(documents.map(({ key }) => key)) };
    const { contents } = this.#wanted;
    const database = new sqlite.Database(this.path);
    try {
      database.exec(
        `PRAGMA locking_mode = EXCLUSIVE; PRAGMA secure_delete = ON; PRAGMA cache_size = -32000; ${TABLES}`,
      );
      let revision = database.get("SELECT revision FROM state WHERE contents = ?", contents)?.revision;
      if (revision === undefined) {
        await update(database, documents, signal);
        revision = database.get("INSERT INTO state VALUES (?, hex(randomblob(16))) RETURNING *", contents)?.revision;
      }
      if (!this.#known || this.#known.revision !== revision)
        this.#known = { ...readContents(database, documents), revision };
      const { entries, isFull } = this.#known;
      return look({
        entries,
        isFull,
        rank(terms, count) {
          if (terms.length === 0) return [];
          // A term has only letters, digits and underscores, so none can end its quotes.
          const quoted = terms.map((term) => `"${term}"`);
          const rare = entries.size > COMMON ? quoted.filter((term) => !database.get(IS_COMMON, term)) : quoted;
          const best = (some: string[]) => (some.length > 0 ? database.all(RANKED, [some.join(" OR "), count]) : []);
          const rows = best(rare);
          return (rows.length === 0 && rare.length < quoted.length ? best(quoted) : rows).map(({ rowid }) => {
            const entry = entries.get(Number(rowid));
            if (entry === undefined) throw new DamagedIndex();
            return entry;
          });
        },
        read({ id, hash }) {
          const passage = passageSchema.parse(database.get("SELECT * FROM passages WHERE id = ?", id));
          if (hashOf(passage).toString("latin1") !== hash) throw new DamagedIndex();
          return passage;
        },
      });
    } finally {
      database.close();
    }
  }
}
