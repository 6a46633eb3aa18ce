import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packagePath } from "../../../src/base/places.js";
import { identifyProcess, ownProcessId } from "../../../src/base/process-id.js";
import { journalPath } from "../../../src/journal/format.js";
import { readResult } from "../../../src/journal/reader.js";
import { reopenJournal } from "../../../src/journal/reopen.js";
import { listRunFolders } from "../../../src/journal/run-folders.js";
import { createRunFolder, newRunId } from "../../../src/journal/store.js";
import { Journal } from "../../../src/journal/writer.js";
import { listResults, RunListing } from "../../../src/reports/listing/index.js";
import { indexPath, listSegments } from "../../../src/reports/listing/index-file.js";
import { ENDED_RUNS_CHECKED, MAX_SMALL_SEGMENTS, MIN_UNSAVED_RUNS } from "../../../src/reports/listing/limits.js";
import { RunIndex } from "../../../src/reports/listing/run-index.js";
import { makeProject } from "../../support/project.js";
import { makeTempFolder } from "../../support/repos.js";
import { appendState, readIndexFiles, storeRun, storeRuns } from "./stored-runs.js";

const MANY = MIN_UNSAVED_RUNS + 14;

const scanOf = (index: RunIndex) =>
  index.read(({ slots, unreadable }) => ({
    runs: slots.map(({ segment, place }) => segment.valueAt(place)),
    unreadable: unreadable.map(({ problem }) => problem),
  }));

/** The runs whose journals a new process has to read. */
async function readAnew(home: string) {
  const read: string[] = [];
  const { runs } = await scanOf(new RunIndex(home, "ids", ({ id }) => ({ value: read.push(id) && id })));
  expect(runs).toEqual(listRunFolders(home).map(({ id }) => id));
  return read;
}

describe("the index", () => {
  test("spares a later process every journal but the changed, the new and the live", async () => {
    await using home = makeTempFolder();
    const [changed] = storeRuns(home.path, MANY);
    expect(await readAnew(home.path)).toHaveLength(MANY);
    expect(await readAnew(home.path)).toEqual([]);
    expect(statSync(listSegments(home.path, "ids")[0]!).mode & 0o777).toBe(0o600);
    appendState(changed!, "cancelled");
    const added = storeRun(home.path, { startedMs: Date.now() - 1000 });
    const live = storeRun(home.path, { reason: null, controller: ownProcessId() });
    expect(await readAnew(home.path)).toEqual([live.id, added.id, changed!.id]);
  });

  test.for<[string, (text: string) => string | undefined]>([
    ["deleted", () => undefined],
    ["empty", () => ""],
    ["cut short", (text) => text.slice(0, -100)],
    ["changed in one letter", (text) => text.replace('\n"0', '\n"1')],
    ["of a newer format", (text) => text.replace('"maker":"2', '"maker":"9')],
    ["of the first format", () => readFileSync(packagePath("test/samples/v1/index/summaries.jsonl"), "utf8")],
    ["another home's", () => readFileSync(packagePath("test/samples/v2/index/summaries.segment"), "utf8")],
  ])("is made again when it is %s", async ([, spoil]) => {
    await using home = makeTempFolder();
    storeRuns(home.path, MANY);
    await readAnew(home.path);
    const path = listSegments(home.path, "ids")[0]!;
    const text = spoil(readFileSync(path, "utf8"));
    if (text === undefined) rmSync(join(home.path, "index"), { recursive: true });
    else writeFileSync(path, text);
    expect(await readAnew(home.path)).toHaveLength(MANY);
    expect(await readAnew(home.path)).toEqual([]);
  });

  test("stays in few files, and whole, while two processes add to it", async () => {
    await using home = makeTempFolder();
    const listings = [new RunListing(home.path), new RunListing(home.path)];
    for (let round = 1; round <= MAX_SMALL_SEGMENTS + 3; round++) {
      for (let at = 0; at < MIN_UNSAVED_RUNS; at++)
        storeRun(home.path, { startedMs: round * 1000 + at, facts: { name: `t${at}` } });
      const pages = await Promise.all(listings.map((listing) => listing.list({ task: "t3" })));
      for (const { runs } of pages) expect(runs.map(({ name }) => name)).toEqual(Array(round).fill("t3"));
      expect(listSegments(home.path, "summaries").length).toBeLessThanOrEqual(MAX_SMALL_SEGMENTS + 1);
    }
  });

  test("among hundreds, shows at once that an old run was resumed, and in turn that a final one was changed", async () => {
    await using home = makeTempFolder();
    const [blocked, final] = (["cancelled", "published"] as const).map((reason, startedMs) =>
      storeRun(home.path, { reason, startedMs }),
    );
    for (let at = 0; at < 2 * ENDED_RUNS_CHECKED + 100; at++)
      storeRun(home.path, { startedMs: 1000 + at, isBare: true });
    const listing = new RunListing(home.path);
    const verified = async () => (await listing.list({ states: ["verified"] })).runs.map(({ id }) => id);
    expect(await verified()).toEqual([]);
    reopenJournal(blocked!)[Symbol.dispose]();
    for (const run of [blocked, final]) appendState(run!, "verified");
    expect(await verified()).toContain(blocked!.id);
    expect(await verified()).toEqual([final!.id, blocked!.id]);
  });

  test("is not needed: runs are listed where it cannot be written", async () => {
    await using home = makeTempFolder();
    storeRuns(home.path, MANY);
    writeFileSync(join(home.path, "index"), "in the way");
    expect((await new RunListing(home.path).list()).total).toBe(MANY);
  });

  test("is not made by listing a home that does not exist", async () => {
    await using folder = makeTempFolder();
    expect((await new RunListing(join(folder.path, "home")).list()).runs).toEqual([]);
    expect(readdirSync(folder.path)).toEqual([]);
  });
});

