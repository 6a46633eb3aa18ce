// What the page says of stored runs and loops. The server is in this process, and no sandbox is made.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { logPath } from "../../../src/journal/logs.js";
import { appendHistory, blankTurn, readHistory } from "../../../src/loops/history.js";
import { pauseLoop, unpauseLoop } from "../../../src/loops/index.js";
import { RunListing } from "../../../src/reports/listing/index.js";
import { html } from "../../../src/reports/report/html.js";
import { parsePatch } from "../../../src/reports/report/patch.js";
import { deliveriesPage } from "../../../src/server/views/deliveries.js";
import type { Page } from "../../../src/server/views/layout.js";
import { loopPage, loopsPage } from "../../../src/server/views/loops.js";
import { request } from "../../evidence/audit-journals.js";
import { type StoredRun, storeRun } from "../../evidence/listing/stored-runs.js";
import { makeRepo, makeTempFolder } from "../../support/repos.js";
import { BANK, openTeam, SHOP, TASK, type Team } from "../../team/team-app.js";
import { makeLoop } from "../harness.js";

const VISIT = { base: "", csrf: "" };
const textOf = (markup: string) => markup.replace(/<[^>]*>/g, " ").replace(/[ ]+/g, " ");
const shown = ({ body }: Page) => textOf(html`${body}`.markup);
const sectionOf = (markup: string, id: string) =>
  textOf(markup.split(`<section id="${id}"`)[1]?.split("</section>")[0] ?? "");
const denied = (host: string, method = "GET", urlPath = "/") =>
  request(host, urlPath, { phase: "agent", method, verdict: "deny", reason: `no rule allows ${host}` });
const awaiting = (expiresAt: string): StoredRun => ({
  reason: "approval_required",
  facts: { approval: { commit: "a".repeat(40), branch: "b", expiresAt, paths: [] } },
});

