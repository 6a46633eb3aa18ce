import { existsSync, mkdirSync, readdirSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ownProcessId } from "../../../src/base/process-id.js";
import { markPending } from "../../../src/engine/export/queue.js";
import { Ledger } from "../../../src/forges/ledger.js";
import { leaseBuild } from "../../../src/images/builds.js";
import { describeBuild, listCurrentBuilds } from "../../../src/images/updates.js";
import { journalPath } from "../../../src/journal/format.js";
import { lockRun } from "../../../src/journal/run-folders.js";
import { planPruning } from "../../../src/ops/retention/index.js";
import { RunListing } from "../../../src/reports/listing/index.js";
import {
  appendState,
  DEAD_CONTROLLER,
  readIndexFiles,
  type StoredRun,
  storeRun,
  storeRuns,
} from "../../evidence/listing/stored-runs.js";
import { makeProject } from "../../support/project.js";
import { makeTempFolder } from "../../support/repos.js";
import { never } from "../../support/sandboxes.js";

const daysAgo = (days: number) => Date.now() - days * 86_400_000;
const age = (path: string) => utimesSync(path, new Date(daysAgo(30)), new Date(daysAgo(30)));

function storeOldRun(home: string, run: StoredRun = {}) {
  const folder = storeRun(home, { startedMs: daysAgo(30), ...run });
  age(journalPath(folder.dir));
  return folder;
}

function writeOld(path: string): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, "old");
  age(path);
  age(dirname(path));
  return path;
}

function makePlaces() {
  const folder = makeTempFolder();
  const places = { home: join(folder.path, "home"), cache: join(folder.path, "cache") };
  return { ...folder, ...places, plan: () => planPruning(places, { cutoffMs: daysAgo(7), signal: never }) };
}

async function storeOldImage(cache: string, name: string, baseDigest?: string) {
  const folder = join(cache, "images", `${name}-hash.build`);
  writeOld(join(folder, "leases", DEAD_CONTROLLER));
  await describeBuild(folder, { name, recipeHash: "hash", digest: name, baseDigest, builtAt: new Date(0) });
  symlinkSync(basename(folder), join(cache, "images", `${name}-hash`));
  return folder;
}

test("gc --keep never takes a run that is live, awaits approval, or has something left outside", async () => {
  await using places = makePlaces();
  const { home } = places;
  const add = (run?: StoredRun) => storeOldRun(home, run);
  const created = {
    type: "sandbox.created",
    sandboxId: "one",
    provisioner: "runc",
    isolation: "container",
    image: "a",
    unenforced: [],
  };
  const vm = { name: "vm", driver: "command", hostKey: "key" };
  const lease = { type: "vault.leased", kind: "secret", id: "a", path: "b", expiresAt: null };
  const held = {
    "is live": add({ reason: null, controller: ownProcessId() }),
    "lost its controller": add({ reason: null }),
    "awaits approval": add({ reason: "approval_required" }),
    "is being signed": add({ controller: ownProcessId() }),
    "is not exported": add(),
    "has a token": add(),
    "has a Vault lease": add({ events: [lease] }),
    "has a sandbox": add({ reason: "error", events: [created, { ...created, type: "sandbox.leaked", error: "busy" }] }),
    "never seen to be destroyed": add({ events: [{ type: "vm.creating", ...vm }] }),
    "an unknown form": add({ events: [{ type: "vm.creating" }] }),
    "cannot be read": add(),
  };
  markPending(home, held["is not exported"].id, "config.yaml");
  const forge = { type: "gitea", host: "git.example.com", url: "", account: "", usesSsh: false };
  const token = {
    name: "token",
    need: "push",
    controller: null,
    config: "",
    forge,
    path: "",
    expiresAt: null,
  } as const;
  new Ledger(home).save({ ...token, runId: held["has a token"].id });
  writeOld(journalPath(held["cannot be read"].dir));
  const recent = [storeRun(home), add({ workMs: 29 * 86_400_000 })];
  const free = [
    add({ kind: "execs", reason: "exited" }),
    add({ reason: "cancelled" }),
    add({ events: [created, { ...created, type: "sandbox.destroyed" }] }),
    add({
      events: [
        { type: "vm.creating", ...vm },
        { type: "vm.deleted", ...vm },
      ],
    }),
    add({ events: [lease, { ...lease, type: "vault.revoked" }] }),
    add({ events: [{ ...lease, expiresAt: new Date(daysAgo(29)).toISOString() }] }),
  ];

  const plan = await places.plan();
  const { removed, warnings } = await plan.carryOut();
  expect(warnings).toEqual([]);
  expect(removed.map(({ name }) => name).sort()).toEqual(free.map(({ id }) => id).sort());
  for (const [why, { id }] of Object.entries(held))
    expect(plan.kept.find(({ name }) => name === id)?.why).toContain(why);
  expect([...Object.values(held), ...recent].filter(({ dir }) => !existsSync(journalPath(dir)))).toEqual([]);
  expect(free.filter(({ dir }) => existsSync(dir))).toEqual([]);
  expect(readdirSync(join(home, "trash"))).toEqual([]);
});

