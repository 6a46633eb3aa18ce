// The real gateway and the supervisor's side of a question, with real clients and servers on loopback.
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { PutObjectCommand } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { HeldRequests, heldPath } from "../../src/engine/grants/held.js";
import { MAX_WAITING_REQUESTS } from "../../src/engine/grants/limits.js";
import { MAX_HELD_BYTES } from "../../src/exposed/gateway/limits.js";
import { PROTOCOL_3_0 } from "../../src/exposed/gateway/protocols/postgres/startup.js";
import { encode, int32 } from "../../src/exposed/gateway/protocols/postgres/wire.js";
import { MCP, makeTracker } from "../access/mcp-servers.js";
import { rulesOf } from "../access/rules.js";
import { awsRule, startAws } from "../aws/site.js";
import { API, listen, REAL, rule, sendRaw, startGateway, temporaryFolder, VERSIONS } from "../gateway/harness.js";
import { DB, hasPostgres, type Postgres, startPostgres } from "../support/postgres.js";
import { findTool } from "../support/tools.js";

const DEPLOY = `https://${API}/deploy`;

async function start({ withinMs, ...setting }: any = {}) {
  const [dir, said, bodies] = [await temporaryFolder(), [] as any[], [] as string[]];
  const run: any = {
    ...{ folder: { id: "run", dir }, listeners: {}, redact: String, progress() {}, async flush() {} },
    record: (event: any) => said.push(event),
  };
  const held = new HeldRequests(run, withinMs);
  const site = await startGateway({
    allow: [rule(API, { methods: ["GET", "PUT"] }), rule(API, { methods: ["POST"], paths: ["/deploy"], ask: true })],
    secretHeader: "authorization",
    handler: async (request, response) => response.end(`got ${bodies.push(await text(request))}`),
    asker: { askToSend: (asked: any, signal: AbortSignal) => held.ask(asked, { phase: "agent" }, signal) },
    ...setting,
  });
  const ofType = (type: string) => said.filter((event) => event.type === type);
  let taken = 0;
  /** Waits for the next question. */
  const next = async () => {
    const event = await vi.waitUntil(() => ofType("ask.held")[taken], { timeout: 30_000, interval: 5 });
    taken++;
    const answer = (allow: boolean, why?: string) => held.answer(event.request, allow, { by: "alice", why });
    return { ...event, text: readFileSync(heldPath(dir, event.request), "utf8"), answer };
  };
  return { ...site, bodies, next, asked: () => ofType("ask.held"), answers: () => ofType("ask.answered") };
}

test.for(VERSIONS)("with %s, a person sees what would be sent, and answers for that one request", async (version) => {
  const site = await start();
  const post = () =>
    site.curl(version, "-H", `authorization: Bearer ${site.placeholder}`, "-d", '{"to":"prod"}', `${DEPLOY}?tag=abc`);
  const first = post();
  const question = await site.next();
  expect(question.summary).toBe(`POST ${DEPLOY}, with API_KEY`);
  expect(question.text).toMatch(/^POST https:\/\/api.example.com\/deploy\?tag=abc\n.*\n\n\{"to":"prod"\}$/s);
  expect(question.text).toContain(`authorization: Bearer ${site.placeholder}`);
  expect((await site.curl(version, DEPLOY)).status).toBe(200);
  expect(site.upstream.requests).toMatchObject([{ method: "GET" }]);

  question.answer(true);
  expect((await first).status).toBe(200);
  expect(site.upstream.requests[1]).toMatchObject({
    url: "/deploy?tag=abc",
    headers: { authorization: `Bearer ${REAL}` },
  });
  expect(() => question.answer(true)).toThrow("is waiting");

  const second = post();
  (await site.next()).answer(false, "Not on a Friday");
  expect(await second).toMatchObject({
    status: 403,
    body: expect.stringContaining("alice refused it: Not on a Friday"),
  });
  expect(site.bodies).toEqual(["", '{"to":"prod"}']);
  expect(site.answers()).toMatchObject([{ answer: "approved", by: "alice" }, { answer: "refused" }]);
});