describe("a team's page", () => {
  let team: Team;
  let admin: ReturnType<Team["logIn"]>;
  beforeAll(async () => {
    team = await openTeam();
    admin = team.logIn("admin", "admins");
  });
  afterAll(() => team[Symbol.asyncDispose]());

  const store = (run: StoredRun) => storeRun(team.places.home, { ...run, facts: { repository: SHOP, ...run.facts } });
  const pageOf = async (path: string) => (await admin.page(path)).text;
  function writeLog(dir: string, phase: "agent" | "gate", text: string) {
    mkdirSync(join(dir, "logs"), { recursive: true });
    writeFileSync(logPath(dir, phase), text);
  }

  test("finds runs by a host or a file, only where the asker may look, and refuses an unknown filter", async () => {
    const events = [
      request("paste.test", "/", { phase: "agent" }),
      { type: "file.read", verdict: "allow", path: "/workspace/a.txt" },
    ];
    const [shop, bank] = [SHOP, BANK].map((repository) => store({ events, facts: { repository } }).id);
    const other = store({}).id;
    const viewer = team.logIn("viewer", "viewers");
    for (const query of ["q=paste.test", "q=a.txt", "host=paste.test", "file=a.txt"]) {
      const has = (text: string) => [shop, bank, other].map((id) => text.includes(id!));
      for (const ask of ["page", "api"] as const) {
        expect(has((await admin[ask](`/runs?${query}`)).text), query).toEqual([true, true, false]);
        expect(has((await viewer[ask](`/runs?${query}`)).text), query).toEqual([true, false, false]);
      }
    }
    expect((await viewer.api("/stats?host=paste.test")).json.all.runs).toBe(1);
    for (const query of ["hots=paste.test", "host=a.test&host=b.test", "host=a+b"])
      for (const path of ["/runs", "/stats"])
        expect(
          [(await admin.api(`${path}?${query}`)).status, (await admin.page(`${path}?${query}`)).status],
          query,
        ).toEqual([400, 400]);
  });

  test("offers a stopped run's next steps, with a budget that is enough, to those who may run it", async () => {
    const budgets = { usd: { limit: 5, used: 4.2 }, time: { limit: 60_000, used: 1000 } };
    const facts = { base: "b".repeat(40), budgets, message: "The run used up its budget: budget.usd is $5.00." };
    const { id } = store({ reason: "budget_exhausted", facts });
    const page = await pageOf(`/runs/${id}`);
    expect(sectionOf(page, "next")).toMatch(/Resume with a higher budget.*Continue.*Run again/s);
    expect(page).toMatch(/name="budget.usd" +value="10".*name="budget.time" +value=""/s);
    expect((await team.logIn("viewer", "viewers").page(`/runs/${id}`)).text).not.toContain('id="next"');
    expect(sectionOf(await pageOf(`/runs/${store({ reason: "gate_failed", facts }).id}`), "next")).not.toContain(
      "Resume",
    );

    const refused = await admin.page(`/runs/${id}/resume`, { "budget.usd": "plenty", "budget.time": "2h" });
    expect(refused.status).toBe(400);
    expect(refused.text).toMatch(/name="budget.usd"[^>]*aria-invalid[^>]*value="plenty".*class="problem".*value="2h"/s);
    expect((await admin.page(`/runs/${id}/resume`, { "budget.usd": "10", "budget.time": "" })).status).toBe(303);
    expect(team.calls.at(-1)).toMatchObject({ action: "resume", options: { budget: { usd: "10" } } });
  });

  test("starts a run, and keeps a refused task in the form", async () => {
    const refused = await admin.page("/start", { repo: SHOP, task: "version: 1\r\ngaet: <b>\r\n", prompt: "Mend it." });
    expect(refused.status).toBe(409);
    expect(refused.text).toMatch(/role="alert".*gaet.*Mend it\.<\/textarea>.*version: 1\ngaet: &lt;b&gt;/s);
    expect((await admin.page("/start", { repo: SHOP, task: TASK, prompt: "" })).status).toBe(303);
    expect(team.calls.at(-1)).toMatchObject({ action: "run", options: { repo: SHOP } });
  });

  test("tells a denied GET from a denied POST", async () => {
    const { id } = store({ events: [denied("x.test"), denied("x.test", "POST"), denied("x.test", "POST", "/b")] });
    expect(sectionOf(await pageOf(`/runs/${id}`), "denials")).toMatch(
      /GET x.test\/ agent .*POST x.test\/ and other paths 2×/s,
    );
  });

  test("counts 130 denials and 200 files truly, and leads to them all", async () => {
    const hosts = Array.from({ length: 130 }, (_, at) => `h${at}.test`);
    const files = Array.from({ length: 200 }, (_, at) => ({
      type: "file.read",
      verdict: "allow",
      path: `/workspace/d/f${at}`,
    }));
    const denials = hosts.slice(0, 100).map((what) => ({ what, reason: "no", count: 1 }));
    const run = { events: [...hosts.map((host) => denied(host)), ...files], ...awaiting("2099-01-01T00:00:00Z") };
    const { id } = store({ ...run, facts: { ...run.facts, denials, name: "flood" } });
    expect(textOf(await pageOf("/runs?task=flood"))).toContain("130 denied");
    expect(sectionOf(await pageOf(`/runs/${id}`), "decision")).toMatch(/Tried, and denied \(130\).*h129.test/s);
    const report = await pageOf(`/runs/${id}/report`);
    for (const [list, count, last] of [
      ["denials", 130, "h129.test"],
      ["hosts", 130, "h129.test"],
      ["files", 200, "d/f199"],
    ]) {
      expect(report).toContain(`/runs/${id}/all/${list}">See all ${count}<`);
      expect(await pageOf(`/runs/${id}/all/${list}`)).toContain(last);
    }
  });

  test("shows a long reason whole, on its lines, and takes one with plain line breaks", async () => {
    const why = ["a", "b", "c"].map((letter) => letter.repeat(322)).join("\n");
    const decision = { verdict: "rejected", by: "someone", why: why.replaceAll("\n", "\r\n"), at: "" };
    const facts = { message: `A person rejected the change: ${decision.why}` };
    const page = await pageOf(
      `/runs/${store({ reason: "rejected", facts, events: [{ type: "approval.decided", decision }] }).id}`,
    );
    for (const section of ["verdict", "history"]) expect(sectionOf(page, section)).toContain(why);

    const reject = (reason: string) => admin.page(`/runs/${waiting}/reject`, { commit: "a".repeat(40), reason });
    const waiting = store(awaiting("2099-01-01T00:00:00Z")).id;
    expect((await reject("x".repeat(2001))).text).toMatch(
      /x{2001}<\/textarea><\/label><p class="problem"[^>]*>That is 2,001 characters/,
    );
    await reject(decision.why);
    expect(team.calls.at(-1)).toMatchObject({ action: "reject", options: { reason: why } });
  });

  test("does not offer an expired request for approval", async () => {
    await using own = await openTeam();
    const person = own.logIn("admin", "admins");
    const [expired, open] = ["2020", "2099"].map(
      (year) => storeRun(own.places.home, awaiting(`${year}-01-01T00:00:00Z`)).id,
    );
    const now = (await person.page("/")).text;
    expect(textOf(now)).toContain(" 1 to approve");
    expect(sectionOf(now, "waiting")).toContain(open);
    expect(sectionOf(now, "waiting")).not.toContain(expired);
    expect(sectionOf(now, "expired")).toMatch(`request expired fix-tests ${expired}`);
    const buttons = async (id?: string) =>
      (await person.page(`/runs/${id}`)).text.match(/(?<=<button[^>]*>)(Approve|Resume|Reject)/g);
    expect([await buttons(expired), await buttons(open)]).toEqual([
      ["Resume", "Reject"],
      ["Approve", "Reject"],
    ]);
  });

  test("puts a failed gate's failure first, from its last attempt, and gives logs in order of time", async () => {
    const passes = Array.from({ length: 3000 }, (_, at) => `ok ${at} - handles an error`).join("\n");
    const first = "not ok 1 - the first attempt\n";
    const began = (phase: string, logOffset: number) => ({ type: "phase.began", phase, logOffset });
    const { id, dir } = store({
      reason: "gate_failed",
      facts: { gate: { passed: false, steps: [{ command: "npm test", exitCode: 1, durationMs: 5 }] } },
      events: [began("agent", 0), began("gate", 0), began("agent", 4), began("gate", first.length)],
    });
    writeLog(dir, "agent", "one\ntwo\n");
    writeLog(dir, "gate", `${first}${passes}\nnot ok 7 - adds\n  expected 3\n${passes}\n`);
    const page = await pageOf(`/runs/${id}`);
    expect(page.match(/<section id="\w+"/g)?.slice(0, 2)).toEqual(['<section id="verdict"', '<section id="gate"']);
    expect(/<pre class="failure">([^<]*)/.exec(page)?.[1]).toMatch(/^ok 2999.*\nnot ok 7 - adds\n {2}expected 3\n/);
    const outputs = [...(await pageOf(`/runs/${id}/stream`)).matchAll(/"phase":"(\w+)","text":"(\w+)/g)];
    expect(outputs.map(([, phase, word]) => `${phase} ${word}`)).toEqual([
      "agent one",
      "gate not",
      "agent two",
      "gate ok",
    ]);
  });

  test("shows a delivery as its run ended", async () => {
    const ids = (["gate_failed", "published"] as const).map((reason) => store({ reason }).id);
    const { runs } = await new RunListing(team.places.home).list({ ids });
    const deliveryOf = (runId: string): any => ({
      receivedAt: new Date().toISOString(),
      turns: [{ loop: "fix", state: "ran", runId }],
    });
    const { body } = deliveriesPage(VISIT, [], ids.map(deliveryOf), new Map(runs.map((run) => [run.id, run])));
    expect(html`${body}`.markup.match(/class="tag \w+">[^<]+/g)).toEqual([
      'class="tag bad">gate failed',
      'class="tag good">published',
    ]);
  });
});

describe("a loop's page", () => {
  test("has the median that Stats has, and says when the loop is at its cap", async () => {
    await using loop = await makeLoop({ trigger: { runsPerDay: 4 } });
    for (const usd of [0.1, 0.1, 0.9]) await loop.turn({ reason: "published", usd });
    expect(loop.show().state).toBe("ready");
    await loop.turn({ reason: "published", usd: 0.9 });
    expect(shown(loopPage(VISIT, loop.show(), new Map()))).toMatch(/capped .*runsPerDay is 4.*Cost median \$0.50/s);
    expect(shown(loopsPage(VISIT, [loop.show()]))).toMatch(/capped nightly 4 runs began today/);
  });

  test("folds 60 skips, and no longer says that it paused itself once it is unpaused", async () => {
    await using loop = await makeLoop({ trigger: { pauseAfterFailures: 1 } });
    await loop.turn("gate_failed");
    const skip = await loop.turn();
    const folder = join(loop.home, "loops/nightly");
    for (let slot = 1; slot < 60; slot++) appendHistory(folder, [skip]);
    const page = () => shown(loopPage(VISIT, loop.show(), new Map()));
    expect(page()).toMatch(/paused itself.*60 skipped.*60 turns since.*gate failed/s);
    expect(readFileSync(join(folder, "history.jsonl"), "utf8").match(/"skipped"/g)).toHaveLength(1);
    await unpauseLoop(loop.places, "nightly");
    expect(page()).not.toContain("paused itself");
    await pauseLoop(loop.places, "nightly", "release week");
    expect(page()).not.toContain("paused itself");
  });

  test("folds the skips of a history that has a line for each", async () => {
    await using folder = makeTempFolder();
    const turn = (minute: number, more: object) =>
      JSON.stringify({ ...blankTurn(new Date(minute * 60_000).toISOString(), "skipped"), ...more });
    const skips = Array.from({ length: 60 }, (_, at) => turn(at + 1, { reason: "paused" }));
    writeFileSync(join(folder.path, "history.jsonl"), `${[turn(0, { outcome: "idle" }), ...skips].join("\n")}\n`);
    expect(readHistory(folder.path, 2)).toMatchObject([
      { skips: { count: 60, first: "1970-01-01T00:01:00.000Z" } },
      { outcome: "idle" },
    ]);
  });
});

test("a diff names its files as they are written, whatever git makes of them", async () => {
  const names = ["Übersicht.md", "a b/日本語 x.txt", 'say "hi".txt', "back\\slash\t.txt"];
  await using repo = makeRepo({ "größe.txt": "same\n".repeat(9) });
  repo.git("mv", "größe.txt", "Maße.txt");
  repo.write({ ...Object.fromEntries(names.map((name) => [name, `${name}\n`])), "leer ü": "" });
  repo.git("add", "-A");
  const { files } = parsePatch(repo.git("-c", "core.quotePath=true", "diff", "--cached", "-M"), false);
  expect(files.map(({ name }) => name).sort()).toEqual([...names, "Maße.txt", "leer ü"].sort());
  expect(files.flatMap(({ notes }) => notes)).toContain("rename from größe.txt");
});
