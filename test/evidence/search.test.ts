import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { ownProcessId } from "../../src/base/process-id.js";
import { journalPath } from "../../src/journal/format.js";
import { searchEvents } from "../../src/library/runs.js";
import { compileFilter } from "../../src/reports/event-filter.js";
import { RunListing, type RunQuery } from "../../src/reports/listing/index.js";
import { downloadedPackage, installedPackage } from "../../src/reports/search/packages.js";
import { makeTempFolder } from "../support/repos.js";
import { type StoredRun, storeRun, storeRuns } from "./listing/stored-runs.js";

const [SHOP, BANK] = ["https://example.com/acme/shop.git", "git@example.com:acme/bank.git"];
const http = (host: string, urlPath = "/", more = {}) => ({
  type: "net.http",
  phase: "agent",
  verdict: "allow",
  host,
  urlPath,
  ...more,
});
const read = (path: string, more = {}) => ({ type: "file.read", phase: "agent", verdict: "allow", path, ...more });
const LEFT_PAD = http("registry.npmjs.org", "/left-pad/-/left-pad-1.3.0.tgz", { phase: "setup" });

/** Runs by name, among enough others that the index is written. */
function makeHome(runs: Record<string, StoredRun>) {
  const folder = makeTempFolder();
  storeRuns(folder.path, 35, 1e12);
  const stored = Object.entries(runs).map(([name, run], at) => {
    return [name, storeRun(folder.path, { startedMs: 1.1e12 + at, ...run, facts: { name, ...run.facts } })] as const;
  });
  const list = (query: RunQuery) => new RunListing(folder.path).list(query);
  const names = async (query: RunQuery) => (await list(query)).runs.map(({ name }) => name).sort();
  return { ...folder, runs: Object.fromEntries(stored), list, names };
}

const INCIDENT: Record<string, StoredRun> = {
  leak: {
    facts: { repository: SHOP, startedBy: { issuer: "https://id.test", subject: "1", name: "one@example.com" } },
    events: [
      { type: "net.dns", phase: "agent", verdict: "allow", host: "paste.evil.test" },
      http("paste.evil.test"),
      read("/workspace/app/.env"),
      read("/workspace/docs/Über\tsicht\n.md"),
      { type: "secret.used", phase: "agent", name: "API_KEY", host: "other.test" },
    ],
  },
  stopped: {
    facts: { repository: BANK },
    events: [
      { type: "run.granted", grant: { network: {}, secrets: [{ name: "API_KEY" }] } },
      http("Paste.Evil.test", "/x", { verdict: "deny" }),
      read("/workspace/node_modules/@acme/lodash.merge/index.js"),
      { type: "net.connect", phase: "agent", verdict: "deny", host: "192.0.2.7", port: 22 },
    ],
  },
  live: { reason: null, controller: ownProcessId(), events: [http("evil.test"), read("/etc/hosts"), LEFT_PAD] },
  exec: { kind: "execs", reason: "exited", events: [http("paste.evil.test")] },
};

