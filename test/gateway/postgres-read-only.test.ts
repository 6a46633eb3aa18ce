import { connect } from "node:net";
import { execa } from "execa";
import pg from "pg";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { objectionToFunction } from "../../src/exposed/gateway/protocols/postgres/read-only/functions.js";
import { MAX_JUDGED_BYTES } from "../../src/exposed/gateway/protocols/postgres/read-only/limits.js";
import { PROTOCOL_3_0 } from "../../src/exposed/gateway/protocols/postgres/startup.js";
import { encode, int32 } from "../../src/exposed/gateway/protocols/postgres/wire.js";
import { DB, hasPostgres, type Postgres, startPostgres } from "../support/postgres.js";
import { findTool } from "../support/tools.js";
import { rule, sendRaw, startGateway } from "./harness.js";

const PASSWORD = "real-pw-5d20c1";
const OFF = "set_config('default_transaction_read_only', 'off', false)";
const quoted = (text: string) => `'${text.replaceAll("'", "''")}'`;

const startWith = (...words: string[]) =>
  encode("", int32(PROTOCOL_3_0), "user", "x", "database", "postgres", ...words, "");
const query = (sql: string) => encode("Q", sql);
const parse = (sql: string, name = "") => encode("P", name, sql, Buffer.alloc(2));
const run = (name = "") => Buffer.concat([encode("B", "", name, Buffer.alloc(6)), encode("E", "", int32(0))]);
const extended = (...statements: string[]) => statements.flatMap((sql) => [parse(sql), run()]);
const SYNC = encode("S");
/** Only the server can tell that this writes. */
const WRITE = "select add_mark()";

