import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { exportPending, exportRun, queueExport } from "../../src/engine/export/index.js";
import { verifyEvidence } from "../../src/ops/verify.js";
import { processesNaming } from "../support/project.js";
import { makeTempFolder } from "../support/repos.js";
import { beginRun, signedRun } from "./signed-run.js";

vi.mock("../../src/engine/export/limits.js", async (original) => ({
  ...(await original<object>()),
  EXPORT_BACKOFF_MS: [1, 1],
}));

const never = new AbortController().signal;
const SHIP =
  '#!/bin/sh\necho "$MAYFLY_RUN_ID" >> tries\n[ -e down ] && { echo no route >&2; exit 3; }\necho "$# $1 $MAYFLY_RUN_DIR" >> shipped\n';

function setUp(command = "./ship.sh\n", timeoutMs = 60_000) {
  const folder = makeTempFolder();
  const at = (name) => join(folder.path, name);
  const home = at("it's a home");
  writeFileSync(at("ship.sh"), SHIP, { mode: 0o755 });
  writeFileSync(at("config.yaml"), "");
  const operator = {
    places: { home },
    config: { pathOf: () => at("config.yaml"), export: { command, cwd: folder.path, timeoutMs } },
  };
  const queue = () => {
    const run: any = { ...signedRun(home), warnings: [] };
    queueExport(operator, run);
    return run;
  };
  const read = (name) => (existsSync(at(name)) ? readFileSync(at(name), "utf8").trim().split("\n") : []);
  return { ...folder, at, home, operator, queue, read };
}

test("a failed export warns, is tried again, and stays pending until it succeeds once", async () => {
  await using place = setUp();
  const { at, home, operator, queue, read } = place;
  writeFileSync(at("down"), "");
  const first = queue();
  expect((await exportRun(operator, first)).warnings).toEqual([expect.stringContaining("exited with 3: no route")]);
  expect(read("tries")).toEqual([first.id, first.id, first.id]);
  expect((await exportPending(operator, never)).warnings).toHaveLength(1);

  rmSync(at("down"));
  const second = queue();
  expect((await exportRun(operator, second)).warnings).toEqual([]);
  expect(await exportPending(operator, never)).toEqual({ exported: [], warnings: [] });
  expect(read("shipped")).toEqual([second, first].map(({ dir }) => `1 ${dir} ${dir}`));
  expect((await verifyEvidence({ run: first.id, home })).ok).toBe(true);
});

test("controllers that end together export each run once, and no live run", async () => {
  await using place = setUp();
  const { home, operator, queue, read } = place;
  const live = beginRun(home);
  using _journal = live.journal;
  queueExport(operator, live);
  const runs = [queue(), queue(), queue()];
  await Promise.all([...runs.map((run) => exportRun(operator, run)), exportPending(operator, never)]);
  expect(read("tries").sort()).toEqual(runs.map(({ id }) => id).sort());
  expect(readdirSync(join(home, "exports"))).toEqual([live.id]);
});

test("a command that places the folder itself is given no further argument", async () => {
  await using place = setUp('cp -r "$MAYFLY_RUN_DIR" copy');
  expect((await exportRun(place.operator, place.queue())).warnings).toEqual([]);
  expect((await verifyEvidence({ run: place.at("copy"), home: place.home })).ok).toBe(true);
});

test("at its deadline the command and its children are ended", async () => {
  await using place = setUp('tail -f "$1/task.yaml" & wait', 200);
  const run = place.queue();
  expect((await exportRun(place.operator, run)).warnings).toEqual([expect.stringContaining("did not finish in 200ms")]);
  await expect.poll(() => processesNaming(run.dir, ["cmdline"])).toEqual([]);
  expect(readdirSync(join(place.home, "exports"))).toEqual([run.id]);
});

test("a cancelled run is exported too", async () => {
  await using place = setUp();
  await exportRun(place.operator, place.queue(), AbortSignal.abort());
  expect(place.read("shipped")).toHaveLength(1);
});

test("one config's runs do not go to another's destination", async () => {
  await using place = setUp();
  const { id } = place.queue();
  const elsewhere = { ...place.operator, config: { ...place.operator.config, pathOf: () => place.at("other.yaml") } };
  expect(await exportPending(elsewhere, never)).toEqual({
    exported: [],
    warnings: [expect.stringContaining("--config")],
  });
  expect(await exportPending(place.operator, never)).toEqual({ exported: [id], warnings: [] });
});