test("a listing never shows a stale state, in a process that stays or in a new one", async () => {
  await using home = makeTempFolder();
  await using elsewhere = makeTempFolder();
  storeRuns(home.path, MANY);
  const run = storeRun(home.path, { reason: "cancelled" });
  const staying = new RunListing(home.path);
  const results = async () => ({
    runs: (await listResults(home.path, JSON.stringify)).runs.map(({ text }) => JSON.parse(text)),
  });
  const expectShown = async (expected: string | undefined) => {
    for (const scan of [staying.list(), new RunListing(home.path).list(), results()]) {
      const shown = (await scan).runs.find(({ id }) => id === run.id);
      expect(shown && (shown.reason ?? shown.state)).toBe(expected);
    }
  };
  await expectShown("cancelled");

  const controller = spawn("cat");
  try {
    appendState(run, null, identifyProcess(controller.pid));
    await expectShown("executing");
  } finally {
    controller.kill();
    await once(controller, "exit");
  }
  await expectShown("controller_lost");
  appendState(run, "approval_required");
  await expectShown("approval_required");
  appendState(run, "published");
  await expectShown("published");

  cpSync(run.dir, elsewhere.path, { recursive: true });
  rmSync(run.dir, { recursive: true });
  await expectShown(undefined);
  expect(readIndexFiles(home.path, "summaries")).not.toContain(run.id);

  // As a fleet mirrors one: with its old times, and then replaced by a journal of the same length.
  cpSync(elsewhere.path, run.dir, { recursive: true, preserveTimestamps: true });
  await expectShown("published");
  const copy = journalPath(elsewhere.path);
  writeFileSync(copy, readFileSync(copy, "utf8").replace('"reason":"published"', '"reason": "verified"'));
  cpSync(copy, journalPath(run.dir), { preserveTimestamps: true });
  await expectShown("verified");
});