describe("a search finds the runs that touched", () => {
  test("a host, file, package, secret or repository, and says who started them", async () => {
    await using home = makeHome(INCIDENT);
    const cases: [RunQuery, string[]][] = [
      [{ host: "paste.evil.test" }, ["leak", "stopped"]],
      [{ host: "*.EVIL.test" }, ["leak", "stopped"]],
      [{ host: "evil.test" }, ["live"]],
      [{ host: "192.0.2.7" }, ["stopped"]],
      [{ file: ".env" }, ["leak"]],
      [{ file: "app" }, ["leak"]],
      [{ file: "./.env" }, []],
      [{ file: "/etc/*" }, ["live"]],
      [{ file: "Über*.{md,txt}" }, ["leak"]],
      [{ package: "left-pad" }, ["live"]],
      [{ package: "npm:left-pad@1.3.0" }, ["live"]],
      [{ package: "left-pad@1.3.1" }, []],
      [{ package: "left.pad" }, []],
      [{ package: "@acme/lodash.merge" }, ["stopped"]],
      [{ secret: "API_KEY" }, ["leak", "stopped"]],
      [{ repository: "acme/bank" }, ["stopped"]],
      [{ repository: "https://example.com/acme/bank" }, ["stopped"]],
      [{ repository: "ank" }, []],
      [{ startedBy: "one" }, ["leak"]],
      [{ host: "paste.evil.test", file: ".env" }, ["leak"]],
      [{ host: "paste.evil.test", states: ["live"] }, []],
      [{ text: "evil" }, ["leak", "live", "stopped"]],
      [{ text: ".env" }, ["leak"]],
      [{ text: "stopp" }, ["stopped"]],
      [{ text: "https://paste.evil.test/x", repository: "shop" }, ["leak"]],
    ];
    for (const [query, expected] of cases) expect(await home.names(query), JSON.stringify(query)).toEqual(expected);
    expect((await home.list({ host: "paste.evil.test", secret: "API_KEY" })).runs).toMatchObject([
      { startedBy: "operator@example", repository: BANK, hits: [{ how: "denied" }, { how: "granted" }] },
      {
        startedBy: "one@example.com",
        hitCount: 2,
        hits: [{ text: "paste.evil.test", how: "reached" }, { how: "used" }],
      },
    ]);
    rmSync(join(home.path, "index"), { recursive: true });
    expect(await home.names({ host: "paste.evil.test" })).toEqual(["leak", "stopped"]);
    for (const query of [{ host: "a b" }, { file: "../x" }, { package: "left*" }])
      await expect(home.list(query)).rejects.toMatchObject({ code: "bad_arguments" });
  });

  test("nothing, and no count or remark, in a repository that the asker may not view", async () => {
    await using home = makeHome({ ...INCIDENT, broken: { facts: { repository: BANK } } });
    appendFileSync(journalPath(home.runs.broken!.dir), "not an event\n");
    appendFileSync(
      journalPath(storeRun(home.path).dir),
      '{"type":"run.state","seq":9,"time":"","runId":"","phase":"","prev":""}\n',
    );
    const all = await home.list({ host: "paste.evil.test" });
    expect(all).toMatchObject({
      total: 2,
      unreadable: { length: 1 },
      gaps: [expect.stringContaining(home.runs.broken!.id)],
    });
    for (const query of [{ host: "paste.evil.test" }, { text: "acme" }, { secret: "API_KEY" }, {}]) {
      const page = await home.list({ ...query, mayView: (repository) => repository === SHOP });
      expect(page).toMatchObject({
        runs: [{ name: "leak" }],
        total: 1,
        counts: { completed: 1, executing: 0 },
        unreadable: [],
      });
      expect(page.gaps ?? []).toEqual([]);
    }
  });

  test("a package through the set-up cache, but not what the run that made the entry did afterwards", async () => {
    const madeBy = "0e1c3k0000maker";
    const entry = { key: "k1", madeBy };
    await using home = makeHome({
      maker: { id: madeBy, events: [LEFT_PAD, { type: "setup.cached", phase: "setup", ...entry }, http("later.test")] },
      user: { events: [{ type: "setup.restored", phase: "gate-setup", ...entry }] },
    });
    const { runs } = await home.list({ package: "left-pad" });
    expect(runs.map(({ name }) => name).sort()).toEqual(["maker", "user"]);
    expect(runs.find(({ name }) => name === "user")?.hits).toEqual([
      { kind: "package", text: "npm:left-pad@1.3.0", how: "downloaded", cachedBy: madeBy },
    ]);
    expect(await home.names({ host: "later.test" })).toEqual(["maker"]);
    const events = [];
    for await (const event of searchEvents({ home: home.path, package: "left-pad" })) events.push(event);
    expect(events).toHaveLength(2);
    expect(events).toContainEqual(
      expect.objectContaining({ runId: home.runs.user!.id, phase: "gate-setup", cachedBy: madeBy }),
    );

    rmSync(home.runs.maker!.dir, { recursive: true });
    expect(await home.list({ package: "left-pad" })).toMatchObject({
      total: 0,
      gaps: [expect.stringMatching(`^1 run cannot be ruled out.*cached set-up is gone.*${home.runs.user!.id}`)],
    });
  });

  test("a file, and names those whose agent was not traced", async () => {
    await using home = makeHome({ traced: { events: [read("/workspace/a")], facts: { repository: SHOP } } });
    expect((await home.list({ file: "b" })).gaps).toEqual([
      expect.stringMatching(/^35 runs cannot be ruled out.*not traced/),
    ]);
    expect((await home.list({ file: "b", repository: SHOP })).gaps).toEqual([]);
  });
});

