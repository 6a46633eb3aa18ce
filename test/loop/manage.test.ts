import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { loopNames, readLoop, removeLoop } from "../../src/loop/index.js";
import { makeLoop, type TestLoop } from "./harness.js";

const ORIGIN = "https://forge.test/acme/app.git";
let loop: TestLoop;
beforeAll(async () => {
  loop = await makeLoop();
});
afterAll(() => loop[Symbol.asyncDispose]());

test.for([
  [{ schedule: "61 * * * *" }, /bad\.yaml:\d+: trigger\.schedule .*minute: 61/],
  [{ schedule: "0 0 30 2 *" }, /never fires/],
  [{ schedule: "* * * *" }, /five fields/],
  [{ schedule: "* * * * * *" }, /five fields/],
  [{ schedule: "" }, /five fields/],
  [{ schedule: "2030-01-01T00:00:00" }, /five fields/],
  [{ schedule: "@reboot" }, /@reboot is not supported/],
  [{ schedule: "@daily", timezone: "Mars/Olympus" }, /not a time zone/],
  [{ timezone: "+02:00" }, /not a time zone/],
  [{ usdPerDay: 1 }, /less than budget\.usd/],
  [{ runsPerDay: 0 }, /runsPerDay/],
] as const)("the trigger %j is refused with its cause", async ([trigger, cause]) => {
  const adding = loop.add({ name: "bad", trigger, budget: { usd: 2 } });
  await expect(adding).rejects.toMatchObject({ code: "bad_task", message: expect.stringMatching(cause) });
  expect(loopNames(loop.places)).not.toContain("bad");
});

test("a loop needs a name, and no name leads out of the loops' folder", async () => {
  await expect(loop.add({})).rejects.toThrow("has no name");
  for (const name of ["../loops/nightly", ".locks", "", "nightly/"]) {
    await expect(removeLoop(loop.places, name)).rejects.toMatchObject({ code: "unknown_loop" });
  }
  expect(readLoop(loop.places, "nightly").name).toBe("nightly");
  expect(statSync(loop.home).mode & 0o777).toBe(0o700);
});

test("changed bytes need --replace, which keeps the history, the memory and the day's count", async () => {
  const { sha256 } = await loop.add({ name: "again" });
  await loop.turn({ reason: "published", memory: "kept" }, {}, "again");
  expect((await loop.add({ name: "again" })).change).toBe("unchanged");
  const wider = { name: "again", network: { allow: ["example.com"] } };
  await expect(loop.add(wider)).rejects.toThrow(`bytes changed from ${sha256.slice(0, 12)}`);
  expect(loop.show("again")).toMatchObject({ sha256, taskChanged: true });
  expect(await loop.add(wider, { replace: true })).toMatchObject({
    change: "replaced",
    grant: { network: { agent: [{ host: "example.com" }] } },
    caps: { runsPerDay: { used: 1 } },
  });
  expect(loop.show("again")).toMatchObject({ taskChanged: false, memory: { text: "kept" }, turns: [{}] });
});

test("a pin whose bytes do not match its hash runs nothing", async () => {
  await loop.add({ name: "edited" });
  const path = join(loop.home, "loops/edited/loop.json");
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, "utf8")), taskBase64: "e30=" }));
  await expect(loop.turn("published", {}, "edited")).rejects.toMatchObject({ code: "bad_loop" });
});

test("a loop takes its checkout's origin only while the config lists it, and stores no credential", async () => {
  const onLabel = { name: "labels", trigger: { event: "label" } };
  await expect(loop.add(onLabel)).rejects.toThrow("has no origin");
  loop.repo.git("remote", "add", "origin", ORIGIN);
  await expect(loop.add(onLabel)).rejects.toThrow("does not list its origin");
  await expect(loop.add(onLabel, { repo: "https://bot:hunter2@forge.test/a.git" })).rejects.toThrow("a credential");
  expect(await loop.add({ name: "alerts", trigger: { event: "alert" } })).toMatchObject({
    repository: loop.repo.root,
    warnings: [expect.stringContaining("fetches nothing")],
  });

  loop.configure({ repos: [ORIGIN] });
  expect(await loop.add(onLabel)).toMatchObject({ repository: ORIGIN, warnings: [] });
  await loop.turn("published", {}, "labels");
  expect(loop.started.at(-1)).toMatchObject({ repo: ORIGIN, config: loop.config });
  loop.configure();
  expect(await loop.turn("published", {}, "labels")).toMatchObject({ reason: "repository_not_allowed" });
});