test("a call during a scan sees what was written before that call", async () => {
  await using home = makeTempFolder();
  const run = storeRun(home.path, { reason: "approval_required" });
  let later: Promise<any> | undefined;
  const index: RunIndex = new RunIndex(home.path, "reasons", ({ reason }) => {
    if (!later) appendState(run, "published");
    later ??= scanOf(index);
    return { value: reason };
  });
  expect((await scanOf(index)).runs).toEqual(["approval_required"]);
  expect((await later).runs).toEqual(["published"]);
});

test("pages, filters and counts", async () => {
  await using home = makeTempFolder();
  const add = (startedMs: number, reason: any, facts = {}) =>
    storeRun(home.path, { startedMs, reason, facts, controller: ownProcessId() }).id;
  const ids = [
    add(4000, null),
    add(3000, "gate_failed", { loop: "nightly" }),
    add(2000, "published", { loop: "nightly", agent: "codex" }),
    add(1000, "published", { name: "other" }),
  ];
  const listing = new RunListing(home.path);
  const found = async (query: object) => (await listing.list(query)).runs.map(({ id }) => ids.indexOf(id));
  expect(await found({ offset: 1, limit: 2 })).toEqual([1, 2]);
  expect(await found({ states: ["live", "gate_failed"] })).toEqual([0, 1]);
  expect(await found({ task: "other" })).toEqual([3]);
  expect(await found({ agent: "codex" })).toEqual([2]);
  expect(await found({ sinceMs: 3000 })).toEqual([0, 1]);
  expect(await listing.list({ loop: "nightly", states: ["completed"] })).toMatchObject({
    total: 1,
    counts: { completed: 1, failed: 1, executing: 0 },
  });
});

test("a run that is only now starting is not called unreadable, and one that never got a state is", async () => {
  await using home = makeTempFolder();
  const run = createRunFolder(home.path, "runs", newRunId());
  using _journal = Journal.create(run);
  const scan = () => scanOf(new RunIndex(home.path, "ids", ({ id }) => ({ value: id })));
  expect(await scan()).toEqual({ runs: [], unreadable: [] });
  expect(() => readResult(run)).toThrow("is only now starting");
  utimesSync(journalPath(run.dir), new Date(0), new Date(0));
  expect(await scan()).toEqual({ runs: [], unreadable: [`The journal of run ${run.id} has no state.`] });
});

test("ls gives what the journals say, to several processes at once and from its index", async () => {
  await using project = makeProject();
  const runs = storeRuns(project.home, MANY).reverse();
  const broken = storeRun(project.home);
  writeFileSync(journalPath(broken.dir), "");
  const expected = `${JSON.stringify(runs.map(readResult), null, 2)}\n`;
  const atOnce = await Promise.all([1, 2, 3].map(() => project.mayfly("ls", "--json")));
  expect(readdirSync(join(project.home, "index"))).toEqual(["results"]);
  for (const { stdout, stderr } of [...atOnce, await project.mayfly("ls", "--json")]) {
    expect(stdout).toBe(expected);
    expect(stderr).toContain(`The journal of run ${broken.id} has no state.`);
  }

  const failed = runs.map(readResult).filter(({ reason }) => reason === "gate_failed" || reason === "cancelled");
  expect(await project.json("ls", "--state", "gate_failed,cancelled", "-n", "3")).toEqual(failed.slice(0, 3));
  const { stdout, stderr } = await project.mayfly("ls", "--loop", "triage", "--limit", "2");
  expect(stdout).toMatch(/^ID +NAME.*\n(\w{15} +triage .*\n){2}$/);
  expect(stderr).toContain("The newest 2 of 7.");
  expect(existsSync(indexPath(project.home, "summaries"))).toBe(true);
  for (const words of [
    ["--state", "done"],
    ["--limit", "0"],
    ["--since", "lately"],
  ])
    expect((await project.json("ls", ...words)).error.code).toBe("bad_arguments");
});