test("no answer in time is a denial, and so is having nobody to ask", async () => {
  const [slow, alone] = [await start({ withinMs: 20 }), await start({ asker: undefined })];
  expect(await slow.curl("-d", "x", DEPLOY)).toMatchObject({
    status: 403,
    body: expect.stringContaining("none answered"),
  });
  expect(slow.answers()).toMatchObject([{ answer: "expired" }]);
  expect((await alone.curl("-d", "x", DEPLOY)).body).toContain("there is none to ask");
  expect([...slow.resolved, ...alone.resolved]).toEqual([]);
});

test("a request whose client has gone can no longer be approved", async () => {
  const site = await start();
  const client = site.http2();
  const stream = client.request({ ":method": "POST", ":path": "/deploy" }).end("x");
  const question = await site.next();
  stream.close(8);
  await vi.waitUntil(() => site.answers().length > 0);
  expect(() => question.answer(true)).toThrow("is waiting");
  expect(site.answers()).toMatchObject([{ answer: "withdrawn" }]);
  expect(await site.journalled()).toMatchObject([{ verdict: "deny", reason: expect.stringContaining("withdrawn") }]);
  client.destroy();
});

test("nothing that was not shown is sent: no trailer, no overridden method, and no body too long to show", async () => {
  const site = await start();
  const head = `POST /deploy HTTP/1.1\r\nhost: ${API}\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n`;
  const trailers: object[] = [];
  const watched = await start({
    handler: (request: any, response: any) =>
      request.resume().on("end", () => response.end(`${trailers.push(request.trailers)}`)),
    http2: false,
  });
  watched
    .tls()
    .resume()
    .write(Buffer.from(`${head}2\r\n\xff\x00\r\n0\r\nx-target: prod\r\n\r\n`, "latin1"));
  const question = await watched.next();
  expect(question.text).toContain("[2 bytes that are not text, in base64]\n/wA=");
  question.answer(true);
  await watched.journalled();
  expect(trailers).toEqual([{}]);

  const overridden = site.curl("-X", "PUT", "-H", "x-http-method-override: POST", DEPLOY);
  (await site.next()).answer(false);
  expect((await overridden).status).toBe(403);
  writeFileSync(join(site.folder, "large"), "x".repeat(MAX_HELD_BYTES + 1));
  expect((await site.curl("-d", `@${site.folder}/large`, DEPLOY)).status).toBe(413);
  expect((await site.curl("-d", "x", "-H", "authorization: Bearer foreign", DEPLOY)).status).toBe(403);
  expect(site.asked()).toHaveLength(1);
  expect(site.upstream.requests).toEqual([]);
});

test("only so many requests wait at once", async () => {
  const site = await start();
  const client = site.http2();
  for (let sent = 0; sent <= MAX_WAITING_REQUESTS; sent++)
    client
      .request({ ":method": "POST", ":path": "/deploy" })
      .on("error", () => {})
      .end("x");
  expect(await site.journalled()).toMatchObject([{ verdict: "deny", reason: expect.stringContaining("already wait") }]);
  expect(site.asked()).toHaveLength(MAX_WAITING_REQUESTS);
  client.destroy();
});

test("a call to AWS waits under its meaning, and is signed once it is approved", async () => {
  const asked: any[] = [];
  const asker = { askToSend: async (held: any) => (asked.push(held) > 1 ? "alice refused it" : undefined) };
  const site = await startAws([awsRule({ services: ["s3"], access: "write", ask: true })], { asker });
  const put = () => site.s3().send(new PutObjectCommand({ Bucket: "notes", Key: "a.txt", Body: "the new text" }));
  await put();
  await expect(put()).rejects.toThrow("alice refused it");
  expect(asked[0]).toMatchObject({
    summary: expect.stringContaining("s3:PutObject"),
    text: expect.stringContaining("the new text"),
  });
  expect(asked[0].text).toContain(site.keyId);
  expect(site.upstream.requests).toHaveLength(1);
});

