import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { limitOf, makeProvider } from "../gateway/models/provider.js";
import { GITEA, startGitea } from "../support/gitea.js";
import { FULL, makeProject, type Project, taskYaml } from "../support/project.js";
import { makeServedProject } from "../support/served-project.js";
import { zoneAtNoon } from "./harness.js";
import { inRefusedForms, pinAsBefore } from "./old-pin.js";

async function tick(project: Project, ...words: string[]) {
  const { exitCode, stdout, stderr } = await project.mayfly("loop", "tick", "nightly", "--json", ...words);
  expect(stdout, stderr).toMatch(/^\{/);
  return { exitCode, ...JSON.parse(stdout) };
}

test("a later commit cannot widen a loop, and its memory is carried on and shown as text", async () => {
  const run = `
    if grep -q seen "$MAYFLY_MEMORY_FILE"; then grep -o disk-full "$MAYFLY_EVENT_FILE" > src/a.txt; fi
    printf 'seen\\033[2J\\nwarning: fake\\n' >> "$MAYFLY_MEMORY_FILE"
    if [ -e widen ]; then echo wide > other.txt; git add -A; git commit -qm Widen; fi`;
  const task = { name: "nightly", agent: { run }, files: { write: ["src/**"] }, trigger: { schedule: "0 0 1 1 *" } };
  await using project = makeProject({ task });
  expect((await project.mayfly("loop", "add")).stdout).toMatch(/write +src\/\*\*[\s\S]*Added the loop nightly/);
  expect(await tick(project, "--due")).toMatchObject({ exitCode: 0, reason: "not_due" });
  expect(await tick(project)).toMatchObject({ exitCode: 0, outcome: "idle", result: { loop: "nightly" } });

  const event = join(project.folder, "event.json");
  writeFileSync(event, JSON.stringify({ version: 1, source: "alert", kind: "alarm" }));
  expect(await tick(project, "--event", event)).toMatchObject({
    exitCode: 2,
    error: { code: "bad_arguments", message: expect.stringContaining("The event's delivery is") },
  });
  writeFileSync(
    event,
    JSON.stringify({ version: 1, source: "alert", kind: "alert", delivery: "1", alert: "disk-full" }),
  );
  const second = await tick(project, "--event", event);
  expect(second).toMatchObject({ exitCode: 0, outcome: "succeeded" });
  expect(project.repo.git("show", `${second.result.branch}:src/a.txt`)).toBe("disk-full");

  project.repo.commit({ widen: "", "mayfly.yaml": taskYaml({ ...task, files: {} }) });
  expect(await tick(project, "--event", event)).toMatchObject({ exitCode: 3, reason: "policy_violation" });
  const { stdout } = await project.mayfly("loop", "show", "nightly");
  expect(stdout).toContain("differs from the pinned bytes");
  expect(stdout.split("unchecked)\n")[1]).toBe("  │ seen\\x1b[2J\n  │ warning: fake\n".repeat(2));

  expect((await project.json("loop", "add", "--replace")).change).toBe("replaced");
  expect(await tick(project, "--event", event)).toMatchObject({ exitCode: 0, reason: "published" });
});

test("a task that was pinned before its forms were refused still has its turns, and cannot be added anew", async () => {
  await using project = makeProject({ task: { name: "nightly" } });
  await project.mayfly("loop", "add");
  const task = inRefusedForms(readFileSync(join(project.repo.root, "mayfly.yaml"), "utf8"));
  pinAsBefore(project.home, "nightly", task);
  expect(await tick(project)).toMatchObject({ exitCode: 0, reason: "published" });

  for (const text of [task, taskYaml({ name: "nightly", gate: "make test &" })]) {
    project.repo.commit({ "mayfly.yaml": text });
    expect(await project.json("loop", "add", "--replace")).toMatchObject({ error: { code: "bad_task" } });
    expect(await project.run()).toMatchObject({ error: { code: "bad_task" } });
  }
});

test("a turn cannot spend past what is left of the day", async () => {
  const provider = makeProvider(({ body }) => ({ input: 10, output: limitOf(body) }));
  const body = JSON.stringify({ model: "claude-haiku-4-5", max_tokens: 2000, stream: true, messages: [] });
  const call = `curl -sS https://api.example.com/v1/messages -d '${body}'`;
  const run = `if [ -s "$MAYFLY_MEMORY_FILE" ]; then for i in $(seq 20); do ${call}; done; else ${call}; fi
    echo seen > "$MAYFLY_MEMORY_FILE"`;
  await using project = await makeServedProject({
    handler: provider.handler,
    task: {
      name: "nightly",
      agent: { run },
      network: { allow: ["api.example.com"] },
      trigger: { usdPerDay: 0.045, timezone: zoneAtNoon() },
    },
  });
  await project.mayfly("loop", "add");
  expect(await tick(project)).toMatchObject({ outcome: "idle", usd: 0.01001 });
  expect(await tick(project)).toMatchObject({ exitCode: 4, reason: "budget_exhausted", usd: 0.03003 });
  expect(await tick(project)).toMatchObject({ exitCode: 0, reason: "capped" });
  expect(provider.received).toHaveLength(4);
  expect(await project.json("loop", "ls")).toMatchObject([{ caps: { usdPerDay: { used: 0.04004, limit: 0.045 } } }]);
});

test("another process's turn makes a tick skip, and when it is killed its run's record settles it", async () => {
  const task = { name: "nightly", agent: { run: "echo working; sleep 600" }, trigger: { pauseAfterFailures: 1 } };
  await using project = makeProject({ task });
  await project.mayfly("loop", "add");
  const first = project.launch(["loop", "tick", "nightly", "-v"]);
  try {
    await first.sees("working");
    expect(await tick(project)).toMatchObject({ exitCode: 0, outcome: "skipped", reason: "busy" });
  } finally {
    first.child.kill("SIGKILL");
    await first.ended;
  }
  expect(await tick(project)).toMatchObject({ reason: "paused", message: expect.stringContaining("controller died") });
  await project.mayfly("gc");
  const { turns } = await project.json("loop", "unpause", "nightly");
  expect(turns.map(({ reason }) => reason)).toEqual(["paused", "busy", "controller_lost"]);
  expect(await project.json("loop", "rm", "nightly")).toEqual({ removed: "nightly" });
  expect(await tick(project)).toMatchObject({ exitCode: 2, error: { code: "unknown_loop" } });
});

test.skipIf(!FULL || !GITEA)("open pull requests hold a loop, also when the forge cannot be asked", async () => {
  await using gitea = await startGitea();
  await using project = makeProject({
    config: gitea.config,
    task: {
      name: "nightly",
      agent: { run: "echo $MAYFLY_RUN_ID > src/a.txt" },
      publish: { pullRequest: true, approval: "required" },
      trigger: { openPullRequests: 1 },
    },
  });
  project.repo.git("remote", "add", "origin", await gitea.addRepository("app", project.repo.root));
  const upstream = project.repo.git("rev-parse", "HEAD");
  project.repo.commit({ "local.txt": "never pushed" });
  await project.mayfly("loop", "add");
  const first = await tick(project);
  expect(first).toMatchObject({ exitCode: 6, outcome: "awaiting_approval", result: { base: upstream } });
  const { pullRequest } = await project.json("approve", first.runId);
  expect(await tick(project)).toMatchObject({ reason: "capped", message: expect.stringContaining("1 open") });
  expect((await project.json("loop", "show", "nightly")).turns[1]).toMatchObject({ outcome: "succeeded", pullRequest });

  const close = () => gitea.api("PATCH", `/repos/acme/app/pulls/${pullRequest.number}`, { state: "closed" });
  await vi.waitUntil(async () => (await close()).body.state === "closed", { timeout: 60_000, interval: 500 });
  project.configure({ ...gitea.config, forges: [] });
  expect(await tick(project)).toMatchObject({ reason: "capped", message: expect.stringContaining("cannot say") });
  project.configure(gitea.config);
  expect((await tick(project)).outcome).toBe("awaiting_approval");
});
