import fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { csvCell } from "../../src/cli/views/csv.js";
import { describeDigest } from "../../src/cli/views/digest.js";
import { describeEvent } from "../../src/cli/views/events.js";
import { digestRun } from "../../src/reports/audit/digest.js";
import { MAX_TALLY_ROWS } from "../../src/reports/audit/limits.js";
import { liesOutside, parsePeriod } from "../../src/reports/audit/period.js";
import { compileFilter } from "../../src/reports/event-filter.js";
import { historyCard } from "../../src/reports/report/review.js";
import { makeTempFolder } from "../support/repos.js";
import { allow, file, granted, request, writeRun } from "./audit-journals.js";

const home = makeTempFolder();
afterAll(() => home[Symbol.asyncDispose]());
const plain = (_style, text) => text;
const digestOf = (events, options?) => digestRun(writeRun(home.path, events, options));

describe("--path", () => {
  test.for([
    [".env", file("read", "/workspace/.env"), true],
    [".env", file("read", "/home/agent/app/.env"), true],
    [".env", file("read", "/workspace/prod.env"), false],
    [".env", file("rename", "/workspace/.env", { to: "/tmp/x" }), true],
    [".env", file("rename", "/tmp/x", { to: "/workspace/.env" }), true],
    [".env", file("read", "/tmp/x", { via: "/workspace/.env" }), true],
    ["./.env", file("write", "/workspace/a/link", { change: "symlink", target: "../.env" }), true],
    ["./.env", file("read", "/workspace/a/.env"), false],
    ["src/a.ts", file("read", "/workspace/src/a.ts"), true],
    ["src/a.ts", file("read", "/workspace/node_modules/x/src/a.ts"), false],
    ["**/src/a.ts", file("read", "/usr/src/a.ts"), true],
    ["src/", file("read", "/workspace/src/deep/a.ts"), true],
    [".", file("read", "/workspace/a"), true],
    [".", file("read", "/etc/passwd"), false],
    [".", request("api.example.com", "/a"), false],
    ["/workspace/a.txt", { type: "repo.refused", path: "a.txt" }, true],
    ["/v1/*", request("api.example.com", "/v1/tax"), true],
  ] as const)("%s against %j", ([path, event, matches]) => {
    expect(compileFilter({ path })(event as any)).toBe(matches);
  });
});

describe("a period", () => {
  const now = Date.parse("2030-03-10T12:00Z");
  test("is an age or a date, and a bare date's day is whole", () => {
    expect(parsePeriod({ since: "7d", until: "2030-03-09" }, now)).toEqual({
      sinceMs: Date.parse("2030-03-03T12:00Z"),
      untilMs: Date.parse("2030-03-09T23:59:59.999Z"),
    });
    expect(parsePeriod({ since: "2030-03-01T09:00+01:00" }, now).sinceMs).toBe(Date.parse("2030-03-01T08:00Z"));
  });

  test.for(["7", "yesterday", "2030-02-30", "2030-13-01", ""])("is not %j", (since) => {
    expect(() => parsePeriod({ since }, now)).toThrow(/not an age or a date/);
  });

  test("skips only a run that lies wholly outside it", () => {
    const run = writeRun(home.path, [], {
      time: "2030-03-01T00:00:00.000Z",
      state: { time: "2030-03-05T00:00:00.000Z" },
    });
    const periods = [
      { since: "2030-03-06" },
      { until: "2030-02-28" },
      { since: "2030-03-04" },
      { until: "2030-03-01" },
    ];
    expect(periods.map((flags) => liesOutside(run, parsePeriod(flags, now)))).toEqual([true, true, false, false]);
  });
});