test.for(VERSIONS)("with %s, _method in a body is no way round a rule that names methods", async (version) => {
  const site = await start({
    allow: [rule(API), rule(API, { methods: ["DELETE"], paths: ["/deploy"], ask: true })],
    handler: async (request: any, response: any) =>
      text(request).then(
        (body) => response.end(`got ${site.bodies.push(body)}`),
        () => {},
      ),
  });
  const saved = (content: string | Buffer) => {
    writeFileSync(join(site.folder, "body"), content);
    return ["--data-binary", `@${site.folder}/body`];
  };
  for (const words of [
    ["-d", "a=1&_method=DELETE"],
    ["-d", "%5F%6dethod=delete", "-H", "content-type:"],
    ["-d", "+.method=delete"],
    ["-F", "_method=DELETE"],
    ["-d", '{"\\u005fmethod":"DELETE"}', "-H", "content-type: application/json"],
    [...saved(gzipSync("_method=DELETE")), "-H", "content-encoding: gzip"],
  ]) {
    const sent = site.curl(version, ...words, DEPLOY);
    (await site.next()).answer(false);
    expect((await sent).status).toBe(403);
  }
  const long = `a=${"x".repeat(4 * MAX_HELD_BYTES)}`;
  await site.curl(version, ...saved(`${long}&_method=DELETE`), DEPLOY);
  expect((await site.journalled(7)).at(-1)).toMatchObject({
    verdict: "deny",
    reason: expect.stringContaining("_method"),
  });
  expect(site.bodies).toEqual([]);

  await site.curl(version, ...saved(long), DEPLOY);
  await site.curl(version, "-d", "payment_method=card", DEPLOY);
  await site.curl(version, "-d", "_method=DELETE", `${DEPLOY}ments`);
  const approved = site.curl(version, "-d", "_method=DELETE&id=7", DEPLOY);
  (await site.next()).answer(true);
  await approved;
  expect(site.bodies).toEqual([long, "payment_method=card", "_method=DELETE", "_method=DELETE&id=7"]);
});

test("a call of an MCP tool waits with its arguments, and no list or other tool does", async () => {
  const tracker = makeTracker("2026-07-28");
  const server = { host: MCP, protocol: "mcp" };
  const allow = rulesOf({ ...server, tools: ["*"] }, { ...server, tools: ["delete_issue"], ask: true });
  const site = await start({ allow, handler: tracker.handler });
  const call = (name: string, id: number) => {
    const message = { jsonrpc: "2.0", id, method: "tools/call", params: { name, arguments: { id } } };
    const accept = "accept: application/json, text/event-stream";
    return site.curl("-H", accept, "-d", JSON.stringify(message), `https://${MCP}/mcp`);
  };
  await call("read_issue", 1);
  for (const [id, isAllowed, reply] of [
    [2, false, /"id":2,"error".*alice refused it/],
    [3, true, /delete_issue 3/],
  ] as const) {
    const calling = call("delete_issue", id);
    const question = await site.next();
    expect(question.summary).toBe(`tools/call delete_issue on ${MCP}`);
    expect(question.text).toContain(`"arguments":{"id":${id}}`);
    expect(tracker.done).toEqual(["read_issue 1"]);
    question.answer(isAllowed);
    expect((await calling).body).toMatch(reply);
  }
  expect(tracker.done).toEqual(["read_issue 1", "delete_issue 3"]);
  expect(site.asked()).toHaveLength(2);
});

test("a write to Kubernetes waits under its meaning, and a refusal is a Status", async () => {
  const cluster = { host: API, protocol: "kubernetes", namespaces: ["shop"] };
  const site = await start({
    allow: rulesOf(cluster, { ...cluster, verbs: ["patch"], resources: ["pods"], ask: true }),
  });
  const [pod, change] = [`https://${API}/api/v1/namespaces/shop/pods/web`, '{"metadata":{"labels":{"a":"b"}}}'];
  for (const url of [`https://${API}/api`, pod]) expect((await site.curl(url)).status).toBe(200);
  const patch = async (isAllowed: boolean) => {
    const sent = site.curl("-X", "PATCH", "-H", `authorization: Bearer ${site.placeholder}`, "-d", change, pod);
    const question = await site.next();
    expect(question.summary).toBe(`patch pods web in shop on ${API}, with API_KEY`);
    expect(question.text).toContain(change);
    question.answer(isAllowed);
    return sent;
  };
  const refusal = { kind: "Status", reason: "Forbidden", message: expect.stringContaining("alice refused it") };
  expect(JSON.parse((await patch(false)).body)).toMatchObject(refusal);
  expect((await patch(true)).status).toBe(200);
  expect(site.bodies).toEqual(["", "", change]);
  expect(site.upstream.requests.at(-1)?.headers.authorization).toBe(`Bearer ${REAL}`);
});

