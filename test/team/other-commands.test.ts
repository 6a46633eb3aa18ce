// Search, policy, loops, long prompts and the log-in by code, sent to a real server.
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { FULL, taskYaml } from "../support/project.js";
import { makeRepo } from "../support/repos.js";
import { FORGE, REPO, serveTeam } from "./served-team.js";

describe.runIf(FULL)("after `mayfly login --no-browser`", { timeout: 400_000 }, () => {
  const bank = makeRepo({ "README.md": "The vault's sessions are the bank's own.\n" });
  let team: Awaited<ReturnType<typeof serveTeam>>;
  let [ada, cy, dan, root] = [] as any[];
  let first: any;
  const writeTask = (name: string, task: object, folder = ada.root) => {
    writeFileSync(join(folder, name), taskYaml(task));
    return join(folder, name);
  };

  beforeAll(async () => {
    const run = 'curl -fsS https://api.example.com/greeting; sha256sum < "$MAYFLY_PROMPT_FILE" > src/a.txt';
    const files = {
      "docs/auth.md": "# Auth\n\nSessions expire after ten minutes.\n",
      "docs/.env.md": "The staging door opens with marmalade.\n",
    };
    team = await serveTeam(
      { agent: { run, prompt: "Polish the doorknob" }, network: { allow: ["api.example.com"] } },
      { bankRoot: bank.root, files },
    );
    [ada, cy, dan, root] = (["ada", "cy", "dan", "root"] as const).map(team.laptopOf);
    for (const laptop of [ada, cy, dan, root])
      expect(await laptop.logInByCode(team.server.url, (code: string) => `\n ${code} \r`)).toMatchObject({
        exitCode: 0,
        stdout: expect.stringContaining(`${laptop.name}@example.com`),
      });
    first = await ada.json("run");
  }, 400_000);
  afterAll(() => Promise.all([team[Symbol.asyncDispose](), bank[Symbol.asyncDispose]()]));

  test("a wrong code is refused, and the earlier log-in stays", async () => {
    expect(await ada.logInByCode(team.server.url, (code: string) => code.slice(1))).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("That code is wrong"),
    });
    expect((await ada.mayfly("whoami")).stdout).toContain("ada@example.com");
  });

  test("a search reads a repository, and what its task unhides, only for those who may run that task", async () => {
    expect((await ada.mayfly("search", "sessions")).stdout).toContain("| Sessions expire after ten minutes.");
    expect((await ada.json("search", "marmalade")).hits).toEqual([]);
    const unhiding = ["search", "marmalade", "--task", writeTask("un.yaml", { files: { unhide: ["docs/.env.md"] } })];
    expect((await ada.json(...unhiding)).hits).toMatchObject([{ path: "docs/.env.md" }]);
    for (const other of [cy, dan]) expect((await other.json(...unhiding)).error.code).toBe("forbidden");

    const inBank = ["search", "sessions doorknob", "--repo", `${FORGE}/bank/app.git`];
    expect((await ada.json(...inBank)).error.code).toBe("forbidden");
    expect((await dan.json(...inBank)).hits).toMatchObject([{ path: "README.md" }]);
  });

  test("an administrator strikes a run, and lifts that", async () => {
    const found = async () => (await ada.json("search", "doorknob")).hits.map((hit: any) => hit.run);
    expect((await ada.json("strike", first.id)).error.code).toBe("forbidden");
    expect(await found()).toEqual([first.id]);
    expect(await root.json("strike", first.id.slice(0, 12))).toEqual({ id: first.id, struck: true });
    expect(readFileSync(join(team.project.home, "struck", first.id), "utf8")).toContain("root@example.com");
    expect(await found()).toEqual([]);
    expect((await root.mayfly("strike", first.id, "--lift")).stdout).toContain("is not struck");
    expect(await found()).toEqual([first.id]);
  });

  test("a policy is explained, and learnt from a run", async () => {
    const { stdout } = await ada.mayfly("policy", "why", "https://api.example.com/v1", "--method", "post");
    expect(stdout).toMatch(/^allowed: POST https:\/\/api.example.com\/v1/);
    const inGate = await ada.json("policy", "why", "https://api.example.com", "--phase", "base-gate");
    expect(inGate.answers).toMatchObject([{ verdict: "deny", phase: "gate", allowedIn: ["agent"] }]);
    expect(await cy.json("policy", "learn", first.id)).toEqual(await team.project.json("policy", "learn", first.id));
    expect((await ada.mayfly("policy", "learn", "last")).stdout).toContain("api.example.com");
  });

  test("the largest prompt file reaches the agent whole", async () => {
    const prompt = `${'Say "café".\n'.repeat(40_000)}`.padEnd(512 * 1024 - 40_000, ".");
    writeFileSync(join(ada.home, "prompt.md"), prompt);
    const task = writeTask("long.yaml", { agent: { run: 'head -c 524288 "$MAYFLY_PROMPT_FILE" | sha256sum > sum' } });
    const { id } = await ada.json("run", task, "--prompt-file", join(ada.home, "prompt.md"));
    expect((await ada.mayfly("diff", id)).stdout).toContain(createHash("sha256").update(prompt).digest("hex"));
  });

  test("a loop is listed, shown, paused and unpaused, by those who may", async () => {
    const { project } = team;
    const run = 'echo turn >> "$MAYFLY_MEMORY_FILE"';
    const task = writeTask("tidy.yaml", { name: "tidy", agent: { run }, trigger: { runsPerDay: 9 } }, project.folder);
    expect(await project.mayfly("loop", "add", task, "--repo", REPO)).toMatchObject({ exitCode: 0 });
    for (const _ of [1, 2]) await project.mayfly("loop", "tick", "tidy");
    for (const words of [["ls"], ["show", "tidy"], ["show", "tidy", "--turns", "1", "--memory", "1"]])
      expect(await cy.mayfly("loop", ...words)).toEqual(await project.mayfly("loop", ...words));
    const { turns, memory } = await cy.json("loop", "show", "tidy", "--turns", "1", "--memory", "1");
    expect([turns.length, memory.text, memory.versions.length]).toEqual([1, "turn\n", 2]);
    expect(await dan.json("loop", "ls")).toEqual([]);
    expect((await dan.json("loop", "show", "tidy")).error.code).toBe("unknown_loop");

    for (const name of ["", "..", "a/b"])
      expect((await ada.json("loop", "show", name)).error.code).toBe("unknown_loop");
    expect((await cy.json("loop", "pause", "tidy")).error.code).toBe("forbidden");
    expect((await ada.json("loop", "pause", "tidy", "--reason", "release week")).paused.reason).toBe("release week");
    expect((await ada.json("loop", "unpause", "tidy")).error.code).toBe("forbidden");
    expect((await root.json("loop", "unpause", "tidy")).state).toBe("ready");
  });
});
