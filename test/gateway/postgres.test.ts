import { writeFileSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { TLSSocket } from "node:tls";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { TrafficBudget } from "../../src/engine/budgets/traffic.js";
import { createAuthority } from "../../src/exposed/gateway/authority.js";
import { MAX_STATEMENT_BYTES } from "../../src/exposed/gateway/limits.js";
import { CANCEL_REQUEST, PROTOCOL_3_0, SSL_REQUEST } from "../../src/exposed/gateway/protocols/postgres/startup.js";
import { encode, int32 } from "../../src/exposed/gateway/protocols/postgres/wire.js";
import { DB, hasPostgres, type Postgres, startPostgres } from "../support/postgres.js";
import { findTool } from "../support/tools.js";
import { listen, rule, sendRaw, startGateway } from "./harness.js";

const PASSWORD = "real-pw 7c1e/9b!";
const LOGIN = { name: "DB_PASSWORD", user: "app", value: PASSWORD, hosts: [DB] };
const START = encode("", int32(PROTOCOL_3_0), "user", "x", "database", "postgres", "");

describe.skipIf(!hasPostgres)("with real PostgreSQL", () => {
  let postgres: Postgres;
  beforeAll(async () => {
    postgres = await startPostgres({ hba: ["hostssl all plain 127.0.0.1/32 password"] });
    await postgres.sql(`create role app login replication password '${PASSWORD}';
      create role plain login password '${PASSWORD}';
      grant all on schema public to app;
      create table leak as select '${PASSWORD}' as value; grant select on leak to app;`);
  });
  afterAll(() => postgres?.[Symbol.asyncDispose]());

  async function start({ port = postgres.port, database, host = DB, ...setting }: any = {}) {
    const site = await startGateway({
      allow: [rule(host, { protocol: "postgres", port, database, access: "write" })],
      secrets: [LOGIN],
      upstream: { ca: postgres.ca },
      ...setting,
    });
    const entrance = await site.expose(host, port);
    const env = { PGHOST: host, PGHOSTADDR: "127.0.0.1", PGPORT: `${entrance}`, PGDATABASE: "postgres", PGUSER: "x" };
    const client = (program: string, words: string[], more = {}) =>
      execa(findTool(program)!, words, { env, extendEnv: false, reject: false, all: true, ...more });
    return {
      ...site,
      client,
      psql: (sql: string, target = "") => client("psql", ["-XqAtw", "-d", target || "postgres"], { input: sql }),
      raw: (...messages: Buffer[]) =>
        sendRaw(connect(entrance, "127.0.0.1"), Buffer.concat(messages).toString("latin1")),
      statements: () => site.ofType("db.statement").map(({ kind, statement }) => `${kind} ${statement}`.trim()),
    };
  }

  test.for(["disable", "require", "verify-full"])("psql with sslmode=%s is logged in, over TLS", async (mode) => {
    const site = await start();
    const sql = "select current_user, ssl from pg_stat_ssl where pid = pg_backend_pid();";
    expect((await site.psql(sql, `user=postgres sslmode=${mode} sslrootcert=${site.caFile}`)).all).toBe("app|t");
    await site.journalled(1, "net.close");
    expect(site.events).toMatchObject([
      { type: "net.open", verdict: "allow", host: DB, protocol: "postgres", database: "postgres", user: "app" },
      { type: "secret.used", name: "DB_PASSWORD", host: DB },
      { type: "db.statement", verdict: "allow", kind: "query", statement: sql, connection: 1 },
      { type: "net.close", connection: 1 },
    ]);
    expect(site.events.at(-1).error).toBeUndefined();
  });

  test("the user that a client names picks among log-ins, and a password is sent whole if asked for", async () => {
    const site = await start({ secrets: [LOGIN, { ...LOGIN, name: "OTHER", user: "plain" }] });
    for (const [asked, user] of Object.entries({ OTHER: "plain", plain: "plain", postgres: "app" })) {
      expect((await site.psql("select current_user", `user=${asked}`)).all).toBe(user);
    }
  });

  test("the password is scrubbed from rows, errors and COPY, and redacted in the journal", async () => {
    const site = await start();
    const { all } = await site.psql(`select value from leak; select value::int from leak; copy leak to stdout;
      select repeat('x', 16370) || value from leak; select '${PASSWORD}'; alter role plain password 'hunter2';`);
    expect(all).not.toContain(PASSWORD);
    expect(String(all).split("*".repeat(PASSWORD.length))).toHaveLength(6);
    expect(site.statements().slice(-2)).toEqual([
      "query select '[secret]';",
      "query alter role plain password '[redacted]';",
    ]);
  });

  test("the extended protocol and function calls are journalled", async () => {
    const site = await start();
    const script = join(site.folder, "script.sql");
    writeFileSync(script, "\\set n 41\nselect :n + 1;\n");
    expect((await site.client("pgbench", ["-n", "-M", "prepared", "-t", "2", "-f", script])).exitCode).toBe(0);
    expect(site.statements()).toEqual(["prepare select $1 + 1;", "execute", "execute"]);
    const [prepared, executed] = site.ofType("db.statement");
    expect([prepared.name, executed.name]).toEqual([expect.stringMatching(/^P/), prepared.name]);
    expect((await site.psql(`\\lo_import ${script}`)).exitCode).toBe(0);
    expect(site.statements()).toContainEqual(expect.stringMatching(/^call function \d+$/));
  });

  test("COPY streams both ways, past the cap on a statement", async () => {
    const site = await start();
    const rows = `${"r".repeat(99)}\n`.repeat(30_000);
    const { stdout } = await site.psql(
      `create temp table t (a text); copy t from stdin;\n${rows}\\.\ncopy t to stdout;`,
    );
    expect(`${stdout}\n` === rows).toBe(true);
    expect((await site.journalled(1, "net.close"))[0].bytesUp).toBeGreaterThan(rows.length);
  });

  test("padding hides nothing from the journal, and a statement over the cap is never sent", async () => {
    const site = await start();
    const padded = (bytes: number, word: string) => `select /*${" ".repeat(bytes)}*/ '${word}';`;
    expect((await site.psql(padded(20_000, "tail"))).all).toBe("tail");
    const parts = site.ofType("db.statement");
    expect(parts.map(({ statement }) => statement).join("")).toBe(padded(20_000, "tail"));
    expect(parts.at(-1)).toMatchObject({ part: 3, parts: 3 });
    expect((await site.psql(padded(MAX_STATEMENT_BYTES, "too-long"))).exitCode).not.toBe(0);
    expect(site.ofType("db.statement").at(-1)).toMatchObject({
      verdict: "deny",
      reason: expect.stringContaining("1MiB"),
    });
    expect(postgres.log()).not.toContain("too-long");
  });

  test("a statement that cannot be journalled is never sent", async () => {
    const onEvent = ({ statement }: any) => {
      if (statement?.includes("unrecorded")) throw new Error("disk full");
    };
    const site = await start({ onEvent });
    expect((await site.psql("select 'kept'; select 'unrecorded';")).stdout).toBe("kept");
    expect(postgres.log()).not.toContain("unrecorded");
  });

  test("Ctrl-C cancels a query, and a made-up key cancels nothing", async () => {
    const site = await start();
    const psql = site.client("psql", ["-Xw", "-c", "select pg_sleep(200)"]);
    const running = "select count(*) from pg_stat_activity where wait_event = 'PgSleep'";
    await expect.poll(() => postgres.sql(running), { timeout: 30_000 }).toBe("1");
    expect(await site.raw(encode("", int32(CANCEL_REQUEST), int32(1), int32(2)))).toContain("no open session");
    expect(site.dialled).toHaveLength(1);
    process.kill(psql.pid!, "SIGINT");
    expect((await psql).all).toContain("canceling statement due to user request");
    expect(site.statements()).toContain("cancel");
  });

  test.for([
    ["another database", { database: "postgres" }, "dbname=template1", "database: template1 } to network.allow"],
    ["replication", {}, "replication=database", "replication is never allowed"],
    ["a secret for another host", { secrets: [{ ...LOGIN, hosts: ["x.example.com"] }] }, "", "no secret of this phase"],
    ["a secret with no user", { secrets: [{ ...LOGIN, user: undefined }] }, "", "no secret of this phase"],
    ["a private address", { resolve: async () => ["10.0.0.5"] }, "", "upstream.allowPrivate"],
  ] as const)("%s is denied before any dial", async ([, setting, target, reason]) => {
    const site = await start(setting);
    expect((await site.psql("select 1", `sslmode=disable ${target}`)).all).toContain(reason);
    expect(site.dialled).toEqual([]);
    expect(site.events).toMatchObject([{ type: "net.open", verdict: "deny" }]);
  });

  test("the rule's own database opens, and start-up options are journalled", async () => {
    const site = await start({ database: "postgres" });
    expect((await site.psql("show search_path", "options=-csearch_path=hr")).all).toBe("hr");
    expect(site.events[0].settings).toContain("options=-csearch_path=hr");
  });

  test.for([
    ["an untrusted certificate", { upstream: { ca: undefined } }, "TLS failed"],
    [
      "another name's certificate",
      { host: "db2.example.com", secrets: [{ ...LOGIN, hosts: ["*.example.com"] }] },
      "ALTNAME",
    ],
    ["a wrong password", { secrets: [{ ...LOGIN, value: "wrong-value" }] }, "password authentication failed"],
  ] as const)("%s fails, and says so", async ([, setting, problem]) => {
    const site = await start(setting);
    const { all } = await site.psql("select 1");
    expect(all).toContain("Mayfly allows");
    expect(all).toContain(problem);
    expect(site.statements()).toEqual([]);
  });

  test.for([
    ["has no TLS", Buffer.concat([Buffer.from("N"), encode("R", int32(3))]), "does not offer TLS"],
    ["sends plain text behind its yes", Buffer.concat([Buffer.from("S"), encode("R", int32(3))]), "plain text came"],
  ] as const)("a server that %s is sent nothing more", async ([, answer, problem]) => {
    const heard: Buffer[] = [];
    const serve = (socket: Socket) =>
      socket.on("data", (chunk) => heard.push(chunk)).once("data", () => socket.write(answer));
    const site = await start({ port: await listen(createServer(serve)) });
    expect(await site.raw(START)).toContain(problem);
    expect(Buffer.concat(heard)).toEqual(encode("", int32(SSL_REQUEST)));
  });

  test.for([
    ["skips its proof", encode("R", int32(0)), "skipped a step"],
    ["has a false proof", encode("R", int32(12), Buffer.from("v=AAAA")), "did not prove"],
  ] as const)("a SCRAM server that %s is not trusted", async ([, last, problem]) => {
    const authority = await createAuthority();
    const serve = (plain: Socket) => {
      plain.write("S");
      const socket = new TLSSocket(plain, { isServer: true, secureContext: authority.contextFor(DB as any) });
      const steps = [
        () => encode("R", int32(10), "SCRAM-SHA-256", ""),
        (said: string) => encode("R", int32(11), Buffer.from(`r=${said.split("r=")[1]}x,s=AAAA,i=4096`)),
        () => last,
      ];
      socket.on("error", () => {}).on("data", (said) => socket.write(steps.shift()!(String(said))));
    };
    const port = await listen(createServer((plain) => plain.once("data", () => serve(plain))));
    const site = await start({ port, upstream: { ca: authority.certificatePem } });
    expect(await site.raw(START)).toContain(problem);
  });

  test("a newer client is held to 3.0, and malformed or unknown messages are refused", async () => {
    const site = await start();
    const newer = encode("", int32(PROTOCOL_3_0 + 2), "user", "x", "database", "postgres", "_pq_.x", "1", "");
    expect(await site.raw(newer, encode("Q", "select 'an' || 'swer'"))).toMatch(/^v.*_pq_\.x.*answer/s);
    expect(await site.raw(Buffer.from("GET / HTTP/1.1\r\n\r\n"))).toContain("does not speak version 3");
    expect(await site.raw(START, encode("p", "x"))).toContain("is never allowed");
    expect(await site.raw(START, encode("Q", "select 1", "select 2"))).toContain("malformed");
    expect(await site.raw(START, Buffer.from("Q"), int32(-1))).toContain("impossible length");
    expect(await site.raw(encode("", int32(SSL_REQUEST)), START)).toContain("plain text came");
  });

  test("connections and statements count as requests", async () => {
    const stop = vi.fn();
    const site = await start({ traffic: new TrafficBudget({ requests: 3 }, stop) });
    const { stdout, stderr } = await site.psql("select 'one'; select 'two'; select 'over-budget';");
    expect(stdout).toBe("one\ntwo");
    expect(stderr).toContain("budget.requests");
    expect(postgres.log()).not.toContain("over-budget");
    expect(stop).toHaveBeenCalledOnce();
  });
});
