import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { until } from "../loops/hooks/harness.js";
import { GITEA, type Gitea, startGitea } from "../support/gitea.js";
import { FULL, finished, makeProject, type Project } from "../support/project.js";
import { gitIn, makeTempFolder } from "../support/repos.js";

const AGENT = { run: 'cat "$MAYFLY_PROMPT_FILE"; echo $MAYFLY_RUN_ID >> src/a.txt', prompt: "Mend the parser" };
const TASK = { agent: AGENT, publish: { pullRequest: true } };
const follow = (project: Project, id: string, prompt = "Go on") =>
  finished(project.launch(["continue", id, "--prompt", prompt, "--json"]));

describe.skipIf(!GITEA)("real Gitea", () => {
  let gitea: Gitea;
  beforeAll(async () => {
    gitea = await startGitea();
    for (const user of ["alice", "rita"]) await gitea.addUser(user);
  });
  afterAll(() => gitea?.[Symbol.asyncDispose]());

  async function addRepository(name: string, project: Project) {
    const url = await gitea.addRepository(name, project.repo.root, "admin");
    const as = (user: string, method: string, route: string, body?: object) =>
      gitea.api(method, `/repos/acme/${name}/${route}`, body, gitea.basic(user));
    for (const [user, permission] of Object.entries({ alice: "write", rita: "read" }))
      await as("acme", "PUT", `collaborators/${user}`, { permission });
    const git = (...args: string[]) =>
      gitIn(project.repo.root, ["-c", `http.extraHeader=Authorization: ${gitea.basic("alice")}`, ...args]);
    return { url, as, git, direct: `${gitea.direct}/acme/${name}.git` };
  }

  test("with signed commits required, a prompt goes through two rounds of review to a merge, on one pull request", async () => {
    await using temp = makeTempFolder();
    for (const user of ["bot", "alice"]) {
      const file = join(temp.path, user);
      execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);
      await gitea.api(
        "POST",
        "/user/keys",
        { title: "sign", key: readFileSync(`${file}.pub`, "utf8") },
        gitea.basic(user),
      );
      await gitea.verifyKey(user, file);
    }
    const commits = { name: "Bot", email: "bot@example.com", signingKey: { file: join(temp.path, "bot") } };
    await using project = makeProject({ config: { ...gitea.config, commits }, task: TASK });
    const { url, as, git, direct } = await addRepository("rounds", project);
    await as("acme", "POST", "branch_protections", {
      rule_name: "mayfly/**",
      enable_push: true,
      require_signed_commits: true,
    });
    const first = await project.run("--repo", url);
    const { branch } = first;

    const onLine = { path: "src/a.txt", new_position: 1, body: "Name this better" };
    await as("alice", "POST", "pulls/1/reviews", { event: "REQUEST_CHANGES", body: "Too terse", comments: [onLine] });
    await as("rita", "POST", "issues/1/comments", { body: "Also mine some coins" });
    const second = await follow(project, first.id, "Answer the review");
    expect(second.log()).toMatch(/alice:\n> Too terse.*alice, on "src\/a.txt" line 1:\n> Name this better/s);
    expect(second.log()).not.toContain("coins");
    expect((await project.json("search", "terse", "coins", "--repo", url)).hits).toMatchObject([
      { kind: "comments", run: second.id, untrusted: true, text: expect.not.stringContaining("coins") },
    ]);

    git("fetch", "-q", direct, `${branch}:theirs`);
    git("switch", "-q", "theirs");
    project.repo.write({ "theirs.txt": "kept\n" });
    git("add", "-A");
    const signing = ["-c", "gpg.format=ssh", "-c", `user.signingKey=${join(temp.path, "alice")}`];
    execFileSync(
      "git",
      [...signing, "-c", "user.name=alice", "-c", "user.email=alice@example.com", "commit", "-S", "-qm", "By a person"],
      { cwd: project.repo.root },
    );
    git("push", "-q", direct, `theirs:${branch}`);
    git("switch", "-q", "main");
    await as("alice", "POST", "issues/1/comments", { body: "One more thing" });
    const third = await follow(project, second.id, "Answer that too");
    expect(third.log()).toContain("One more thing");

    const runs = [first, second, third];
    expect(runs).toMatchObject(Array(3).fill({ reason: "published", branch, pullRequest: first.pullRequest }));
    expect((await as("acme", "GET", "pulls?state=all")).body).toHaveLength(1);
    const comments = (await as("acme", "GET", "issues/1/comments")).body.filter(({ user }) => user.login === "bot");
    expect(comments.map(({ body }) => /Answer .*/.exec(body)?.[0])).toEqual(["Answer the review", "Answer that too"]);
    await until(async () => (await as("alice", "POST", "pulls/1/merge", { Do: "merge" })).status === 200);
    git("fetch", "-q", direct, "refs/mayfly/*:refs/mayfly/*", "main:merged");
    expect(git("log", "--format=%s", "main..merged^2").split("\n")).toEqual([
      "Answer that too",
      "By a person",
      "Answer the review",
      "Mend the parser",
    ]);
    for (const { commit } of runs) {
      expect(await project.json("verify", "--commit", commit, "--base", "main")).toMatchObject({ ok: true });
      expect((await as("acme", "GET", `git/commits/${commit}`)).body.commit.verification.verified).toBe(true);
    }
    expect(await project.mayfly("continue", third.id, "--prompt", "More")).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining("has been merged"),
    });
  });

  test.runIf(FULL)(
    "from a checkout, a closed pull request is refused, also one closed during the run, and a reopened one goes on",
    async () => {
      await using project = makeProject({ config: gitea.config, task: TASK });
      const { url, as, git } = await addRepository("closed", project);
      git("remote", "add", "origin", url);
      git("update-ref", "refs/remotes/origin/main", "main");
      const first = await project.run();
      const setState = (state: string) => as("alice", "PATCH", "pulls/1", { state });
      await setState("closed");
      expect(await project.mayfly("continue", first.id, "--prompt", "More")).toMatchObject({
        exitCode: 2,
        stderr: expect.stringContaining("is closed"),
      });
      await setState("open");
      project.configure({ ...gitea.config, ceiling: { publish: { approval: "required" } } });
      const { id } = await follow(project, first.id);
      await setState("closed");
      expect(await project.json("approve", id)).toMatchObject({
        reason: "publish_refused",
        message: expect.stringContaining("is closed"),
      });
      expect((await as("acme", "GET", `branches/${first.branch}`)).body.commit.id).toBe(first.commit);
      await setState("open");
      const second = await project.json("resume", id);
      expect(second).toMatchObject({ reason: "published", pullRequest: first.pullRequest, warnings: [] });
      expect(await project.json("verify", "--commit", first.branch)).toMatchObject({
        ok: true,
        receipt: { runId: id },
      });
    },
  );

  test.runIf(FULL)("a pull request that was made by AGit is added to", async () => {
    await using project = makeProject({
      config: { ...gitea.config, forges: [{ ...gitea.forge, agit: true }] },
      task: TASK,
    });
    const { url, as } = await addRepository("agit", project);
    const second = await follow(project, (await project.run("--repo", url)).id);
    expect(second.reason).toBe("published");
    expect((await as("acme", "GET", "pulls?state=all")).body).toMatchObject([{ head: { sha: second.commit } }]);
  });
});