test("each TCP connection waits", async () => {
  const port = await listen(createServer((socket) => socket.on("data", (bytes) => socket.end(`echo ${bytes}`))));
  const site = await start({ allow: [rule(API, { protocol: "tcp", port, ask: true })] });
  const entrance = await site.expose(API, port);
  for (const [allow, reply] of [
    [false, ""],
    [true, "echo hi"],
  ] as const) {
    const sending = sendRaw(
      connect(entrance, "127.0.0.1").on("error", () => {}),
      "hi",
    );
    const question = await site.next();
    expect(question.summary).toBe(`a TCP connection to ${API}:${port}`);
    expect(site.dialled).toEqual([]);
    question.answer(allow);
    expect(await sending).toBe(reply);
  }
});

describe.skipIf(!hasPostgres)("with real PostgreSQL", () => {
  let postgres: Postgres;
  beforeAll(async () => {
    postgres = await startPostgres();
    await postgres.sql(
      "create role app login password 'real-pw-7c1e'; create table notes (text text); grant all on notes to app;",
    );
  });
  afterAll(() => postgres?.[Symbol.asyncDispose]());

  async function open(access = "write") {
    const site = await start({
      allow: [rule(DB, { protocol: "postgres", port: postgres.port, access, ask: true })],
      secrets: [{ name: "DB_PASSWORD", user: "app", value: "real-pw-7c1e", hosts: [DB] }],
      upstream: { ca: postgres.ca },
    });
    const port = await site.expose(DB, postgres.port);
    const env = { PGHOST: DB, PGHOSTADDR: "127.0.0.1", PGPORT: `${port}`, PGDATABASE: "postgres", PGUSER: "x" };
    const psql = (input: string) =>
      execa(findTool("psql")!, ["-XqAtw"], { env, input, extendEnv: false, reject: false, all: true });
    const begin = encode("", int32(PROTOCOL_3_0), "user", "x", "database", "postgres", "");
    const raw = (...messages: Buffer[]) =>
      sendRaw(connect(port, "127.0.0.1"), Buffer.concat([begin, ...messages]).toString("latin1"));
    return { ...site, psql, raw };
  }
  const int16 = (value: number) => int32(value).subarray(2);
  const parse = (name: string, sql: string) => encode("P", name, sql, int16(0));
  const run = (name: string, ...values: string[]) => [
    encode(
      "B",
      "",
      name,
      int16(0),
      int16(values.length),
      ...values.flatMap((each) => [int32(each.length), Buffer.from(each)]),
      int16(0),
    ),
    ...[encode("E", "", int32(0)), encode("S")],
  ];

  test("each statement waits, with its parameters", async () => {
    const site = await open();
    const session = site.psql("insert into notes values ('yes'); insert into notes values ('no');");
    for (const word of ["yes", "no"]) {
      const question = await site.next();
      expect(question.text).toContain(`insert into notes values ('${word}');`);
      question.answer(word === "yes");
    }
    expect((await session).all).toContain("alice refused it");

    const extended = site.raw(parse("", "insert into notes values ($1)"), ...run("", "bound"));
    const question = await site.next();
    expect(question.text).toBe('insert into notes values ($1)\n$1 = "bound"');
    question.answer(true);
    await extended;
    expect(await postgres.sql("select string_agg(text, ' ') from notes")).toContain("yes bound");
  });

  test("a parse that the server skips cannot disguise the statement that a bind runs", async () => {
    const site = await open();
    const skipped = [encode("D", "Snone"), parse("", "select 'harmless'"), encode("S")];
    const session = site.raw(parse("", "delete from notes"), encode("S"), ...skipped, ...run(""));
    const question = await site.next();
    expect(question.text).toContain("delete from notes");
    question.answer(false);
    expect(await session).toContain("alice refused it");
  });

  test("nobody is asked about a write that a read-only rule refuses", async () => {
    const site = await open("read");
    const session = site.psql("delete from notes; select 6 * 7;");
    const question = await site.next();
    expect(question.text).toContain("select 6 * 7");
    question.answer(true);
    expect((await session).stdout).toBe("42");
    expect(site.asked()).toHaveLength(1);
  });
});
