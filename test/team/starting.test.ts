import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { planTask } from "../../src/engine/plan.js";
import { MAX_JOBS_OF_A_PERSON } from "../../src/server/limits.js";
import { storeRun } from "../evidence/listing/stored-runs.js";
import { BANK, GROUPS, openTeam, SHOP, TASK, type Team } from "./team-app.js";

const start = ({ api }: ReturnType<Team["logIn"]>, more = "", repo = SHOP) => api("/runs", { repo, task: TASK + more });

function holdRuns(team: Team): () => Promise<void> {
  let release = () => {};
  team.runs.ending = new Promise<void>((resolve) => (release = resolve));
  return () => {
    release();
    return team.idle();
  };
}

describe("a task that is sent", () => {
  test.for([
    [SHOP, 202],
    [BANK, 403],
    ["https://git.example.com/shop/../bank/app.git", 403],
    ["https://git.example.com/shop/..%2fbank%2fapp.git", 403],
    ["https://git.example.com/shop/app.git/../../bank/app.git", 403],
    ["https://git.example.com.evil.example/shop/app.git", 403],
    ["https://me:token@git.example.com/shop/app.git", 400],
    ["git@git.example.com:shop/../bank/app.git", 400],
    ["ext::sh -c id", 409],
    ["--upload-pack=id", 409],
  ] as const)("on %s gets %i", async ([repo, status]) => {
    await using team = await openTeam();
    expect((await start(team.logIn("ada", "runners"), "", repo)).status).toBe(status);
    await team.idle();
    expect(team.calls).toHaveLength(status === 202 ? 1 : 0);
  });

  test("names no folder of the server, and no repository that its config lacks, whatever the role", async () => {
    await using team = await openTeam({ config: { repos: ["/**", "file:///**", SHOP] } });
    const root = team.logIn("root", "admins");
    for (const repo of [packagePath(), ".", `file://${packagePath()}`])
      expect((await start(root, "", repo)).status).toBe(400);
    expect((await start(root, "", BANK)).json.error.code).toBe("repository_not_allowed");
    for (const more of [
      { taskPath: "../../config.yaml" },
      { taskPath: "/etc/passwd" },
      { config: "/dev/null" },
      { identity: {} },
    ])
      expect((await root.api("/runs", { repo: SHOP, task: TASK, ...more })).status).toBe(400);
    expect((await root.api("/runs", { repo: SHOP, task: team.places.config })).json.error.code).toBe("bad_task");
    expect(team.calls).toEqual([]);
  });

  test("is continued only on a repository where it could be started", async () => {
    await using team = await openTeam({ config: { repos: ["/**", SHOP] } });
    const root = team.logIn("root", "admins");
    for (const [repository, status] of [
      [packagePath(), 400],
      [BANK, 409],
      [SHOP, 202],
    ] as const) {
      const { id } = storeRun(team.places.home, { task: TASK, facts: { repository } });
      expect((await root.api(`/runs/${id}/continue`, { prompt: "More" })).status).toBe(status);
    }
    await team.idle();
    expect(team.calls).toHaveLength(1);
  });

  test("is planned on the repository that was checked, within what its sender may read and spend", async () => {
    await using team = await openTeam();
    await start(team.logIn("ada", "runners"), `repo: { url: "${BANK}" }\nbudget: { usd: false }\n`);
    await team.idle();
    const plan = await planTask(team.calls[0]!.options);
    expect(plan).toMatchObject({
      repository: { addresses: [SHOP] },
      readable: [GROUPS.runners.run],
      grant: { budget: { usd: 100 } },
    });
  });
});

describe("the day's caps", () => {
  const serve = { concurrency: 50, usdPerPersonPerDay: 30, groups: { runners: { ...GROUPS.runners, usdPerDay: 50 } } };
  const lastCap = (team: Team) => team.calls.at(-1)!.options.bounds.usd;

  test("runs under way count at their most, and then at what they cost, for a person and for a group", async () => {
    await using team = await openTeam({ serve });
    const [ada, bea] = [team.logIn("ada", "runners"), team.logIn("bea", "runners")];
    const release = holdRuns(team);
    team.runs.usd = 4;
    const replies = await Promise.all([start(ada), start(ada), start(ada)]);
    expect(replies.map(({ status }) => status).sort()).toEqual([202, 202, 429]);
    expect(replies.find(({ status }) => status === 429)!.json.error.message).toContain("$30 for ada@example.com");
    await start(bea);
    expect(team.calls.map(({ options }) => options.bounds.usd)).toEqual([25, 5, 20]);
    expect((await start(bea)).json.error.message).toContain("$50 for the group runners");
    await release();
    await team.restart();
    expect((await ada.api("/me")).json.today.map(({ usedUsd }: any) => usedUsd)).toEqual([8, 12]);
    await start(ada);
    expect(lastCap(team)).toBe(22);
    await team.idle();
    team.clock.nowMs += 86_400_000;
    await start(team.logIn("ada", "runners"), "budget: { usd: 99 }\n");
    expect(lastCap(team)).toBe(30);
    await team.idle();
  });

  test("a resume is held to them too", async () => {
    await using team = await openTeam({ serve });
    const facts = { repository: SHOP, spend: { tokens: 1, usd: 7 }, budgets: { usd: { limit: 7, used: 7 } } };
    const { id } = storeRun(team.places.home, { reason: "budget_exhausted", facts });
    const ada = team.logIn("ada", "runners");
    for (const [usd, given] of [
      ["10", "10"],
      ["500", 37],
    ]) {
      await ada.api(`/runs/${id}/resume`, { budget: { usd } });
      await team.idle();
      expect(team.calls.at(-1)!.options).toMatchObject({ budget: { usd: given }, identity: ada.person });
    }
  });

  test("what a server set aside before it died is settled from the run's record", async () => {
    await using team = await openTeam({ serve });
    cpSync(packagePath("test/samples/v1/serve"), join(team.places.home, "serve"), { recursive: true });
    storeRun(team.places.home, { id: "0000000000lost1", facts: { spend: { tokens: 1, usd: 3 } } });
    await team.restart();
    expect((await team.logIn("ada", "runners").api("/me")).json.today[0].usedUsd).toBe(3);
    expect((await team.logIn("bea", "runners").api("/sessions")).json[0].service).toEqual({
      name: "ci",
      role: "run",
      repos: [SHOP],
    });
  });
});

test("runs wait their turn, up to a cap, and one that waits can be stopped only by those who may", async () => {
  await using team = await openTeam({ serve: { concurrency: 1, usdPerPersonPerDay: false } });
  const ada = team.logIn("ada", "runners");
  const release = holdRuns(team);
  const ids: string[] = [];
  for (let count = 0; count < MAX_JOBS_OF_A_PERSON; count++)
    ids.push((await start(ada, "budget: { usd: 1 }\n")).json.id);
  expect([team.calls.length, (await start(ada)).status]).toEqual([1, 429]);
  expect((await ada.api(`/runs/${ids[1]}/progress`)).text).toContain("waits for another");
  const stop = async (group: string) => team.logIn("cy", group).api(`/runs/${ids[1]}/stop`, {});
  expect([(await stop("bank-admins")).status, (await stop("viewers")).status]).toEqual([404, 403]);
  expect((await stop("runners")).json).toEqual({ withdrawn: ids[1] });
  await release();
  expect(team.calls.map(({ options }) => options.id)).toEqual(ids.toSpliced(1, 1));
  expect((await ada.api(`/runs/${ids[2]}/progress`)).json.result).toMatchObject({ reason: "published" });
});
