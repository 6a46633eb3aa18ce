// Every command, sent to a real server.
import { readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { FULL, taskYaml } from "../support/project.js";
import { makeRepo } from "../support/repos.js";
import { FORGE, REPO, serveTeam } from "./served-team.js";

describe.runIf(FULL)("after `mayfly login`", { timeout: 400_000 }, () => {
  const bank = makeRepo({ "ledger.txt": "the bank's own\n" });
  let team: Awaited<ReturnType<typeof serveTeam>>;
  let [ada, bea, dan, root] = [] as ReturnType<typeof team.laptopOf>[] as any[];
  let first: any;
  const taskFile = (task: object) => {
    writeFileSync(join(ada.root, "other.yaml"), taskYaml(task));
    return "other.yaml";
  };

  beforeAll(async () => {
    const run = 'curl -fsS https://api.example.com/greeting; cat "$MAYFLY_PROMPT_FILE" >> src/a.txt';
    team = await serveTeam(
      { agent: { run, prompt: "one" }, network: { allow: ["api.example.com"] } },
      { bankRoot: bank.root },
    );
    [ada, bea, dan, root] = (["ada", "bea", "dan", "root"] as const).map(team.laptopOf);
    for (const laptop of [ada, bea, dan, root]) expect((await laptop.logIn(team.server.url)).exitCode).toBe(0);
    first = await ada.json("run");
  }, 400_000);
  afterAll(() => Promise.all([team[Symbol.asyncDispose](), bank[Symbol.asyncDispose]()]));

  test("a run is read by those who may, and does not exist for others", async () => {
    expect(statSync(join(ada.home, ".local/state/mayfly/login.json")).mode & 0o777).toBe(0o600);
    const { id } = first;
    const readings: [string[], string][] = [
      [["ls"], "ada@example.com"],
      [["stats"], "task"],
      [["show", id.slice(0, 10)], "+one"],
      [["diff", id, "--commits"], "+one"],
      [["logs", id], "hello"],
      [["logs", id, "-f"], "hello"],
      [["audit", id], "api.example.com"],
      [["audit", "--all", "--host", "api.example.com"], id],
      [["report", id, "-o", "-"], "<!doctype html>"],
      [["verify", id], "ada@example.com"],
    ];
    for (const [words, text] of readings) {
      const [seen, hidden] = await Promise.all([bea.mayfly(...words), dan.mayfly(...words)]);
      expect.soft(seen, `${words}`).toMatchObject({ exitCode: 0, stdout: expect.stringContaining(text) });
      expect.soft(hidden.stdout, `${words}`).toBe("");
    }
    expect((await bea.json("show", "last")).error.message).toBe("You have started no run.");
    expect((await ada.mayfly("check")).stdout).toContain("api.example.com");
  });

  test("it is approved and continued, and its first starter cannot approve what follows", async () => {
    expect(await bea.json("approve", first.id)).toMatchObject({ reason: "published" });
    const next = await bea.json("continue", first.id, "--prompt", "two");
    expect(next).toMatchObject({
      state: "awaiting_approval",
      workBranch: first.workBranch,
      budgets: { usd: { limit: 25 } },
    });
    expect((await ada.json("approve", next.id)).error.code).toBe("second_person_required");
    expect(await root.json("approve", next.id)).toMatchObject({ reason: "published" });
    expect(team.project.repo.git("show", `${first.workBranch}:src/a.txt`)).toContain("two");
  });

  test("its author cannot approve it when someone else runs it again", async () => {
    const { token } = JSON.parse(readFileSync(join(bea.home, ".local/state/mayfly/login.json"), "utf8"));
    const init = { method: "POST", headers: { authorization: `Bearer ${token}` } };
    const { id } = (await (await fetch(`${team.server.url}/api/runs/${first.id}/again`, init)).json()) as any;
    await bea.mayfly("logs", id, "-f");
    expect((await ada.json("approve", id)).error.code).toBe("second_person_required");
    expect(await root.json("approve", id)).toMatchObject({ reason: "published" });
  });

  test("a live run is granted a host, and its held request needs a second person", async () => {
    const run =
      "echo waiting; until curl -fs https://unlisted.example.com/; do sleep 1; done; curl -d go https://api.example.com/deploy";
    const network = { allow: [{ host: "api.example.com", ask: true }] };
    const running = ada.launch("run", taskFile({ agent: { run }, network, budget: { time: "3m" } }), "-v");
    await running.sees("denied");
    const { id, state } = await ada.json("allow", "last", "unlisted.example.com");
    expect(state).toBe("live");
    await running.sees("mayfly answer");
    const [{ request }] = await bea.json("answer", id);
    expect((await ada.json("answer", id, request, "--yes")).error.code).toBe("second_person_required");
    expect((await team.project.json("answer", id, request, "--yes")).error.code).toBe("second_person_required");
    const deploys = () => team.project.upstream.requests.filter(({ url }) => url === "/deploy").length;
    expect(deploys()).toBe(0);
    expect((await bea.json("answer", id, request, "--yes")).verdict).toBe("approved");
    await running.ended;
    expect(deploys()).toBe(1);
  });

  test("Ctrl-C stops a run, a closed terminal does not, and a stopped run is resumed", async () => {
    const task = taskFile({ agent: { run: "echo waiting; sleep 600" } });
    const running = ada.launch("run", task, "-v");
    await running.sees("waiting");
    running.child.kill("SIGINT");
    expect((await running.ended).stdout).toContain("cancelled");
    const resumed = ada.launch("resume", "last", "-v");
    await resumed.sees("waiting");
    resumed.child.kill("SIGHUP");
    await resumed.ended;
    expect((await ada.json("show", "last")).state).toBe("executing");
    expect((await bea.json("freeze")).error.code).toBe("forbidden");
    expect((await root.json("freeze")).stopped).toHaveLength(1);
    expect((await ada.json("run")).error.code).toBe("frozen");
    expect(await root.json("freeze", "--lift")).toEqual({ frozen: false });
  });

  test("a submodule is fetched only from a repository that the starter may view", async () => {
    const { repo } = team.project;
    repo.git("checkout", "-q", "-b", "borrowing");
    writeFileSync(join(repo.root, ".gitmodules"), `[submodule "bank"]\npath = bank\nurl = ${FORGE}/bank/app.git\n`);
    repo.git("add", ".gitmodules");
    repo.git("update-index", "--add", "--cacheinfo", `160000,${bank.git("rev-parse", "HEAD")},bank`);
    repo.git("commit", "-qm", "Borrow");
    repo.git("checkout", "-q", "main");
    const task = join(
      ada.root,
      taskFile({ repo: { base: "borrowing" }, agent: { run: "cat bank/ledger.txt || true" } }),
    );
    expect((await ada.mayfly("run", task, "-v")).stderr).not.toContain("the bank's own");
    expect(team.project.upstream.requests.filter(({ url }) => url.startsWith("/bank/"))).toEqual([]);
    expect((await root.mayfly("run", task, "-v")).stderr).toContain("the bank's own");
  });

  test("a service needs only two variables, and nothing falls back to this machine", async () => {
    const { token, session } = await root.json("token", "ci", "--repo", REPO);
    const ci = team.laptopOf("ci");
    Object.assign(ci.env, { MAYFLY_SERVER: team.server.url, MAYFLY_TOKEN: token });
    expect((await ci.json("show", first.id)).id).toBe(first.id);
    expect((await ci.json("run")).error.code).toBe("forbidden");
    await root.mayfly("sessions", "end", session.id);
    expect(await ci.mayfly("ls")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("no longer valid") });
    for (const words of [["run", "--dirty"], ["trust"], ["ls", "--config", "x"]])
      expect((await ada.mayfly(...words)).stderr).toContain("MAYFLY_SERVER=off");

    const saved = JSON.parse(readFileSync(join(ada.home, ".local/state/mayfly/login.json"), "utf8"));
    await ada.mayfly("logout");
    expect((await fetch(`${saved.url}/api/me`, { headers: { authorization: `Bearer ${saved.token}` } })).status).toBe(
      401,
    );
    expect(await ada.json("ls")).toEqual([]);
  });
});
