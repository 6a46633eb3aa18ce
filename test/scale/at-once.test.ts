import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { FULL, makeProject, type Project, processesNaming } from "../support/project.js";
import { makeTempFolder } from "../support/repos.js";

const AT_ONCE = Number(process.env.MAYFLY_TEST_AT_ONCE ?? 40);
const ON_EMPTY_CACHE = Math.min(10, AT_ONCE);
const TIMEOUT_MS = 20 * 60_000;

const task = {
  agent: { run: 'cp "$MAYFLY_PROMPT_FILE" src/a.txt' },
  gate: "grep '^work [0-9]' src/a.txt",
};

/** Each run has its own prompt, so a branch with another run's work cannot pass. */
async function expectRightBranches(project: Project, count: number) {
  const { repo } = project;
  const settings = () => readFileSync(join(repo.root, ".git", "config"), "utf8");
  const before = { settings: settings(), head: repo.git("rev-parse", "HEAD") };
  const runs = await Promise.all(Array.from({ length: count }, (_, at) => project.run("--prompt", `work ${at}`)));

  for (const [at, run] of runs.entries()) {
    expect(run, run.printed).toMatchObject({ exitCode: 0, reason: "published" });
    expect(repo.git("rev-parse", run.branch, `${run.branch}^`)).toBe(`${run.commit}\n${before.head}`);
    expect(repo.git("diff", "--name-only", before.head, run.branch)).toBe("src/a.txt");
    expect(repo.git("show", `${run.branch}:src/a.txt`)).toBe(`work ${at}`);
    expect(processesNaming(run.id)).toEqual([]);
  }
  expect(project.branches().sort()).toEqual(["main", ...runs.map(({ branch }) => branch)].sort());
  expect(new Set(runs.map(({ id }) => id)).size).toBe(count);
  expect(await project.json("ls", "--state", "published")).toHaveLength(count);
  expect({ settings: settings(), head: repo.git("rev-parse", "HEAD") }).toEqual(before);
  expect(repo.git("status", "--porcelain")).toBe("");
  expect(readdirSync(project.env.HOME)).not.toContain(".gitconfig");
  // They all made the home's key at once, and each must have signed with the one that stayed.
  for (const { id } of runs) expect(await project.mayfly("verify", id)).toMatchObject({ exitCode: 0 });
  expect((await project.mayfly("gc")).stdout).toBe("Nothing was left behind.\n");
  return runs;
}

describe.runIf(FULL)("runs at once, on one repository", { timeout: TIMEOUT_MS }, () => {
  test("forty give forty right branches", async () => {
    await using project = makeProject({ task });
    await expectRightBranches(project, AT_ONCE);
  });

  test("ten on an empty cache build the image once, and none fails on a lock", async () => {
    await using cache = makeTempFolder();
    await using project = makeProject({ task, env: { MAYFLY_CACHE: join(cache.path, "new") } });
    const runs = await expectRightBranches(project, ON_EMPTY_CACHE);
    expect(runs.filter(({ printed }) => printed.includes("Building the image base"))).toHaveLength(1);
    expect(new Set(runs.map(({ image }) => image.digest)).size).toBe(1);
    const images = readdirSync(join(cache.path, "new", "images"), { withFileTypes: true });
    expect(images.filter((entry) => entry.isDirectory())).toHaveLength(1);
  });
});
