import { appendFileSync, cpSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MayflyError } from "../../src/base/errors.js";
import { packagePath } from "../../src/base/places.js";
import { localRunner } from "../../src/engine/local-runner.js";
import { newRunId } from "../../src/journal/store.js";
import { listLoops, pauseLoop, removeLoop, settleLoop, showLoop, unpauseLoop } from "../../src/loops/index.js";
import { LOOP_LIMITS } from "../../src/loops/limits.js";
import { liftFreeze, setFrozen } from "../../src/ops/freeze.js";
import { makeTempFolder } from "../support/repos.js";
import { HOUR_MS, holdTurn, makeLoop, recordRun, type TestLoop } from "./harness.js";

const fileOf = (loop: TestLoop, name: string) => join(loop.home, "loops/nightly", name);
const awaiting = (expiresAt = "2027-02-01T00:00:00Z") => ({
  reason: "approval_required",
  approval: { commit: "c", branch: "b", expiresAt, paths: [] },
});

test("a tick during a turn is skipped and recorded, and one that waits runs next", async () => {
  await using loop = await makeLoop();
  const end = await holdTurn(loop);
  expect(loop.show().state).toBe("running");
  const waiting = loop.turn("no_changes", { whenBusy: "wait" });
  expect(await loop.turn()).toMatchObject({ outcome: "skipped", reason: "busy" });
  await expect(removeLoop(loop.places, "nightly")).rejects.toMatchObject({ code: "wrong_state" });
  expect(loop.started).toHaveLength(1);
  await end();
  expect((await waiting).outcome).toBe("idle");
  expect(loop.show().turns.map(({ outcome }) => outcome)).toEqual(["idle", "succeeded", "skipped"]);
  await removeLoop(loop.places, "nightly");
  expect(listLoops(loop.places)).toEqual([]);
});

test("a loop stays busy while its run, which shows as blocked, is between two of a fleet's workers", async () => {
  await using loop = await makeLoop();
  const { runId } = await loop.turn("controller_lost");
  const tickWhile = (isUnderWay: boolean) => {
    const run = async ({ id }: any) => recordRun(loop.home, id, { reason: "published" });
    return loop.turn(undefined, { runner: { ...localRunner, run, fleet: { isUnderWay: () => isUnderWay } } });
  };
  expect(await tickWhile(true)).toMatchObject({ reason: "busy", message: expect.stringContaining(runId!) });
  expect((await tickWhile(false)).outcome).toBe("succeeded");
});

test("a turn that lost sight of its fleet holds its budget, until the fleet says that the run never began", async () => {
  await using loop = await makeLoop({ budget: { usd: 2 }, trigger: { usdPerDay: 5 } });
  const refuse = (code: any) => () => Promise.reject(new MayflyError(code, "No.", ""));
  const runner = { ...localRunner, run: refuse("store_failed"), fleet: { isUnderWay: () => false } as any };
  const heldAfter = async (refresh: () => Promise<void>) => {
    await settleLoop(loop.places, "nightly", { runner: { ...runner, refresh }, clock: loop.clock });
    return loop.show().caps.usdPerDay.used;
  };
  await loop.turn(undefined, { runner });
  expect(await heldAfter(refuse("wrong_state"))).toBe(2);
  expect(await heldAfter(refuse("unknown_run"))).toBe(0);
  await loop.turn(undefined, { runner });
  expect(await heldAfter(async () => {})).toBe(0);
});

test("a loop on a checkout is warned that a fleet cannot take it", async () => {
  await using loop = await makeLoop();
  expect((await loop.add({ name: "here" })).warnings.join()).not.toContain("fleet");
  loop.configure({ fleet: { temporal: { address: "127.0.0.1:1" }, store: { bucket: "runs" } } });
  expect((await loop.add({ name: "there" })).warnings.join()).toContain("The fleet will refuse each turn");
});

test("of eight ticks at once, no more run than the day allows, and the day is the zone's", async () => {
  await using loop = await makeLoop({ trigger: { runsPerDay: 2, timezone: "Asia/Tokyo" } }, "2027-01-04T14:00:00Z");
  const turns = await Promise.all(Array.from({ length: 8 }, () => loop.turn("no_changes", { whenBusy: "wait" })));
  expect(turns.map(({ reason }) => reason).sort()).toEqual([...Array(6).fill("capped"), "no_changes", "no_changes"]);
  loop.clock.advance(-48 * HOUR_MS);
  expect((await loop.turn()).reason).toBe("capped");
  loop.clock.advance(49 * HOUR_MS);
  expect((await loop.turn()).outcome).toBe("succeeded");
});