test("the index finds exactly the runs that a reading of every journal does", async () => {
  const name = fc.constantFrom("a", "b.txt", ".env", "é", 'q"', "x\ty", "a\\b", "[a]", "node_modules");
  const paths = fc.sample(fc.array(name, { minLength: 1, maxLength: 3 }), { seed: 7, numRuns: 40 });
  const events = paths.map((names) => read(`/workspace/${names.join("/")}`));
  await using home = makeHome(Object.fromEntries(events.map((event, at) => [`r${at}`, { events: [event] }])));
  const glob = fc.array(
    fc.oneof(
      name.filter((each) => !each.includes("\\")),
      fc.constantFrom("*", "**", "*.txt", "?", "{a,é}", "[ab]*"),
    ),
    { minLength: 1, maxLength: 3 },
  );
  const listing = new RunListing(home.path);
  const agrees = fc.asyncProperty(glob, async (names) => {
    const file = names.join("/");
    const expected = events.flatMap((event, at) => (compileFilter({ path: file })(event as any) ? [`r${at}`] : []));
    expect((await listing.list({ file })).runs.map((run) => run.name).reverse()).toEqual(expected);
  });
  await fc.assert(agrees, { seed: 1, numRuns: 100 });
});

test.for([
  ["/@types%2fnode/-/node-20.1.0.tgz", "npm:@types/node@20.1.0"],
  ["/repository/npm/is-3d/-/is-3d-1.0.0-beta.1.tgz", "npm:is-3d@1.0.0-beta.1"],
  ["/packages/ab/cd/Typing_Extensions-4.12.2-py3-none-any.whl", "pypi:typing-extensions@4.12.2"],
  ["/packages/ab/cd/python-dateutil-2.9.0.post0.tar.gz", "pypi:python-dateutil@2.9.0.post0"],
  ["/github.com/!burnt!sushi/toml/@v/v1.4.0.zip", "go:github.com/burntsushi/toml@1.4.0"],
  ["/proxy/golang.org/x/text/@v/v0.3.0.zip", "go:golang.org/x/text@0.3.0"],
  ["/crates/sha-1/sha-1-0.10.1.crate", "cargo:sha-1@0.10.1"],
  ["/crates/serde/1.0.210/download", "cargo:serde@1.0.210"],
  ["/gems/nokogiri-1.16.7-x86_64-linux.gem", "gem:nokogiri@1.16.7"],
  ["/maven2/org/apache/logging/log4j/log4j-core/2.14.1/log4j-core-2.14.1.jar", "maven:log4j-core@2.14.1"],
  ["/debian/pool/main/x/xz-utils/xz-utils_5.6.0-0.2_amd64.deb", "deb:xz-utils@5.6.0-0.2"],
  ["/left-pad", undefined],
])("%s is the package %s", ([urlPath, name]) => expect(downloadedPackage(urlPath!)).toBe(name));

test.for([
  ["/workspace/node_modules/.pnpm/a@1/node_modules/@s/b/x.js", "npm:@s/b"],
  ["/workspace/.venv/lib/python3.11/site-packages/zope.interface-7.0.dist-info/RECORD", "pypi:zope-interface@7.0"],
  ["/workspace/node_modules/.bin/x", undefined],
])("%s belongs to the package %s", ([path, name]) => expect(installedPackage(path!)).toBe(name));
