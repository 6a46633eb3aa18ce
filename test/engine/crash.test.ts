import { appendFileSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { freeze } from "../../src/ops/freeze.js";
import { firstOnly } from "../forges/harness.js";
import { makeProvider } from "../gateway/models/provider.js";
import { GITEA, type Gitea, startGitea } from "../support/gitea.js";
import { FULL, finished, MAYFLY, makeProject, type Project, processesNaming, start } from "../support/project.js";
import { testCache } from "../support/sandboxes.js";
import { makeServedProject } from "../support/served-project.js";

/** Calls the built library, and kills its own process once the journal has its nth event of this type. */
const DRIVER = `
  const [library, call, args, type, nth] = process.argv.slice(1);
  let left = Number(nth);
  const onEvent = (event) => event.type === type && --left === 0 && process.kill(process.pid, "SIGKILL");
  const given = JSON.parse(args);
  await (await import(library))[call](...given.slice(0, -1), { ...given.at(-1), onEvent });`;

async function killAfter(project: Project, point: string, call: string, ...args: unknown[]) {
  const [type, nth = "1"] = point.split(" #");
  const words = [join(dirname(MAYFLY), "index.js"), call, JSON.stringify(args), type!, nth];
  const { child, ended } = start([process.execPath, "--input-type=module", "-e", DRIVER, ...words], {
    cwd: project.repo.root,
    env: project.env,
  });
  const { stderr } = await ended;
  expect(child.signalCode, `The controller never reached ${point}. ${stderr}`).toBe("SIGKILL");
}

const command = (project: Project, ...words: string[]) => finished(project.launch([...words, "--json"]));
const READ_FORGE = 'curl -sS -H "Authorization: token $FORGE_TOKEN" "$MAYFLY_FORGE_REPO_API/issues"';
const WORK = `${READ_FORGE}; echo $MAYFLY_RUN_ID $MAYFLY_ATTEMPT > src/a.txt; git commit -qam Work; git push -q; true`;
const PLAIN = { agent: { run: WORK }, secrets: ["FORGE_TOKEN"], publish: { pullRequest: true } };
const WAITING = { ...PLAIN, publish: { pullRequest: true, approval: "required" } };
const LONG = {
  ...PLAIN,
  gate: "grep ' 2$' src/a.txt",
  prove: "fails-on-base",
  evaluator: { run: `echo '{"verdict":"pass"}' > "$MAYFLY_VERDICT_FILE"` },
  budget: { attempts: 2 },
};

/** The tokens are for fetching, the agent, pushing and proposing, in that order. An intent is just before its effect. */
const PLAIN_POINTS = [
  ...["run.started", "run.granted", "run.checkpoint", "run.checkpoint #4", "run.state", "run.state #3"],
  ...["run.pinned", "run.pinned #2", "run.noted", "run.timed", "repo.examined", "check.result", "step.skipped"],
  ...["sandbox.created", "sandbox.destroyed", "sandbox.destroyed #2", "phase.began", "phase.ended", "gate.result"],
  ...["trace.began", "process.exec", "file.read", "file.write", "file.rename", "file.delete", "net.dns"],
  ...["net.http", "secret.used"],
  ...["repo.pushed", "repo.collected", "receipt.attaching", "repo.publishing", "repo.published"],
  ...["token.minting", "token.minting #3", "token.minted", "token.minted #4", "token.revoking #3", "token.revoked #4"],
  ...["forge.proposing", "forge.proposed", "forge.marking", "forge.status"],
];
const LONG_POINTS = ["proof.result", "attempt.failed", "attempt.began", "run.handover", "evaluation.result"];
const EFFECTS = [
  ["makes a token", "POST", /\/tokens$/],
  ["revokes a token", "DELETE", /\/tokens\/.*-push$/],
  ["takes the branch", "POST", /git-receive-pack$/],
  ["opens the pull request", "POST", /\/pulls$/],
  ["sets the status", "POST", /\/statuses\//],
] as const;
const QUICK = ["run.started", "token.minted #4", "takes the branch", "sets the status"];
const isChosen = (point: string) => FULL || QUICK.includes(point);

describe.skipIf(!GITEA && process.env.CI !== "true")("against Gitea", () => {
  let gitea: Gitea;
  let repo: string;
  beforeAll(async () => {
    gitea = await startGitea();
    repo = await gitea.addRepository("app", { "src/a.txt": "old\n" });
  });
  afterAll(() => gitea?.[Symbol.asyncDispose]());

  const projectFor = (task: object) => makeProject({ config: gitea.config, task });
  const ask = async (path: string) => (await gitea.api("GET", `/repos/acme/app/${path}`)).body;
  const liveTokens = async () => (await gitea.api("GET", "/users/bot/tokens", undefined, gitea.basic("bot"))).body;
  const isNamed = (id: string) => (each: unknown) => JSON.stringify(each).includes(id);

  async function expectPublishedOnce(project: Project, run: any) {
    expect(run).toMatchObject({ exitCode: 0, reason: "published" });
    const branches = (await ask("git/refs/heads")).filter(isNamed(run.id));
    expect(branches).toMatchObject([{ ref: `refs/heads/${run.branch}`, object: { sha: run.commit } }]);
    const pulls = (await ask("pulls?state=all&sort=newest&limit=5")).filter(isNamed(run.id));
    expect(pulls).toMatchObject([{ number: run.pullRequest.number }]);
    expect(await ask(`statuses/${run.commit}`)).toMatchObject([{ context: "mayfly/gate", status: "success" }]);

    expect([await liveTokens(), readdirSync(join(project.home, "tokens"))]).toEqual([[], []]);
    const { credentials } = run.forge;
    expect(credentials.map(({ name }) => name)).toEqual([
      ...new Set(run.events("token.minting").map(({ name }) => name)),
    ]);
    expect(credentials).toHaveLength(run.events("token.minting").length);
    expect(credentials.filter(({ state }) => state !== "revoked")).toEqual([]);

    expect(processesNaming(run.id)).toEqual([]);
    const sandboxes = (type: string) =>
      run
        .events(type)
        .map(({ sandboxId }) => sandboxId)
        .sort();
    expect(sandboxes("sandbox.destroyed")).toEqual(sandboxes("sandbox.created"));
    expect(await project.json("verify", run.id)).toMatchObject({ ok: true });
  }

  test.runIf(FULL)("the points cover every kind of event that these runs write", async () => {
    await using project = projectFor(LONG);
    const run = await project.run("--repo", repo);
    await expectPublishedOnce(project, run);
    // Whether a save ends before its agent does is a race. kept-work.test.ts kills after one.
    const covered = [...PLAIN_POINTS, ...LONG_POINTS, "repo.saved"].map((point) => point.split(" #")[0]);
    expect([...new Set(run.events().map(({ type }) => type))].filter((type) => !covered.includes(type))).toEqual([]);
  });

  test.for([...PLAIN_POINTS, ...LONG_POINTS].filter(isChosen))("killed after %s", async (point) => {
    await using project = projectFor(LONG_POINTS.includes(point) ? LONG : PLAIN);
    await killAfter(project, point, "runTask", { repo });
    const run = await command(project, "resume", "last");
    await expectPublishedOnce(project, run);
    if (/^(receipt|forge|repo\.publish)/.test(point)) expect(run.events("sandbox.created")).toHaveLength(2);
  });

  test.for(EFFECTS.filter(([what]) => isChosen(what)))("killed as the forge %s", async ([, method, path]) => {
    await using project = projectFor(PLAIN);
    const { child, ended } = project.launch(["run", "--repo", repo]);
    const isEffect = firstOnly(method, path);
    gitea.faults.loseReply = (request) => isEffect(request) && child.kill("SIGKILL");
    await ended;
    expect(child.signalCode).toBe("SIGKILL");
    await expectPublishedOnce(project, await command(project, "resume", "last"));
  });

  describe("a follow-up", () => {
    async function expectMovedOnce(project: Project, first: any) {
      const run = await command(project, "resume", "last");
      expect(run).toMatchObject({ reason: "published", branch: first.branch, pullRequest: first.pullRequest });
      const { parents } = await ask(`git/commits/${(await ask(`branches/${run.branch}`)).commit.id}`);
      expect([(await ask(`branches/${run.branch}`)).commit.id, parents[0].sha]).toEqual([run.commit, first.commit]);
      expect((await ask("pulls?state=all&sort=newest&limit=5")).filter(isNamed(first.id))).toHaveLength(1);
      expect(await ask(`issues/${run.pullRequest.number}/comments`)).toHaveLength(1);
      expect([await ask(`statuses/${run.commit}`), await liveTokens()]).toMatchObject([[{ status: "success" }], []]);
      expect(await project.json("verify", run.id)).toMatchObject({ ok: true });
    }
    const points = [
      "run.checkpoint #5",
      "repo.collected",
      "repo.publishing",
      "repo.published",
      "forge.commenting",
      "forge.commented",
    ];
    test.runIf(FULL).for(points)("killed after %s", async (point) => {
      await using project = projectFor(PLAIN);
      const first = await project.run("--repo", repo);
      await killAfter(project, point, "continueRun", first.id, { prompt: "Go on" });
      await expectMovedOnce(project, first);
    });

    const effects = [
      ["moves the branch", /git-receive-pack$/],
      ["takes its comment", /\/comments$/],
    ] as const;
    test.for(FULL ? effects : effects.slice(0, 1))("killed as the forge %s, it repeats no effect", async ([, path]) => {
      await using project = projectFor(PLAIN);
      const first = await project.run("--repo", repo);
      const { child, ended } = project.launch(["continue", first.id, "--prompt", "Go on"]);
      const isEffect = firstOnly("POST", path);
      gitea.faults.loseReply = (request) => isEffect(request) && child.kill("SIGKILL");
      await ended;
      expect(child.signalCode).toBe("SIGKILL");
      await expectMovedOnce(project, first);
    });
  });

  test.runIf(FULL)("killed as it asks for approval, as that is given, and as it resumes", async () => {
    await using project = projectFor(WAITING);
    await killAfter(project, "approval.requested", "runTask", { repo });
    await killAfter(project, "run.resumed", "resumeRun", "last", {});
    expect((await command(project, "resume", "last")).exitCode).toBe(6);
    await killAfter(project, "approval.decided", "approveRun", "last", {});
    await killAfter(project, "repo.publishing", "approveRun", "last", {});
    await expectPublishedOnce(project, await command(project, "resume", "last"));
  });

  test.runIf(FULL)("killed between its last state and its receipt, it needs only gc", async () => {
    await using project = projectFor(PLAIN);
    await killAfter(project, "run.state #4", "runTask", { repo });
    await project.mayfly("gc");
    await expectPublishedOnce(project, await command(project, "show", "last"));
  });

  test.runIf(FULL)("a pull request that someone closed meanwhile is not opened again", async () => {
    await using project = projectFor(PLAIN);
    const { child, ended } = project.launch(["run", "--repo", repo]);
    const isEffect = firstOnly("POST", /\/pulls$/);
    gitea.faults.loseReply = (request) => isEffect(request) && child.kill("SIGKILL");
    await ended;
    const [{ number }] = await ask("pulls?sort=newest&limit=1");
    await gitea.api("PATCH", `/repos/acme/app/pulls/${number}`, { state: "closed" });
    await expectPublishedOnce(project, await command(project, "resume", "last"));
  });

  test("a commit that holds the controller's own forge password is refused", async () => {
    await using project = projectFor({ ...PLAIN, agent: { run: `echo ${gitea.password} > src/a.txt` } });
    const run = await project.run("--repo", repo);
    expect(run).toMatchObject({ exitCode: 3, message: expect.stringContaining("hold a credential") });
  });

  test("freeze revokes the token of a controller that is suspended, and that stops when it wakes", async () => {
    await using project = projectFor({ ...PLAIN, agent: { run: `${READ_FORGE}; echo waiting-$((1+1)); sleep 600` } });
    const started = project.launch(["run", "--json", "--verbose", "--repo", repo]);
    await started.sees("waiting-2");
    started.child.kill("SIGSTOP");
    try {
      expect(await liveTokens()).toHaveLength(1);
      const places = { home: project.home, config: project.config, cache: testCache };
      const frozen = await freeze({ ...places, reason: undefined, sinceMs: 0, patience: { revokeMs: 1, stopMs: 1 } });
      expect(await liveTokens()).toEqual([]);
      expect(frozen).toMatchObject({ stopped: [], problems: [expect.stringContaining(`KILL ${started.child.pid}`)] });
      expect(frozen.effects.map(({ what }) => what)).toEqual([expect.stringContaining("Used FORGE_TOKEN")]);
    } finally {
      started.child.kill("SIGCONT");
    }
    expect(await finished(started)).toMatchObject({ reason: "cancelled", branch: null });
  });
});

test("a branch that was made, and then deleted by a person, is not made again", async () => {
  await using project = makeProject();
  await killAfter(project, "repo.published", "runTask", {});
  project.repo.git("branch", "-D", project.branches().find((name) => name !== "main")!);
  expect((await command(project, "resume", "last")).reason).toBe("published");
  expect(project.branches()).toEqual(["main"]);
});

test("approval that is required after a push began still holds, and neither waiting nor rejected vouches for the commit", async () => {
  await using project = makeProject();
  await killAfter(project, "repo.publishing", "runTask", {});
  project.configure({ ceiling: { publish: { approval: "required" } } });
  const { exitCode, commit, dir } = await command(project, "resume", "last");
  const problems = async (...run: string[]) =>
    (await project.json("verify", ...run, "--commit", commit)).problems.map(({ code }) => code);
  expect([exitCode, await problems("last")]).toEqual([6, ["not_passed"]]);
  await project.mayfly("reject", "last");
  expect([await problems("last"), await problems()]).toEqual([["not_passed"], ["receipt_missing"]]);
  expect([existsSync(join(dir, "branch-receipt.json")), project.branches()]).toEqual([false, ["main"]]);
});

test("killed halfway through a line with $4 of $5 spent, it resumes with $1 left, and keeps its notes when that runs out", async () => {
  const provider = makeProvider(({ body }) => ({ input: 0, output: body.max_tokens }));
  // Fifty cents a call, which must fit with a tenth to spare.
  const call = `curl -sS https://api.example.com/v1/messages -d '{"model":"house","max_tokens":500,"messages":[]}'`;
  const run = `if grep -q lesson "$MAYFLY_NOTES_FILE"; then exit; fi; echo lesson > "$MAYFLY_NOTES_FILE"
    echo new > src/a.txt; for i in $(seq 8); do ${call}; done; sleep 600`;
  await using project = await makeServedProject({
    handler: provider.handler,
    task: { agent: { run }, network: { allow: ["api.example.com"] }, budget: { usd: 5 } },
    config: { models: { prices: { house: { input: 0, output: 1000 } } } },
  });
  await killAfter(project, "model.usage #8", "runTask", {});
  const { dir } = await project.json("show", "last");
  appendFileSync(join(dir, "journal.jsonl"), '{"seq":9999,"time":"20');
  expect(await project.json("show", "last")).toMatchObject({ reason: "controller_lost", spend: { usd: 4 } });
  expect((await project.mayfly("show", "last")).stdout).toContain("usd: $1 left of $5");

  const resumed = await project.json("resume", "last");
  expect(resumed).toMatchObject({ reason: "budget_exhausted", budgets: { usd: { limit: 5, used: 4.5 } } });
  expect(provider.billed).toHaveLength(9);
  const lines = readFileSync(join(dir, "journal.jsonl"), "utf8").split("\n");
  expect(JSON.parse(lines[lines.indexOf('{"seq":9999,"time":"20') + 1]!).type).toBe("journal.torn");
  expect((await project.mayfly("verify", "last")).exitCode).toBe(0);

  expect((await project.json("resume", "last")).reason).toBe("published");
});