test("a turn starts only if its whole budget fits what is left of the day", async () => {
  await using loop = await makeLoop({ budget: { usd: 2 }, trigger: { usdPerDay: 5 } });
  const end = await holdTurn(loop);
  expect(loop.show().caps.usdPerDay).toEqual({ used: 2, limit: 5 });
  await end({ reason: "published", usd: 1.1 });
  await loop.turn({ reason: "gate_failed", usd: 1.9 });
  await loop.turn({ reason: "no_changes", usd: 0.1 });
  expect(loop.started.map((run) => run.loop.maxUsd)).toEqual([5, 3.9, 2]);
  expect(await loop.turn()).toMatchObject({ reason: "capped", message: expect.stringContaining("$3.1 spent") });

  await loop.add({ name: "free", trigger: { usdPerDay: false } });
  await loop.add({ name: "dear", budget: { usd: 40 } });
  for (const name of ["free", "dear"]) await loop.turn("published", {}, name);
  expect(loop.started.slice(3).map((run) => run.loop.maxUsd)).toEqual([undefined, 40]);
});

test("failures in a row pause the loop; idle and cancelled turns neither count nor forgive", async () => {
  await using loop = await makeLoop();
  const failures = async (ending: unknown) => {
    await loop.turn(ending);
    return loop.show().caps.pauseAfterFailures.used;
  };
  const refuse = () => Promise.reject(new MayflyError("above_ceiling", "Too much.", ""));
  const counts: number[] = [];
  for (const ending of ["gate_failed", "published", refuse, "no_changes", "cancelled", "error", "policy_violation"])
    counts.push(await failures(ending));
  expect(counts).toEqual([1, 0, 1, 1, 1, 2, 3]);
  expect(loop.show().paused).toMatchObject({ by: "failures", reason: expect.stringContaining("policy_violation") });
  expect((await loop.turn()).reason).toBe("paused");
  await unpauseLoop(loop.places, "nightly");
  expect(await failures("gate_failed")).toBe(1);
});

test("a pause or a freeze holds a loop, and counts as no failure", async () => {
  await using loop = await makeLoop();
  await pauseLoop(loop.places, "nightly", "release week");
  expect(await loop.turn()).toMatchObject({ reason: "paused", message: expect.stringContaining("release week") });
  await unpauseLoop(loop.places, "nightly");
  setFrozen(loop.home, "");
  expect([(await loop.turn()).reason, loop.show().state]).toEqual(["frozen", "frozen"]);
  expect([loop.started, loop.show().caps.pauseAfterFailures.used]).toEqual([[], 0]);
  liftFreeze(loop.home);
  expect((await loop.turn()).outcome).toBe("succeeded");
});

test("memory is not taken from a failed turn, a violation, or past its cap", async () => {
  await using loop = await makeLoop({ trigger: { pauseAfterFailures: 10 } });
  await loop.turn({ reason: "no_changes", memory: "sound" });
  for (const reason of ["policy_violation", "gate_failed", "cancelled"]) await loop.turn({ reason, memory: reason });
  const failedAttempts = [{ attempt: 1, reason: "policy_violation", message: "", commit: null }];
  await loop.turn({ reason: "published", memory: "second try", failedAttempts });
  const long = await loop.turn({ reason: "published", memory: "x".repeat(LOOP_LIMITS.memoryBytes + 1) });
  expect(long.warnings).toEqual([expect.stringContaining("64KiB")]);
  await loop.turn({ reason: "published", memory: "sound" });
  expect(loop.started.map((run) => run.loop.memory)).toEqual(["", ...Array(6).fill("sound")]);
  expect(loop.show().memory).toMatchObject({ version: 1, text: "sound" });

  for (let count = 2; count <= 22; count++) await loop.turn({ reason: "reported", memory: `note ${count}` });
  expect(readdirSync(fileOf(loop, "memory"))).toHaveLength(LOOP_LIMITS.memoryVersions);
  expect(showLoop(loop.places, "nightly", { memoryVersion: 3 }).memory.text).toBe("note 3");
  expect(() => showLoop(loop.places, "nightly", { memoryVersion: 2 })).toThrow("no version 2");
});

test("waiting runs count as open until they are decided or expire, and a late one leaves newer memory alone", async () => {
  await using loop = await makeLoop({ trigger: { openPullRequests: 2 } });
  const first = await loop.turn({ ...awaiting(), memory: "first" });
  const second = await loop.turn({ ...awaiting(), memory: "second" });
  loop.clock.advance(72 * HOUR_MS);
  expect(await loop.turn()).toMatchObject({ reason: "capped", message: expect.stringContaining("2 open") });

  recordRun(loop.home, first.runId!, { reason: "published", memory: "first" });
  recordRun(loop.home, second.runId!, { reason: "rejected" });
  for (const _ of [1, 2]) await settleLoop(loop.places, "nightly");
  const { turns, caps, memory } = loop.show();
  expect(turns.map(({ reason }) => reason)).toEqual(["capped", "rejected", "published"]);
  expect([caps.openPullRequests.used, caps.pauseAfterFailures.used, memory.text]).toEqual([0, 1, "second"]);

  for (const _ of [1, 2]) await loop.turn(awaiting("2027-01-08T00:00:00Z"));
  expect((await loop.turn()).reason).toBe("capped");
  loop.clock.advance(24 * HOUR_MS);
  expect((await loop.turn()).outcome).toBe("succeeded");
});