test("gc --keep leaves a run that is resumed while it works", async () => {
  await using places = makePlaces();
  const run = storeOldRun(places.home, { reason: "cancelled" });
  const plan = await places.plan();
  expect(plan.removals).toMatchObject([{ name: run.id }]);
  const resuming = await lockRun(run, never);
  const pruning = plan.carryOut();
  // By the time that a later lock has been had, the removal has had its chance.
  await (await lockRun(storeRun(places.home), never))[Symbol.asyncDispose]();
  appendState(run, null, ownProcessId());
  await resuming[Symbol.asyncDispose]();
  expect(await pruning).toMatchObject({ removed: [], kept: [{ name: run.id, why: "is live" }] });
  expect(existsSync(journalPath(run.dir))).toBe(true);
});

test("two at once agree, and who comes late for a removed run is told so and leaves no folder", async () => {
  await using places = makePlaces();
  const run = storeOldRun(places.home, { reason: "cancelled" });
  const plans = [await places.plan(), await places.plan()];
  expect(await Promise.all(plans.map((plan) => plan.carryOut()))).toMatchObject([{ warnings: [] }, { warnings: [] }]);
  await expect(lockRun(run, never)).rejects.toMatchObject({ code: "unknown_run" });
  expect(readdirSync(join(places.home, "runs"))).toEqual([]);
});

test("gc --keep never takes a cache entry that is in use, or an image that a paused run needs", async () => {
  await using places = makePlaces();
  const { cache } = places;
  const snapshotIn = (build: string) => writeOld(join(build, "vm", "snapshot-key", "state"));
  const unused = await storeOldImage(cache, "unused");
  const held = await storeOldImage(cache, "held");
  await leaseBuild(held);
  age(join(held, "leases", ownProcessId()));
  age(join(held, "leases"));
  const lately = await storeOldImage(cache, "lately");
  utimesSync(join(lately, "leases", DEAD_CONTROLLER), new Date(), new Date());
  const base = await storeOldImage(cache, "base");
  await storeOldImage(cache, "needed", "base");
  storeOldRun(places.home, { reason: "approval_required", facts: { image: { name: "needed", digest: "needed" } } });
  const taken = await storeOldImage(cache, "taken");
  const touched = writeOld(join(cache, "setup", "touched"));
  const draft = join(cache, "setup", "new.draft");
  writeFileSync(draft, "");
  const staying = [snapshotIn(held), touched, draft];
  const going = [
    unused,
    snapshotIn(base),
    ...["setup/key", "code/key", "vm/kernel/vmlinuz"].map((path) => writeOld(join(cache, path))),
    writeOld(join(cache, "engine-images/base-engine/builds/build-1/leases", DEAD_CONTROLLER)),
  ];

  const plan = await places.plan();
  await leaseBuild(taken);
  utimesSync(touched, new Date(), new Date());
  const { kept, warnings } = await plan.carryOut();
  expect(warnings).toEqual([]);
  expect(kept.map(({ path }) => path)).toEqual([taken, touched]);
  expect(going.filter(existsSync)).toEqual([]);
  expect(staying.filter(existsSync)).toEqual(staying);
  expect((await listCurrentBuilds(cache)).map(({ name }) => name).sort()).toEqual([
    "base",
    "held",
    "lately",
    "needed",
    "taken",
  ]);
});

test("the command says first what it will remove, and a dry run changes nothing", async () => {
  await using cache = makeTempFolder();
  await using project = makeProject({ env: { MAYFLY_CACHE: cache.path } });
  const [old] = storeRuns(project.home, 40, daysAgo(30));
  const waiting = storeOldRun(project.home, { reason: "approval_required" });
  const recent = storeRun(project.home);
  await new RunListing(project.home).list();
  const files = () => readdirSync(project.home, { recursive: true });
  const before = files();

  const dry = await project.json("gc", "--keep", "7d", "--dry-run");
  expect(dry.wouldRemove).toHaveLength(40);
  expect(dry.kept).toMatchObject([{ kind: "run", name: waiting.id, why: "awaits approval" }]);
  for (const words of [["--keep", "30"], ["--dry-run"]])
    expect((await project.json("gc", ...words)).error.code).toBe("bad_arguments");
  expect(files()).toEqual(before);

  const { exitCode, stdout } = await project.mayfly("gc", "--keep", "7d");
  expect(stdout).toMatch(new RegExp(`^Removing 40 runs, 0 execs.*\n +run +${old!.id}[^]*^Removed 40 runs`, "m"));
  expect(exitCode).toBe(0);
  expect(readIndexFiles(project.home, "summaries")).not.toContain(old!.id);
  expect((await project.json("ls")).map(({ id }: any) => id)).toEqual([recent.id, waiting.id]);
});

test("a real run stays while it waits, goes once it is approved, and leaves its branch", async () => {
  await using emptyCache = makeTempFolder();
  await using project = makeProject({ task: { publish: { approval: "required" } } });
  const prune = async () => {
    const plan = await planPruning(
      { home: project.home, cache: emptyCache.path },
      { cutoffMs: Date.now(), signal: never },
    );
    return (await plan.carryOut()).removed.map(({ name }) => name);
  };
  const { id, reason } = await project.run();
  expect(reason).toBe("approval_required");
  expect(await prune()).toEqual([]);
  const { branch } = await project.json("approve", id);
  expect((await project.json("stats")).byAgent).toMatchObject([{ name: "command", verified: 1, resumes: 0 }]);
  expect(await prune()).toEqual([id]);
  expect((await project.json("show", id)).error.code).toBe("unknown_run");
  expect(project.branches()).toContain(branch);
});
