import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { loadSigningKey } from "../../src/attest/receipt/keys.js";
import { packagePath } from "../../src/base/places.js";
import { serveAssignment } from "../../src/fleet/assignment.js";
import { MAX_REQUEST_AGE_MS } from "../../src/fleet/limits.js";
import { appendEntry, START } from "../../src/fleet/log.js";
import { admitRequest, newTicket, storeRequest } from "../../src/fleet/request.js";
import { parseSenders } from "../../src/fleet/senders.js";
import { newRunId } from "../../src/journal/store.js";
import { BOB } from "../support/identities.js";
import { makeTempFolder } from "../support/repos.js";
import { heldTurn } from "./ownership.js";

const folder = makeTempFolder();
afterAll(() => folder[Symbol.asyncDispose]());
const place = (name: string) => join(folder.path, name);
const pemOf = (name: string) => loadSigningKey(place(name)).public.pem;
writeFileSync(place("keys"), pemOf("server"));
writeFileSync(place("senders"), `# alice@example.com\n${pemOf("alice")}`);

const objects = new Map<string, Buffer>();
const create = async (name: string, bytes: Buffer) => !objects.has(name) && Boolean(objects.set(name, bytes));
const store: any = { get: async (name: string) => objects.get(name), create, settle: create, remove: async () => {} };
const settings = { keys: place("keys"), senders: place("senders"), store: { bucket: "fleet", prefix: "" } };
const machine = (name: string, more = {}): any => ({
  store,
  places: { home: place(name) },
  settings: { ...settings, ...more },
});
const approval = { version: 1, queue: "q", order: { action: "approve", by: "bob", identity: BOB } } as const;

async function send(sender: any, request: any = approval, ticket = newTicket(newRunId())) {
  await storeRequest(sender, ticket, request);
  return ticket;
}
const admit = (ticket: string) => admitRequest(machine("worker"), ticket);

test("a server's word on who asks is taken, and a person's key speaks only for that person", async () => {
  expect(await admit(await send(machine("server")))).toEqual(approval);
  const order = { identity: { issuer: "mayfly:fleet.senders", name: "alice@example.com" } };
  expect(await admit(await send(machine("alice")))).toMatchObject({ order });
});

test("a request counts only under a known key, unchanged, in its own place, and for a few days", async () => {
  const ticket = await send(machine("server"));
  const stored = objects.get(`requests/${ticket}`)!;
  const placed = (bytes: Buffer | string, name = newTicket(newRunId())) =>
    objects.set(`requests/${name}`, Buffer.from(bytes)) && name;
  const refusalOf = async (name: string) => ((await admit(name)) as Error).message;
  expect(await refusalOf(await send(machine("stranger")))).toMatch(/which the worker does not know/);
  expect(await refusalOf(placed(JSON.stringify(approval)))).toMatch(/is not signed/);
  expect(await refusalOf(placed(stored))).toMatch(/not as its sender signed it/);
  const elsewhere = machine("server", { store: { bucket: "fleet", prefix: "other/" } });
  expect(await refusalOf(await send(elsewhere))).toMatch(/not as its sender signed it/);
  expect(await refusalOf(placed(`${stored}`.replace('"bob"', '"eve"'), ticket))).toMatch(/not as its sender signed it/);
  expect(await admit(placed(stored, ticket))).toEqual(approval);
  using _later = vi.spyOn(Date, "now").mockReturnValue(Date.now() + MAX_REQUEST_AGE_MS + 60_000);
  expect(await refusalOf(ticket)).toMatch(/too long ago/);
});

test("the same request may come again from another machine, and no other under its ticket", async () => {
  const ticket = await send(machine("alice"));
  await send(machine("server"), approval, ticket);
  expect(await admit(ticket)).toMatchObject({ order: { identity: { name: "alice@example.com" } } });
  await expect(send(machine("alice"), { ...approval, queue: "other" }, ticket)).rejects.toMatchObject({
    code: "run_exists",
  });
});

test("each sender's key needs a name, and two keys under one name are one person's", () => {
  const [laptop, desk] = parseSenders(`# Team\n\n# Al\n${pemOf("alice")}\n#al \r\n${pemOf("server")}`, "f");
  expect([laptop?.identity?.subject, desk?.identity?.subject]).toEqual(["al", "al"]);
  for (const text of [pemOf("alice"), `#\n${pemOf("alice")}`, `# a\n${pemOf("alice")}${pemOf("server")}`])
    expect(() => parseSenders(text, "f")).toThrow(/has no name on the line above it/);
});

test("a stored request of version 2 is still admitted", async () => {
  const sample = (name: string) => packagePath("test/samples/v2/fleet", name);
  const ticket = "0mjl8x2k1abc123-0123456789ab";
  objects.set(`requests/${ticket}`, readFileSync(sample("request")));
  using _then = vi.spyOn(Date, "now").mockReturnValue(0);
  expect(await admitRequest(machine("worker", { keys: sample("server.pub") }), ticket)).toEqual(approval);
});

test("a worker goes on only from a log that has what the sender, an earlier try and Temporal knew of", async () => {
  const id = newRunId();
  const turn = heldTurn(id);
  const entry = { time: new Date().toISOString(), turn, changes: [], notices: [] };
  const { seq, hash } = await appendEntry(store, id, START, entry, loadSigningKey(place("worker")));
  const [kept, deleted, replaced] = [
    { seq, hash },
    { seq: 2, hash },
    { seq, hash: "1".repeat(64) },
  ];
  const verdictOn = async ({ after, heard, served = [], missed = [] }: any) => {
    const ticket = await send(machine("server"), { ...approval, after }, newTicket(id));
    const dispatcher = { isOpen: async () => true, recall: async () => ({ served, missed }) };
    const assignment = { ticket, attempt: 1, patienceMs: 1, signal: new AbortController().signal, heard };
    return serveAssignment({ fleet: machine("worker"), dispatcher, say: () => {} } as any, assignment);
  };
  // The log is accepted, and shows that another request holds the run.
  expect(await verdictOn({ after: kept, heard: kept, missed: [kept] })).toBe("busy");
  for (const known of [{ after: deleted }, { after: replaced }, { served: [id] }, { missed: [deleted] }])
    expect(await verdictOn(known)).toBe("rolled_back");
  expect(await verdictOn({ heard: deleted })).toEqual({ missed: deleted });
});