test("a resumed run keeps the loop busy, and its spend and success are taken in", async () => {
  await using loop = await makeLoop();
  const { runId } = await loop.turn({ reason: "budget_exhausted", usd: 1 });
  recordRun(loop.home, runId!, { reason: null, usd: 1 });
  expect((await loop.turn()).reason).toBe("busy");
  const waiting = loop.turn("no_changes", { whenBusy: "wait" });
  await loop.clock.asleep();
  recordRun(loop.home, runId!, { reason: "published", usd: 3, memory: "done at last" });
  loop.clock.pass(5000).catch(() => {});
  expect((await waiting).outcome).toBe("idle");
  expect(loop.started[1].loop).toMatchObject({ memory: "done at last", maxUsd: 22 });
  expect(loop.show().caps.pauseAfterFailures.used).toBe(0);
});

test("a pull request that a lost run turns out to have opened counts towards the cap", async () => {
  await using loop = await makeLoop();
  const { runId } = await loop.turn("controller_lost");
  recordRun(loop.home, runId!, { reason: "controller_lost", pullRequest: { number: 7, url: "https://a.test/7" } });
  for (const _ of [1, 2]) await settleLoop(loop.places, "nightly");
  expect(loop.show().caps).toMatchObject({ openPullRequests: { used: 1 }, pauseAfterFailures: { used: 1 } });
});

test("a run id is used once, unless its turn was lost before there was a run", async () => {
  await using loop = await makeLoop({ budget: { usd: 2 } });
  const [used, lost] = [newRunId(), newRunId()];
  await loop.turn("published", { runId: used });
  expect((await loop.turn("published", { runId: used })).reason).toBe("duplicate");

  // The state as a controller that died just now would leave it.
  let midTurn = "";
  const refuse = () => {
    midTurn = readFileSync(fileOf(loop, "state.json"), "utf8");
    throw new Error("gone");
  };
  await loop.turn(refuse, { runId: lost });
  writeFileSync(fileOf(loop, "state.json"), midTurn);
  await loop.turn("no_changes");
  expect(loop.show().turns.find(({ runId }) => runId === lost)).toMatchObject({ reason: "controller_lost" });
  expect(loop.show().caps.usdPerDay.used).toBe(2);
  expect((await loop.turn("published", { runId: lost })).outcome).toBe("succeeded");
});

test("a turn far above the loop's median warns, and idle turns have a median of their own", async () => {
  await using loop = await makeLoop();
  const warnings = async (reason: string, usd: number) => (await loop.turn({ reason, usd })).warnings;
  for (const usd of [0.01, 0.01, 0.01, 0.01, 0.01, 0.01]) expect(await warnings("no_changes", usd)).toEqual([]);
  for (const usd of [0.5, 0.4, 2, 0.6, 0.5, 1.5]) expect(await warnings("published", usd)).toEqual([]);
  expect(await warnings("published", 2.2)).toEqual([expect.stringContaining("4.0 times the median of $0.55")]);
  expect(await warnings("no_changes", 0.5)).toEqual([expect.stringContaining("50.0 times")]);
});

test("the history outlives a torn line and stays bounded, and the state does not grow with age", async () => {
  await using loop = await makeLoop({ trigger: { pauseAfterFailures: 100 } });
  await loop.turn();
  appendFileSync(fileOf(loop, "history.jsonl"), '{"version":1,"at":"20');
  await loop.turn("no_changes");
  expect(loop.show().turns.map(({ outcome }) => outcome)).toEqual(["idle", "succeeded"]);
  truncateSync(fileOf(loop, "history.jsonl"), LOOP_LIMITS.historyBytes);
  for (let day = 0; day < 30; day++) {
    loop.clock.advance(24 * HOUR_MS);
    await loop.turn(day < 25 ? "error" : "published");
  }
  expect(readFileSync(fileOf(loop, "history.jsonl"), "utf8").trim().split("\n")).toHaveLength(60);
  expect(JSON.parse(readFileSync(fileOf(loop, "state.json"), "utf8")).turns).toHaveLength(21);
});

test("a loop of format 1 opens", async () => {
  await using home = makeTempFolder();
  cpSync(packagePath("test/samples/v1/loop"), join(home.path, "loops/nightly"), { recursive: true });
  expect(showLoop({ home: home.path }, "nightly")).toMatchObject({
    state: "paused",
    schedule: "0 3 * * *",
    turns: [{ outcome: "skipped", reason: "paused" }, { outcome: "succeeded" }],
    memory: { version: 1, text: "Checked the parser.\n" },
  });
});

test("a ceiling lowers the default caps of a loop that was added before it", async () => {
  await using loop = await makeLoop();
  expect((await loop.turn("no_changes")).outcome).toBe("idle");
  loop.configure({ ceiling: { trigger: { runsPerDay: 2, usdPerDay: 3, openPullRequests: 50 } } });
  expect((await loop.turn("no_changes")).outcome).toBe("idle");
  expect(loop.started.map((options) => options.loop.maxUsd)).toEqual([25, 3]);
  expect(await loop.turn()).toMatchObject({ reason: "capped", message: expect.stringContaining("runsPerDay is 2") });
  expect(loop.show().caps.openPullRequests.limit).toBe(5);
  loop.configure();
  expect((await loop.turn("no_changes")).outcome).toBe("idle");
});