describe("a digest", () => {
  test("counts a connection's bytes once, and a request that never ended", async () => {
    const stream = { host: "db.example.com", port: 5432, protocol: "postgres", connection: 1 };
    const pending = { type: "net.pending", host: "api.example.com", port: 443, method: "GET" };
    const { hosts, lookedUpOnly } = await digestOf([
      allow("net.dns", { host: "db.example.com" }),
      allow("net.dns", { host: "idle.example.com" }),
      allow("net.open", stream),
      { type: "net.flow", ...stream, bytesUp: 10, bytesDown: 100 },
      { type: "net.close", ...stream, bytesUp: 15, bytesDown: 300 },
      { ...pending, urlPath: "/ends" },
      { ...pending, urlPath: "/hangs" },
      request("api.example.com", "/ends", { bytesUp: 1, bytesDown: 2 }),
      request("api.example.com", "/no", { verdict: "deny", reason: "no", bytesUp: 999 }),
    ]);
    expect(hosts.rows).toMatchObject([
      { host: "db.example.com", connections: 1, bytesUp: 15, bytesDown: 300 },
      { host: "api.example.com", requests: 2, denied: 1, bytesUp: 1, bytesDown: 2 },
    ]);
    expect(lookedUpOnly.rows).toEqual(["idle.example.com"]);
  });

  test("says what would allow a denied file, but only where the policy denied it", async () => {
    const refused = { verdict: "deny", reason: "permission denied" };
    const { denials } = await digestOf([
      granted({}, { write: [["src/**"]], protect: ["test/**"] }),
      file("write", "/workspace/test/a.js", refused),
      file("write", "/workspace/docs/read-only.md", refused),
      file("read", "/etc/shadow", refused),
      { type: "repo.refused", verdict: "deny", path: "package.json", reason: "it is outside files.write" },
    ]);
    expect(denials.rows.map(({ suggestion }) => suggestion)).toEqual([
      'take "test/**" out of files.protect',
      undefined,
      undefined,
      'add "package.json" to files.write',
    ]);
  });

  test("lets no flood of one kind hide another, and says what it cut", async () => {
    const many = Array.from({ length: MAX_TALLY_ROWS + 5 }, (_, n) => file("read", `/workspace/f${n}`));
    const digest = await digestOf([
      ...many,
      file("write", "/workspace/node_modules/x"),
      file("write", "/workspace/late.ts"),
    ]);
    const text = describeDigest(digest, plain).join("\n");
    expect(text).toMatch(/written +late\.ts\n +1 in \.git and in installed packages/);
    expect(text).toContain("and 9,976 more, and 5 events that came after the list was full");
  });

  test("counts a file once, with its programs, and a listed folder not at all", async () => {
    const { files } = await digestOf([
      file("read", "/workspace/src"),
      file("read", "/workspace/src/a"),
      file("read", "/workspace/src/a", { program: "/usr/bin/curl" }),
      file("rename", "/workspace/b", { to: "/tmp/b" }),
    ]);
    expect(files.workspace.read.rows).toMatchObject([{ path: "/workspace/src/a", programs: ["cat", "curl"] }]);
    expect(files.workspace.written.rows).toMatchObject([{ path: "/workspace/b", isGone: true }]);
    expect(files.system.written.rows).toMatchObject([{ path: "/tmp/b", isGone: false }]);
  });

  test("names a phase that has no trace, and spend that it is unsure of", async () => {
    const usage = { type: "model.usage", model: "big", tokens: 1500, usd: 0.25 };
    const digest = await digestOf([
      { ...granted(), grant: { ...granted().grant, trace: { setup: true, agent: true, gate: false } } },
      { type: "phase.ended", phase: "gate-setup", steps: [] },
      file("read", "/workspace/a"),
      usage,
      { ...usage, estimated: true },
      { type: "model.unmetered" },
      { type: "phase.ended", phase: "gate", steps: [] },
    ]);
    const text = describeDigest(digest, plain).join("\n");
    expect(text).toContain("big: $0.50, 2 calls, 3,000 tokens, 1 charged at their worst");
    expect(text).toContain("1 request to a model host could not be metered");
    expect(text.match(/No file or program.*/g)).toEqual(["No file or program was recorded in the gate phase."]);
  });
});

describe("an event's line", () => {
  const common = { seq: 1, time: "2030-03-01T10:00:00.000Z", runId: "r", phase: "agent", prev: "" };
  test("shows the fields of a type that it does not know", () => {
    expect(describeEvent({ ...common, type: "gpu.used", device: "a b", cores: [1, 2] }, plain)).toMatch(
      /gpu\.used +device="a b" cores=\[1,2\]$/,
    );
  });

  test("is one line of plain text, whatever its fields hold", async () => {
    const types = [
      "file.rename",
      "process.exec",
      "net.http",
      "net.open",
      "phase.ended",
      "model.usage",
      "run.state",
      "new",
    ];
    const names = ["path", "to", "args", "host", "query", "steps", "reason", "tokens", "state", "verdict", "error"];
    const value = fc.oneof(fc.jsonValue({ maxDepth: 2 }), fc.constantFrom("deny", "a\n\x1b[2J\u202e", { toString: 1 }));
    const fields = fc.dictionary(fc.constantFrom(...names), value);
    const events = fc.sample(fc.tuple(fc.constantFrom(...types), fields), { seed: 4, numRuns: 400 });
    const bodies = events.map(([type, rest]) => ({ ...rest, type }));
    const lines = bodies.map((body) => describeEvent({ ...common, ...body }, plain));
    for (const line of [...lines, ...describeDigest(await digestOf(bodies), plain)]) {
      expect(line).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
    }
  });
});

test.for([
  ["/workspace/a.txt", "/workspace/a.txt"],
  [-1, "-1"],
  ['say "hi", twice', '"say ""hi"", twice"'],
  ["a\r\n=1+1", '"a\\x0d\\n=1+1"'],
  ["=1+1", `"'=1+1"`],
  ["+1", `"'+1"`],
  ["-rf", `"'-rf"`],
  ["@SUM(A1)", `"'@SUM(A1)"`],
  ["  =1+1", `"'  =1+1"`],
  ["\t=1+1", '"\\x09=1+1"'],
  ["＝1+1", `"'＝1+1"`],
  ["a;=1+1;b", `"a;'=1+1;b"`],
] as const)("a CSV cell of %j is never a formula or a second row", ([value, cell]) => {
  expect(csvCell(value)).toBe(cell);
});

test("the summary and the report say who granted which host", async () => {
  const grant = { type: "net.granted", source: "controller", phase: "controller", entry: "docs.example.com" };
  const digest = await digestOf([
    { ...grant, list: "allow", rule: "docs.example.com", by: "alice", why: "It needs <the> manual" },
    { ...grant, list: "gate", rule: "ci.example.com", by: "bob", isFromTask: true },
  ]);
  const summary = describeDigest(digest, plain).join("\n");
  expect(summary).toContain("alice granted docs.example.com in network.allow: It needs <the> manual");
  expect(summary).toContain("bob granted ci.example.com in network.gate, from the edited task");
  expect(JSON.stringify(historyCard(digest))).toContain("alice granted docs.example.com");
});
