import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Secret } from "../../src/base/secret.js";
import { Audit } from "../../src/exposed/gateway/audit.js";
import { Refusal } from "../../src/exposed/gateway/messages.js";
import { PostgresSession } from "../../src/exposed/gateway/protocols/postgres/session.js";
import { StreamRecord } from "../../src/exposed/gateway/protocols/stream-record.js";
import { Scrubber } from "../../src/secrets/scrubber.js";
import {
  bytes,
  type Cuts,
  chunked,
  cuts,
  edits,
  leakyPayload,
  masked,
  mutated,
  peer,
  runs,
  SECRET,
  textOf,
  UNCUT,
} from "./fuzzing.js";

const TARGET = { host: "db.example.com", protocol: "postgres", port: 5432 };

// The tests write and read the protocol themselves, so that a mistake in wire.ts is not made on both sides.
function message(type: string, ...parts: (string | Buffer)[]): Buffer {
  const whole = Buffer.concat([`${type}size`, ...parts].map((part) => Buffer.from(part)));
  whole.writeInt32BE(whole.length - type.length, type.length);
  return whole;
}

/** Leaves out a last one that is cut short, as its reader would never act on it. */
function messagesIn(stream: Buffer): { type: string; body: Buffer }[] {
  const end = stream.length < 5 ? Number.POSITIVE_INFINITY : 1 + stream.readUInt32BE(1);
  if (end > stream.length) return [];
  return [
    { type: stream.toString("latin1", 0, 1), body: stream.subarray(5, end) },
    ...messagesIn(stream.subarray(end)),
  ];
}

const startOf = (...words: string[]) => message("", "\0\x03\0\0", ...words.map((word) => `${word}\0`), "\0");
const START = startOf("user", "app", "database", "shop");
const LOGGED_IN = message("R", "\0\0\0\0");

/** One session, between a client and a server that each send these bytes. */
async function converse(fromClient: Buffer, fromServer: Buffer, where: Cuts, { serverHangsUp = false } = {}) {
  const client = peer(chunked(fromClient, where));
  const server = peer(chunked(fromServer, where), { waitsForEnd: !serverHangsUp });
  const events: any[] = [];
  const scrubber = new Scrubber([new Secret(SECRET)]);
  const audit = new Audit((event) => events.push(event), scrubber.redact.bind(scrubber), expect.unreachable);
  const record = new StreamRecord({ ...TARGET, connection: 1 } as any, audit, undefined);
  const close = vi.spyOn(record, "close");
  const context: any = {
    audit,
    policy: {
      allow: [{ ...TARGET, database: "shop", access: "write", origin: "mayfly.yaml:1" }],
      deny: [],
      key: "network.allow",
    },
    broker: { secrets: [{ name: "DB", user: "app", hosts: [TARGET.host], value: new Secret(SECRET) }] },
    credentials: { scrubber },
    upstream: { openStream: async () => server.socket },
    cancelKeys: new Set(),
    stopped: new AbortController().signal,
  };
  await new PostgresSession(context, client.socket, record).serve();
  const failure: any = close.mock.calls[0]?.[0];
  // Anything else, such as a RangeError, is a parser that lost its place.
  if (failure !== undefined) expect([Error, Refusal]).toContain(failure.constructor);
  const statements = events.filter(({ type, verdict }) => type === "db.statement" && verdict === "allow");
  return { toClient: client.received(), toServer: server.received(), events, statements, failure };
}

const sql = textOf(["select 1", ";", " ", "'", "é", "😀", "\n", "--", "Q", "\x05"]);
const name = fc.constantFrom("", "s1", "é");
const clientMessages = fc
  .array(
    fc.oneof(
      sql.map((text) => message("Q", `${text}\0`)),
      fc.tuple(name, sql).map(([name, text]) => message("P", `${name}\0${text}\0\0\0`)),
      fc
        .tuple(name, name, fc.constantFrom(6, 1020, 1500))
        .map(([portal, name, dataBytes]) => message("B", `${portal}\0${name}\0`, Buffer.alloc(dataBytes))),
      bytes(8).map((rest) => message("F", "\0\0\x01\x02", rest)),
      // Data that looks like a query must not be taken for one.
      fc.oneof(bytes(20), fc.constant(message("Q", "drop\0"))).map((data) => message("d", data)),
      fc.constantFrom(..."CDEHSXcf").map((type) => message(type)),
    ),
    { minLength: 1, maxLength: 6 },
  )
  .map((messages) => Buffer.concat(messages));

/** What a server would run on getting these bytes. */
const statementsIn = (stream: Buffer) =>
  messagesIn(stream).flatMap(({ type, body }): object[] => {
    const [first, second] = body.toString().split("\0");
    if (type === "Q") return [{ kind: "query", statement: first }];
    if (type === "P") return [{ kind: "prepare", statement: second, ...(first && { name: first }) }];
    if (type === "B") return [{ kind: "execute", ...(second && { name: second }) }];
    return type === "F" ? [{ kind: "call", statement: `function ${body.readUInt32BE()}` }] : [];
  });

