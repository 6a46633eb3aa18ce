import { randomBytes } from "node:crypto";
import {
  appendFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { loadSigningKey } from "../../src/attest/receipt/keys.js";
import { parsePublicKeys } from "../../src/attest/receipt/public-keys.js";
import { packagePath } from "../../src/base/places.js";
import { openEntry, sealEntry } from "../../src/fleet/entry.js";
import { FolderReader } from "../../src/fleet/folder-reader.js";
import { MAX_ENTRY_PAYLOAD_BYTES } from "../../src/fleet/limits.js";
import { applyEntry, positionSchema, START } from "../../src/fleet/log.js";
import { lookSchema } from "../../src/fleet/refresh.js";
import { parseRequest } from "../../src/fleet/request.js";
import { makeTempFolder } from "../support/repos.js";
import { heldTurn } from "./ownership.js";

const folder = makeTempFolder();
afterAll(() => folder[Symbol.asyncDispose]());
const [key, otherKey] = ["one", "two"].map((name) => loadSigningKey(join(folder.path, name))) as any[];
const id = "0mjl8x2k1abc123";
const slot = { id, seq: 1, prev: START.hash };
const turn = heldTurn(id);
const entryOf = (changes: any[]) => ({ time: "2026-01-01T00:00:00.000Z", turn, notices: [], changes });
const writing = (name: string) => entryOf([{ name, offset: 0, bytes: Buffer.from("text") }]);

test("an entry counts only under a trusted key, unchanged, and in its own place", async () => {
  const sealed = await sealEntry(writing("logs/agent.log"), slot, key);
  expect(openEntry(sealed, slot, [otherKey.public, key.public])).toEqual(writing("logs/agent.log"));
  expect(() => openEntry(sealed, slot, [otherKey.public])).toThrow(/not trusted/);
  const another = await sealEntry(writing("logs/gate.log"), slot, key);
  const spliced = Buffer.concat([sealed.subarray(0, sealed.indexOf("\n")), another.subarray(another.indexOf("\n"))]);
  for (const [bytes, place] of [
    [spliced, slot],
    [Buffer.from("not an entry"), slot],
    [sealed, { ...slot, seq: 2 }],
    [sealed, { ...slot, prev: "1".repeat(64) }],
    [sealed, { ...slot, id: "0mjl8x2k1abc124" }],
  ] as const) {
    expect(() => openEntry(bytes, place, [key.public])).toThrow(/not as a worker writes one/);
  }
});

test.for([
  "../outside",
  "logs/../../outside",
  "/tmp/outside",
  "logs//agent.log",
  "logs\\..\\..\\outside",
  "",
  ".lock",
  "cancel",
  "scratch/source/config",
  "repo.git",
  "repo.git/config",
  "REPO.GIT/config",
  "repo.git/hooks/pre-push",
  "repo.git/objects/info/alternates",
])("a name from the store cannot leave the run's folder or steer git: %j", async (name) => {
  const sealed = await sealEntry(writing(name), slot, key);
  expect(() => openEntry(sealed, slot, [key.public])).toThrow(/not as a worker writes one/);
});

test("a folder's changes, replayed, give the folder, without its base, scratch or links", async () => {
  const [from, to] = [join(folder.path, "from"), join(folder.path, "to")];
  const put = (name: string, content: string | Buffer) => {
    mkdirSync(dirname(join(from, name)), { recursive: true });
    writeFileSync(join(from, name), content);
  };
  const reader = new FolderReader(from);
  const copy = async () => {
    const batches = [...reader.changes()].map(({ changes }) => changes);
    for (const changes of batches) await applyEntry(to, entryOf(changes));
    return batches;
  };
  const large = randomBytes(MAX_ENTRY_PAYLOAD_BYTES + 10);
  const kept = {
    "receipt.json": "long receipt",
    "journal.jsonl": "one\n",
    "logs/empty.log": "",
    "repo.git/objects/pack/pack-new.pack": large,
    [`repo.git/objects/lfs/${"a".repeat(40)}`]: "which blob holds the contents",
  };
  const local = {
    "scratch/token": "x",
    "repo.git/objects/pack/pack-base.pack": "x",
    "repo.git/base-packs": "pack-base\n",
    "repo.git/packed-refs": "",
  };
  for (const [name, content] of Object.entries({ ...kept, ...local })) put(name, content);
  symlinkSync(join(folder.path, "one/keys/signing.pem"), join(from, "link"));

  const first = await copy();
  expect(first).toHaveLength(2);
  expect(first[1]!.map(({ name }) => name).slice(-2)).toEqual(["journal.jsonl", "receipt.json"]);
  for (const [name, content] of Object.entries(kept))
    expect(readFileSync(join(to, name)).equals(Buffer.from(content))).toBe(true);
  for (const name of [...Object.keys(local), "link"]) expect(existsSync(join(to, name))).toBe(false);
  expect(await copy()).toEqual([[]]);

  appendFileSync(join(from, "journal.jsonl"), "two\n");
  put("receipt.json", "short");
  rmSync(join(from, "logs/empty.log"));
  expect((await copy())[0]).toContainEqual({ name: "journal.jsonl", offset: 4, bytes: Buffer.from("two\n") });
  expect(readFileSync(join(to, "journal.jsonl"), "utf8")).toBe("one\ntwo\n");
  expect(readFileSync(join(to, "receipt.json"), "utf8")).toBe("short");
  expect(readdirSync(join(to, "logs"))).toEqual([]);
});

test("a link that an inspector left leads no read and no write out of the quarantine", async () => {
  const [dir, outside] = [join(folder.path, "linked"), join(folder.path, "outside")];
  const inRepository = (name: string) => join(dir, "repo.git", name);
  const name = "repo.git/objects/pack/pack-a.pack";
  for (const path of [join(outside, "pack"), inRepository("objects/pack")]) mkdirSync(path, { recursive: true });
  for (const file of ["packed-refs", "base-packs"]) writeFileSync(inRepository(file), "");
  writeFileSync(join(outside, "pack/pack-a.pack"), "another run's");
  const reader = new FolderReader(dir);
  writeFileSync(join(dir, name), "its own");
  expect([...reader.changes()]).toMatchObject([{ changes: [{ name }] }]);

  rmSync(inRepository("objects"), { recursive: true });
  symlinkSync(outside, inRepository("objects"));
  symlinkSync(join(outside, "config"), inRepository("config"));
  expect([...reader.changes()]).toMatchObject([{ changes: [{ name, bytes: Buffer.alloc(0) }] }]);
  await applyEntry(dir, entryOf([{ name, offset: 0, bytes: Buffer.from("new") }]));
  expect(readFileSync(join(dir, name), "utf8")).toBe("new");
  expect(readFileSync(join(outside, "pack/pack-a.pack"), "utf8")).toBe("another run's");
  expect(readdirSync(outside)).toEqual(["pack"]);
});

test("what version 1 stored can still be read", () => {
  const sample = (name: string) => readFileSync(packagePath("test/samples/v1/fleet", name));
  const keys = parsePublicKeys(sample("worker.pub").toString(), "the sample");
  expect(openEntry(sample("entry"), slot, keys)).toEqual(writing("logs/agent.log"));
  expect(parseRequest(sample("request.json"), id).order).toMatchObject({ action: "run", prompt: "Fix it." });
  expect(positionSchema.parse(JSON.parse(`${sample("position.json")}`)).answers).toEqual({ [id]: null });
  expect(lookSchema.parse(JSON.parse(`${sample("last-look.json")}`)).open).toEqual([id]);
  expect(() => parseRequest(Buffer.from('{"version":2}'), id)).toThrow(/not one that this Mayfly can read/);
});
