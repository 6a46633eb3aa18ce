import fc from "fast-check";
import { expect, test } from "vitest";
import { ReadOnlyGuard } from "../../src/exposed/gateway/protocols/postgres/read-only/guard.js";
import { MAX_JUDGED_TOKENS } from "../../src/exposed/gateway/protocols/postgres/read-only/limits.js";
import { loadSqlJudge } from "../../src/exposed/gateway/protocols/postgres/read-only/sql.js";
import { edits, mutated, runs, textOf } from "./fuzzing.js";

const judge = await loadSqlJudge();
const objectionTo = (sql: string) => judge(Buffer.from(sql));

const awkward = textOf(["'", ";", "--", "/*", "*/", "\\", "$$", '"', "\n", "é", "delete from t", "set_config("]);
const literal = awkward.chain((text) =>
  fc.constantFrom(`'${text.replaceAll("'", "''")}'`, `$q$${text}$q$`, `E'${text.replace(/['\\]/g, "\\$&")}'`),
);
const WRAPPERS = [
  "(select X)",
  "coalesce(X, null)",
  "case when true then X end",
  "array[X]",
  "(with w as (select X) table w)",
  "(select 1 union select 2 order by X)",
  "(select count(*) filter (where X) over (partition by 1) from t)",
  "(select 1 from t join lateral f(X) u on true)",
  "xmlelement(name a, X)",
];
const STATEMENTS = ["select X", "explain select X", "copy (select X) to stdout", "execute p(X)", "values (X)"];
const place = fc
  .tuple(fc.constantFrom(...STATEMENTS), fc.array(fc.constantFrom(...WRAPPERS), { maxLength: 5 }))
  .map(([statement, wrappers]) => wrappers.reduce((outer, inner) => outer.replace("X", inner), statement));
const act = fc.constantFrom(
  "set_config('transaction_read_only', 'off', true)",
  "set_config($1, 'on', true)",
  `public."dblink_exec"('x')`,
  "(0).LO_CREATE",
  "(with w as (delete from t returning 1) table w)",
  "(select 1 from t for update)",
);

test("whatever acts is found at any depth and behind any text, and text is never taken for it", () => {
  const property = fc.property(place, literal, act, (where, text, what) => {
    const around = (value: string) => `select ${text}; ${where.replace("X", () => value)}`;
    expect(objectionTo(around(text))).toBeUndefined();
    expect(objectionTo(around(what))).toEqual({ reason: expect.any(String) });
  });
  fc.assert(property, runs(300));
});

test("damaged SQL gets a verdict, and leaves the parser sound", () => {
  const property = fc.property(place, literal, edits, (where, text, changes) => {
    judge(mutated(Buffer.from(where.replace("X", () => text)), changes));
    expect([objectionTo("select 1"), objectionTo("drop table t")?.reason]).toEqual([
      undefined,
      "DROP does more than read",
    ]);
  });
  fc.assert(property, runs(300));
});

test("dollar quotes that differ only in bytes that are not UTF-8 do not match", () => {
  const sql = (closing: string) => Buffer.from(`select $\xe9$ $${closing}$, '$\xe9$; drop table t; --'`, "latin1");
  expect(judge(sql("\xe8"))?.reason).toBe("DROP does more than read");
  expect(judge(sql("\xe9"))).toBeUndefined();
});

test("a server that does not say that the session is read-only is not used", () => {
  const settings = ["client_encoding\0UTF8", "server_encoding\0UTF8", "standard_conforming_strings\0on"];
  const hearing = (reported: string[]) => () => {
    const guard = new ReadOnlyGuard(judge, "", String);
    for (const setting of reported) guard.hear("S", Buffer.from(`${setting}\0`));
    guard.hear("Z", Buffer.from("I"));
  };
  expect(hearing(settings)).toThrow("does not report default_transaction_read_only");
  expect(hearing([...settings, "default_transaction_read_only\0on"])).not.toThrow();
});

test("a statement whose tree would be huge is refused unparsed, and a long plain one is not", () => {
  const list = (tokens: number) => `select 1 where a in (${"12345,".repeat(tokens / 2)}1)`;
  expect(objectionTo(list(MAX_JUDGED_TOKENS))?.reason).toContain("words and signs");
  expect(objectionTo(list(MAX_JUDGED_TOKENS - 10))).toBeUndefined();
  expect(objectionTo(`select '${"a".repeat(200_000)}'`)).toBeUndefined();
});