test("a client's messages reach the server unchanged and journalled, however they are cut", async () => {
  const property = fc.asyncProperty(clientMessages, cuts, async (messages, where) => {
    const sent = Buffer.concat([START, messages]);
    const { toServer, statements, failure } = await converse(sent, LOGGED_IN, where);
    expect([failure, toServer.toString("hex")]).toEqual([undefined, sent.toString("hex")]);
    expect(statements).toMatchObject(statementsIn(messages));
  });
  await fc.assert(property, runs(150));
});

test("damaged messages bring the server no statement that is not in the journal", async () => {
  const property = fc.asyncProperty(clientMessages, edits, cuts, async (messages, changes, where) => {
    const sent = Buffer.concat([START, mutated(messages, changes)]);
    const { toServer, statements } = await converse(sent, LOGGED_IN, where);
    expect(toServer.equals(sent.subarray(0, toServer.length))).toBe(true);
    const relayed = toServer.subarray(START.length);
    for (const { type } of messagesIn(relayed)) expect("QPBFdCDEHSXcf").toContain(type);
    const run = statementsIn(relayed);
    expect(statements.slice(0, run.length)).toMatchObject(run);
    expect((await converse(sent, LOGGED_IN, UNCUT)).statements).toEqual(statements);
  });
  await fc.assert(property, runs(300));
});

test("whatever a client starts with, the server is asked only for the granted user and database", async () => {
  const word = fc.constantFrom("user", "database", "shop", "other", "options", "replication", "_pq_.a", "", "é");
  const start = fc
    .tuple(fc.array(fc.tuple(word, word), { maxLength: 3 }), fc.nat(3), fc.option(edits, { freq: 2 }))
    .map(([pairs, at, changes]) => {
      const sound = startOf(...pairs.slice(0, at).flat(), "database", "shop", ...pairs.slice(at).flat());
      return changes ? mutated(sound, changes) : sound;
    });
  let opened = 0;
  const property = fc.asyncProperty(start, cuts, async (sent, where) => {
    const { toServer } = await converse(sent, LOGGED_IN, where);
    if (toServer.length === 0) return;
    opened++;
    const words = toServer.toString("utf8", 8, toServer.readInt32BE()).split("\0");
    expect(words.splice(0, 4)).toEqual(["user", "app", "database", "shop"]);
    expect(words.splice(-2)).toEqual(["", ""]);
    expect(words.length % 2).toBe(0);
    for (const key of words.filter((_, at) => at % 2 === 0)) {
      expect(key).not.toMatch(/^(user|database|replication|_pq_\..*|)$/);
    }
  });
  await fc.assert(property, runs(300));
  expect(opened).toBeGreaterThan(30);
});

test("a start is malformed unless it is pairs of strings and a closing NUL", async () => {
  const property = fc.asyncProperty(textOf(["\0", ",", "a"]), async (body) => {
    const { failure } = await converse(message("", "\0\x03\0\0", body), LOGGED_IN, UNCUT);
    expect(/does not speak/.test(failure.denial.reason)).toBe(!/^([^\0]+\0[^\0]*\0)*\0$/.test(body));
  });
  await fc.assert(property, runs(100));
});

test("a lone comma does not pass for the end of a start", async () => {
  const { failure } = await converse(message("", "\0\x03\0\0,"), LOGGED_IN, UNCUT);
  expect(failure.denial.reason).toContain("does not speak");
});

const replies = fc.array(fc.tuple(fc.constantFrom(..."DENSTd"), leakyPayload), { minLength: 1, maxLength: 4 });

test("a server's replies reach the client with only the password masked, however they are cut", async () => {
  const property = fc.asyncProperty(replies, cuts, async (sent, where) => {
    const streamOf = (change: (body: Buffer) => Buffer) =>
      Buffer.concat([LOGGED_IN, ...sent.map(([type, body]) => message(type, change(body)))]);
    const { toClient } = await converse(START, streamOf(Buffer.from), where);
    expect(toClient.toString("latin1")).toBe(streamOf(masked).toString("latin1"));
  });
  await fc.assert(property, runs(150));
});

test("a damaged log-in or reply shows the password neither to the client nor in the journal", async () => {
  const login = fc.constantFrom(
    LOGGED_IN,
    Buffer.concat([message("R", "\0\0\0\x03"), LOGGED_IN]),
    Buffer.concat([message("R", "\0\0\0\x0aSCRAM-SHA-256\0\0"), message("R", "\0\0\0\x0br=a,s=b,i=1"), LOGGED_IN]),
    message("E", `SFATAL\0Mwrong password ${SECRET}\0\0`),
  );
  const property = fc.asyncProperty(login, replies, edits, cuts, async (first, rest, changes, where) => {
    const sent = mutated(Buffer.concat([first, ...rest.map(([type, body]) => message(type, body))]), changes);
    const { toClient, events } = await converse(START, sent, where, { serverHangsUp: true });
    for (const { body } of messagesIn(toClient)) expect(body.includes(SECRET)).toBe(false);
    expect(JSON.stringify(events)).not.toContain(SECRET);
  });
  await fc.assert(property, runs(300));
});
