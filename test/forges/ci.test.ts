import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { GITEA, type Gitea, startGitea } from "../support/gitea.js";
import { FULL, makeProject } from "../support/project.js";
import { takeJob } from "./gitea-runner.js";

const SECRET = "deploy-secret-value";
const workflowFor = (runner: string) =>
  `on: pull_request\njobs:\n  test:\n    runs-on: ${runner}\n    steps:\n      - run: ./test \${{ secrets.DEPLOY }}\n`;

describe.skipIf(!GITEA)("on real Gitea", () => {
  let gitea: Gitea;
  beforeAll(async () => {
    gitea = await startGitea();
  });
  afterAll(() => gitea?.[Symbol.asyncDispose]());

  async function open(name: string, { hasCi = true, config = {}, task = {} } = {}) {
    const files = hasCi ? { ".gitea/workflows/ci.yml": workflowFor(name) } : {};
    const project = makeProject({
      files,
      task: { publish: { pullRequest: true }, ...task },
      config: { ...gitea.config, ...config },
    });
    project.repo.git("remote", "add", "origin", await gitea.addRepository(name, project.repo.root));
    await gitea.api("PATCH", `/repos/acme/${name}`, { has_actions: true });
    await gitea.api("PUT", `/repos/acme/${name}/actions/secrets/DEPLOY`, { data: SECRET });
    return project;
  }
  const branchesOf = async (name: string) =>
    (await gitea.api("GET", `/repos/acme/${name}/branches`)).body.map((each) => each.name);

  const secretsOfFirstJob = async (name: string) => (await takeJob(gitea, name)).task.secrets;

  test("a push that would hand CI's secrets to the agent's code waits, and check says so beforehand", async () => {
    await using project = await open("exposed");
    expect((await project.mayfly("check")).stdout).toMatch(
      /ci +The push waits for approval.*ci\.yml starts on pull_request and has secrets/,
    );
    const run = await project.run();
    expect([run.exitCode, run.message, await branchesOf("exposed")]).toEqual([
      6,
      expect.stringContaining("safeCi"),
      ["main"],
    ]);
    expect((await project.json("approve", "last")).reason).toBe("published");
    expect(await secretsOfFirstJob("exposed")).toMatchObject({ DEPLOY: SECRET });
  });

  test.runIf(FULL)(
    "a follow-up waits for a workflow that only the base branch has, as a pull request starts that too",
    async () => {
      await using project = await open("later", { hasCi: false, task: { agent: { run: "echo more >> notes.txt" } } });
      const first = await project.run();
      await gitea.api("POST", "/repos/acme/later/contents/.gitea/workflows/ci.yml", {
        content: Buffer.from(workflowFor("later")).toString("base64"),
      });
      expect(await project.json("continue", first.id, "--prompt", "More")).toMatchObject({
        reason: "approval_required",
        message: expect.stringContaining("ci.yml starts on pull_request and has secrets"),
      });
    },
  );

  test("it need not wait where there is no CI, or the config calls it safe", async () => {
    await using plain = await open("plain", { hasCi: false });
    await using safe = await open("safe", { config: { safeCi: [`https://${gitea.host}/acme/safe`] } });
    expect([(await plain.json("check")).ci.verdict, (await safe.json("check")).ci.verdict]).toEqual([
      "no-ci",
      "declared-safe",
    ]);
    expect([(await plain.run()).reason, (await safe.run()).reason]).toEqual(["published", "published"]);
  });

  test("nor by AGit, where Gitea makes no branch and withholds the secrets", async () => {
    await using project = await open("agit", { config: { forges: [{ ...gitea.forge, agit: true }] } });
    expect((await project.json("check")).ci.verdict).toBe("withheld");
    const run = await project.run("--prompt", "Renew the text");
    expect([run.reason, await branchesOf("agit")]).toEqual(["published", ["main"]]);
    expect((await gitea.api("GET", "/repos/acme/agit/pulls")).body).toMatchObject([
      {
        title: "Renew the text",
        body: expect.stringContaining(run.id),
        head: { sha: run.commit },
        html_url: run.pullRequest.url,
      },
    ]);
    expect(Object.keys(await secretsOfFirstJob("agit")).sort()).toEqual(["GITEA_TOKEN", "GITHUB_TOKEN"]);
  });

  test("commits of the user's that were never pushed refuse the run, unless they are asked for", async () => {
    await using project = await open("unpushed", { hasCi: false });
    const own = project.repo.commit({ "private.txt": "" });
    const refused = await project.run();
    expect(refused).toMatchObject({
      exitCode: 2,
      error: { code: "unpushed_commits", message: expect.stringContaining("1 commit of yours") },
    });
    expect((await project.json("resume", "last")).reason).not.toBe("published");
    expect((await gitea.api("GET", `/repos/acme/unpushed/git/commits/${own}`)).status).toBe(404);
    expect(await project.run("--unpushed")).toMatchObject({ reason: "published", base: own });
  });

  test("so does uncommitted work", async () => {
    await using project = await open("dirty", { hasCi: false });
    writeFileSync(join(project.repo.root, "private.txt"), "");
    expect(await project.run("--dirty")).toMatchObject({ error: { code: "unpushed_commits" } });
    const { branch } = await project.run("--dirty", "--unpushed");
    expect((await gitea.api("GET", `/repos/acme/dirty/contents/private.txt?ref=${branch}`)).status).toBe(200);
  });
});