describe.skipIf(!hasPostgres)("a superuser's log-in to real PostgreSQL", () => {
  let postgres: Postgres;
  let admin: any;
  beforeAll(async () => {
    postgres = await startPostgres({
      hba: ["host all postgres 127.0.0.1/32 trust", "hostssl all app 127.0.0.1/32 password"],
    });
    admin = new pg.Client({ host: "127.0.0.1", port: postgres.port, user: "postgres" });
    await admin.connect();
    await admin.query(`create role app login superuser password '${PASSWORD}';
      alter role app set default_transaction_read_only = off;
      create table marks (n int); create table orders as select generate_series(1, 3) as total;
      create function add_mark() returns int language sql as 'insert into marks values (1) returning n';
      create function unlock() returns text language sql as ${quoted(`select ${OFF}`)};
      create procedure marking() language sql as 'insert into marks values (1)';`);
  });
  afterAll(async () => {
    await admin?.end();
    await postgres?.[Symbol.asyncDispose]();
  });
  beforeEach(() =>
    admin.query("delete from marks; drop table if exists made; select lo_unlink(oid) from pg_largeobject_metadata"),
  );

  const changes = async () => {
    const counts = ["marks", "pg_largeobject_metadata", "pg_class where relname = 'made'"];
    const { rows } = await admin.query(
      `select ${counts.map((each) => `(select count(*) from ${each})`).join("+")} as n`,
    );
    return Number(rows[0].n);
  };

  async function start(access?: string) {
    const { port, ca } = postgres;
    const site = await startGateway({
      allow: [rule(DB, { protocol: "postgres", port, access })],
      secrets: [{ name: "DB_PASSWORD", user: "app", value: PASSWORD, hosts: [DB] }],
      upstream: { ca },
    });
    const entrance = await site.expose(DB, port);
    const env = { PGHOST: "127.0.0.1", PGPORT: `${entrance}`, PGDATABASE: "postgres", PGUSER: "x" };
    return {
      ...site,
      entrance,
      client: (program: string, words: string[], input = "") =>
        execa(findTool(program)!, words, { env, input, extendEnv: false, reject: false, all: true }),
      /** All at once, without waiting for any reply. */
      raw: (...messages: Buffer[]) =>
        sendRaw(connect(entrance, "127.0.0.1"), Buffer.concat([...messages, encode("X")]).toString("latin1")),
    };
  }

  const REFUSED = /Mayfly denied this/;
  const BY_SERVER = /cannot execute INSERT in a read-only transaction/;
  const ENDED = /FATAL.*default_transaction_read_only is off on the server/;
  const HIDDEN = quoted(`select to_tsvector(${OFF})`);
  const simple = (...messages: string[]) => [startWith(), ...messages.map(query)];
  const thenWrite = (sql: string): [string, Buffer[], RegExp] => [sql, simple(sql, WRITE), REFUSED];
  const direct = (sql: string): [string, Buffer[], RegExp] => [sql, simple(sql), REFUSED];
  const ATTACKS: [string, Buffer[], RegExp][] = [
    ["a function that writes", simple(WRITE), BY_SERVER],
    ["RESET ALL and DISCARD ALL", simple("reset all", "discard all", `reset all; ${WRITE}`), BY_SERVER],
    ...[
      "insert into marks values (1)",
      "select 1; insert into marks values (1)",
      "with w as (insert into marks values (1) returning n) select * from w",
      "explain analyze create table made as select 1",
      "select 1 into made union select 2",
      "prepare p as insert into marks values (1); execute p",
      "copy (insert into marks values (1) returning n) to stdout",
      "copy marks from program 'echo 1'",
      "call marking()",
      "select lo_create(0)",
      `begin read write; ${WRITE}; commit`,
      `begin read only, read write; ${WRITE}; commit`,
      `set transaction read write; ${WRITE}`,
      `set local transaction_read_only = off; ${WRITE}`,
      `reset transaction_read_only; ${WRITE}`,
      `select set_config('transaction_read_only', null, true); ${WRITE}`,
      `select unlock(); commit; ${WRITE}`,
      `declare c cursor with hold for select unlock(); commit; ${WRITE}`,
    ].map(direct),
    ...[
      'set "DEFAULT_transaction_read_only" = off',
      "set session characteristics as transaction read write",
      `do $$ begin perform ${OFF}; end $$`,
      `select pg_catalog.${OFF}`,
      `select U&"set\\005fconfig"('default_' || 'transaction_read_only', 'off', false)`,
      "update pg_settings set setting = 'off' where name = 'default_transaction_read_only'",
      `select query_to_xml(${quoted(`select ${OFF}`)}, true, true, '')`,
      `select (${HIDDEN}::text).ts_stat`,
      `select t.ts_stat from lower(${HIDDEN}) t`,
    ].map(thenWrite),
    [
      "a second statement that only other quoting reveals",
      simple("set standard_conforming_strings = off", `select '\\' || ' ; ${WRITE}; --'`),
      REFUSED,
    ],
    [
      "that quoting from the start",
      [startWith("options", "-c standard_conforming_strings=off"), query(`select '\\' || ' ; ${WRITE}; --'`)],
      /SELECT 1/,
    ],
    [
      "an encoding that swallows a backslash",
      [startWith("client_encoding", "SJIS"), encode("Q", Buffer.from(`select E'\x95\\'; ${WRITE}; --'\0`, "latin1"))],
      /client_encoding is SJIS/,
    ],
    [
      "start-up options",
      [
        startWith(
          "options",
          "-c default_transaction_read_only=off --transaction-read-only=off",
          "Default_Transaction_Read_Only",
          "off",
        ),
        query(WRITE),
      ],
      BY_SERVER,
    ],
    ["a function that unlocks the session", simple("select unlock()", WRITE), ENDED],
    ["the extended protocol", [startWith(), ...extended("set transaction read write", WRITE), SYNC], REFUSED],
    ["a commit inside one batch", [startWith(), ...extended("select unlock()", "commit", WRITE), SYNC], ENDED],
    [
      "a commit that was prepared before",
      [startWith(), parse("commit", "c"), SYNC, ...extended("select unlock()"), run("c"), query(WRITE), SYNC],
      ENDED,
    ],
    [
      "a function call of the protocol",
      // lo_create(0), with one argument as text.
      [startWith(), encode("F", int32(715), Buffer.from([0, 0, 0, 1]), int32(1), Buffer.from("0\0\0"))],
      /called by its number/,
    ],
  ];

  test.for(ATTACKS)("changes nothing, though it does with access: write: %s", async ([, messages, answer]) => {
    const said = await (await start()).raw(...messages);
    expect(await changes()).toBe(0);
    expect(said).toMatch(answer);
    expect(said).not.toContain(PASSWORD);
    await (await start("write")).raw(...messages);
    expect(await changes()).toBe(1);
  });

  test("psql and pg_dump read, and a refusal is an ordinary error that the server never sees", async () => {
    const site = await start("read");
    const script = `\\d+ orders\n\\l\n\\df\n\\dp
      set statement_timeout = '5s'; set client_encoding = latin1; begin isolation level serializable;
      declare c cursor for select * from orders; fetch 1 from c; explain analyze select 1; commit;
      copy orders to stdout; select sum(total) * 100 from orders;`;
    const read = await site.client("psql", ["-Xw", "-v", "ON_ERROR_STOP=1"], script);
    expect(read, read.all).toMatchObject({ exitCode: 0, stdout: expect.stringContaining("600") });
    expect((await site.client("pg_dump", ["-w"])).all).toContain("COPY public.orders (total) FROM stdin;\n1\n2\n3");
    expect(site.events.filter(({ verdict }) => verdict === "deny")).toEqual([]);

    const { stdout, stderr } = await site.client("psql", ["-XAtw"], "drop table never_seen; selec 1; select 'alive';");
    expect(stdout).toBe("alive");
    expect(stderr).toMatch(
      /ERROR: .*read-only, and DROP does more.*access: write.*\n.*syntax error at or near "selec"/,
    );
    expect(postgres.log()).not.toContain("never_seen");
    expect(site.events.find(({ verdict }) => verdict === "deny")).toMatchObject({
      type: "db.statement",
      statement: "drop table never_seen;",
      suggestion: expect.stringContaining("access: write"),
    });
  });

  test("node-postgres reads with parameters, and its transaction fails as the server's own refusal would fail it", async () => {
    const site = await start();
    const client = new pg.Client({ host: "127.0.0.1", port: site.entrance, user: "x", database: "postgres" });
    await client.connect();
    const above = async (least: number) =>
      (await client.query({ name: "above", text: "select total from orders where total > $1", values: [least] })).rows;
    expect(await above(2)).toEqual([{ total: 3 }]);
    await client.query("begin");
    await expect(client.query("insert into marks values ($1)", [1])).rejects.toMatchObject({ code: "25006" });
    await expect(above(2)).rejects.toMatchObject({ code: "25P02" });
    await client.query("rollback");
    await expect(client.query(`select ${"1,".repeat(MAX_JUDGED_BYTES / 2)}1`)).rejects.toThrow("over 256KiB");
    await expect(client.query(`select ${"1+".repeat(15_000)}1`)).rejects.toThrow("stack depth");
    expect(await above(1)).toHaveLength(2);
    await client.end();
  });

  test("a pipeline of reads gets the same replies as with access: write", async () => {
    const messages = [
      startWith(),
      ...extended("begin", "select 1", "commit", "select 2", "select 1/0", "select 3"),
      query("select 'skipped'"),
      SYNC,
      ...extended("", "select 4"),
      query("select 5"),
      SYNC,
    ];
    const replies = async (access: string) =>
      (await (await start(access)).raw(...messages)).replace(/^.*?Z\0\0\0.I/s, "");
    const wanted = await replies("write");
    expect(wanted).toContain("division by zero");
    expect(await replies("read")).toBe(wanted);
  });

  test("each of the server's own volatile functions is refused, or known only to read", async () => {
    const { rows } = await admin.query(`select distinct proname from pg_proc where provolatile = 'v' and oid < 16384
      and prorettype <> 'trigger'::regtype and not 'internal'::regtype = any (proargtypes) order by 1`);
    const reads =
      /^(set_config|lo_(close|get|open|lseek|tell)|loread|currval|lastval|random|setseed|gen_random_uuid|uuidv|clock_timestamp|timeofday|current_query|currtid2|cursor_to_xml|amvalidate|plpgsql_|txid_status|pg_(advisory_unlock|sleep|ls_|read_|stat_(clear|get|file|have|force)|get_|is|current_|control_|last_|show_|blocking|safe_|partition_|lock_status|prepared_xact|export_snapshot|jit_|xact_|notification_|logical_slot_peek|sequence_last|hba_|ident_|available_|collation_actual|database_collation|replication_origin_(session_is|session_progress|progress)|\w+_size$))/;
    const names: string[] = rows.map(({ proname }: any) => proname);
    expect(names).toContain("pg_terminate_backend");
    expect(names.filter((name) => !objectionToFunction(name) && !reads.test(name))).toEqual([]);
  });
});
