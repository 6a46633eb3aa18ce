import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { serve } from "@hono/node-server";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { readResult } from "../../../src/journal/reader.js";
import { findRunFolder } from "../../../src/journal/run-folders.js";
import { takeJob } from "../../forges/gitea-runner.js";
import { GITEA, type Gitea, startGitea } from "../../support/gitea.js";
import { type Home, openHome, SECRET, until } from "./harness.js";

describe.skipIf(!GITEA)("real Gitea, sending its own webhooks", () => {
  let gitea: Gitea;
  let home: Home;
  let server: Server;
  const sent: { body: string; headers: Record<string, string> }[] = [];

  beforeAll(async () => {
    gitea = await startGitea();
    for (const user of ["alice", "rita"]) await gitea.addUser(user);
    home = await openHome(gitea.config, ["fix", "answer", "triage", "sweep"]);
    const fetch = async (request: Request) => {
      const body = Buffer.from(await request.arrayBuffer());
      const reply = await home.inbox.receive(gitea.host, request.headers, body);
      sent.push({ body: String(body), headers: Object.fromEntries(request.headers) });
      return reply;
    };
    server = serve({ fetch, hostname: "127.0.0.1", port: 0, overrideGlobalObjects: false }) as Server;
    await once(server, "listening");
  });
  afterAll(async () => {
    server?.close().closeAllConnections();
    for (const each of [home, gitea]) await each?.[Symbol.asyncDispose]();
  });

  async function hook(path: string, events: string[]) {
    const as = async (user: string, method: string, route: string, body?: object) => {
      const reply = await gitea.api(method, `/repos/${path}/${route}`, body, gitea.basic(user));
      expect(reply.status, JSON.stringify(reply.body)).toBeLessThan(300);
      return reply.body;
    };
    const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
    await as("acme", "POST", "hooks", {
      type: "gitea",
      active: true,
      events,
      config: { url, content_type: "json", secret: SECRET },
    });
    for (const [user, permission] of Object.entries({ alice: "write", rita: "read", bot: "write" }))
      await as("acme", "PUT", `collaborators/${user}`, { permission });
    /** Acts, waits for the delivery that tells of it, and gives the events that started runs. */
    const after = async (telling: RegExp, ...call: Parameters<typeof as>) => {
      const from = sent.length;
      await as(...call);
      await until(() => sent.slice(from).some(({ body }) => telling.test(body)));
      return home.drain();
    };
    return { as, after };
  }

  async function addRepository(name: string) {
    const url = await gitea.addRepository(name, { "src/a.txt": "old\n" });
    const hooked = await hook(`acme/${name}`, ["issues", "issue_comment", "pull_request", "status"]);
    const labels: Record<string, number> = {};
    for (const name of ["mayfly", "bug", "seen"])
      labels[name] = (await hooked.as("acme", "POST", "labels", { name, color: "#ff0000" })).id;
    return { url, labels, ...hooked };
  }
  const lastRun = () => readResult(findRunFolder(home.places.home, home.runs.at(-1).id));
  const [OPENED, LABELLED, CREATED, REVIEWED] = [/"opened"/, /"label_updated"/, /"action": ?"created"/, /"reviewed"/];

  test("only the adding of the loop's label starts it, though Gitea does not say which was added", async () => {
    const { url, labels, as, after } = await addRepository("labels");
    await home.addLoop("labelled", url, { on: "label", labels: ["mayfly"] });
    await as("rita", "POST", "issues", { title: "It is broken" });
    const add = (user: string, name: string) => after(LABELLED, user, "POST", "issues/1/labels", { labels: [name] });
    const remove = (name: string) => after(LABELLED, "alice", "DELETE", `issues/1/labels/${labels[name]}`);
    expect(await add("alice", "bug")).toEqual([]);
    expect(await add("alice", "mayfly")).toMatchObject([{ label: "mayfly", actor: "alice", subject: { number: 1 } }]);
    await home.restart();
    expect(await add("alice", "seen")).toEqual([]);
    expect(await remove("bug")).toEqual([]);
    expect(await remove("mayfly")).toEqual([]);
    // Within one second, the same labels again would make the same body, which is a repeat.
    expect(await remove("seen")).toEqual([]);
    expect(await add("alice", "mayfly")).toHaveLength(1);

    // A label that Mayfly set is not made a person's by that person's next change.
    await as("rita", "POST", "issues", { title: "Another" });
    expect(await after(LABELLED, "bot", "POST", "issues/2/labels", { labels: ["mayfly"] })).toEqual([]);
    expect(await after(LABELLED, "alice", "POST", "issues/2/labels", { labels: ["bug"] })).toEqual([]);
    expect(await after(LABELLED, "alice", "POST", "issues", { title: "Third", labels: [labels.mayfly] })).toHaveLength(
      1,
    );
    expect(home.errors).toEqual([]);
  });

  test("issues, comments, pull requests, reviews, failed CI and merges each give their event", async () => {
    const { url, as, after } = await addRepository("kinds");
    await home.addLoop("all", url, ["issue", "comment", "pull_request", "review", "ci_failed", "merge"]);
    expect(await after(OPENED, "rita", "POST", "issues", { title: "A reader's" })).toEqual([]);
    expect(await after(OPENED, "acme", "POST", "issues", { title: "The owner's", body: "Why" })).toMatchObject([
      {
        source: "gitea",
        kind: "issue",
        repository: url,
        subject: { number: 2, body: "Why", url: "https://gitea.test/acme/kinds/issues/2" },
      },
    ]);
    const { commit } = await as("alice", "POST", "contents/b.txt", {
      content: btoa("one\ntwo\n"),
      new_branch: "team/topic",
    });
    const onTopic = (kind: string, more = {}) => [{ kind, branch: "team/topic", ...more }];
    const opening = { title: "Add b", head: "team/topic", base: "main" };
    expect(await after(OPENED, "alice", "POST", "pulls", opening)).toMatchObject(onTopic("pull_request"));
    expect(await after(CREATED, "alice", "POST", "issues/3/comments", { body: "Look" })).toMatchObject(
      onTopic("comment"),
    );
    for (const body of ["Hm", "And again"]) {
      const review = { event: "COMMENT", body, comments: [{ path: "b.txt", new_position: 2, body: `${body}, here` }] };
      const lineComments = [{ path: "b.txt", line: 2, body: `${body}, here` }];
      expect(await after(REVIEWED, "acme", "POST", "pulls/3/reviews", review)).toMatchObject(
        onTopic("review", { action: "commented", comment: { body }, lineComments }),
      );
    }
    const fail = (sha: string) =>
      after(/"failure"/, "alice", "POST", `statuses/${sha}`, { state: "failure", context: "lint" });
    expect(await fail(commit.sha)).toMatchObject(onTopic("ci_failed", { ci: { name: "lint", commit: commit.sha } }));
    const own = await as("bot", "POST", "contents/c.txt", { content: "", new_branch: "mayfly/all/1" });
    expect(await fail(own.commit.sha)).toEqual([]);
    expect(home.inbox.recent()[0]!.turns).toMatchObject([
      { state: "refused", note: expect.stringContaining("Mayfly's own") },
    ]);

    await as("rita", "POST", "forks", {});
    await gitea.api("POST", "/repos/rita/kinds/contents/d.txt", { content: "" }, gitea.basic("rita"));
    expect(
      await after(OPENED, "rita", "POST", "pulls", { title: "A fork's", head: "rita:main", base: "main" }),
    ).toEqual([]);
    const [ofFork] = await after(REVIEWED, "alice", "POST", "pulls/4/reviews", { event: "APPROVED" });
    expect([ofFork.action, ofFork.branch]).toEqual(["approved", undefined]);
    expect(await fail((await as("alice", "GET", "pulls/4")).head.sha)).toEqual([]);

    await until(
      async () => (await gitea.api("POST", "/repos/acme/kinds/pulls/3/merge", { Do: "merge" })).status === 200,
    );
    await until(() => home.inbox.recent().some(({ kind }) => kind === "merge"));
    expect(await home.drain()).toMatchObject([{ kind: "merge", branch: "main", actor: "acme" }]);
    expect(home.errors).toEqual([]);
  });

  test("a status counts for nothing once a reader's pull request has its commit as the head", async () => {
    const { url, as, after } = await addRepository("backwards");
    await home.addLoop("backwards", url, "ci_failed");
    await as("alice", "POST", "branches", { new_branch_name: "old" });
    const { commit } = await as("alice", "POST", "contents/b.txt", { content: "" });
    const fail = (context: string) =>
      after(/"failure"/, "alice", "POST", `statuses/${commit.sha}`, { state: "failure", context });
    expect(await fail("lint")).toMatchObject([{ branch: "main" }]);
    await as("rita", "POST", "pulls", { title: "Any words", head: "main", base: "old" });
    expect(await fail("title")).toEqual([]);
    await as("rita", "PATCH", "pulls/1", { state: "closed" });
    expect(await fail("sign-off")).toEqual([]);
    const notes = home.inbox.recent().flatMap(({ turns }) => turns.map(({ note }) => note));
    expect(notes.slice(0, 2)).toEqual(Array(2).fill(expect.stringMatching(/pull request 1.*rita may not write/)));
  });

  test("a workflow that fails on the default branch starts a turn, whose FORGE_TOKEN reads the log", async () => {
    const url = await gitea.addRepository("sweep", { "src/a.txt": "old\n" });
    await gitea.api("PATCH", "/repos/acme/sweep", { has_actions: true });
    const { as } = await hook("acme/sweep", ["workflow_run", "status"]);
    const run = `get() { curl -sSf -H "Authorization: Bearer $FORGE_TOKEN" "$MAYFLY_FORGE_REPO_API/$1"; }
      jobs=$(node -p 'JSON.parse(fs.readFileSync(process.env.MAYFLY_EVENT_FILE)).ci.jobs')
      get "actions/jobs/$(get $jobs | node -p 'JSON.parse(fs.readFileSync(0)).jobs[0].id')/logs" > $MAYFLY_REPORT_FILE`;
    const task = { agent: { run }, secrets: ["FORGE_TOKEN"], expect: "report", gate: "true" };
    await home.addLoop("sweep", url, "ci_failed", task);
    const workflow = "on: push\njobs:\n  test:\n    runs-on: sweep\n    steps:\n      - run: ./test\n";
    await as("alice", "POST", "contents/.gitea/workflows/ci.yml", { content: btoa(workflow) });

    const { task: job, call } = await takeJob(gitea, "sweep");
    const time = new Date().toISOString();
    await call("UpdateLog", { taskId: job.id, rows: [{ time, content: "expected 3, got 4" }], noMore: true });
    await call("UpdateTask", { state: { id: job.id, result: "RESULT_FAILURE", stoppedAt: time } });
    const failures = () => home.inbox.recent().filter((each) => each.repository === "acme/sweep" && each.turns.length);
    await until(() => failures().length === 2);
    await home.checked();
    expect(
      failures()
        .flatMap(({ turns }) => turns.map(({ state }) => state))
        .sort(),
    ).toEqual(["refused", "waiting"]);
    expect(await home.drain()).toMatchObject([{ kind: "ci_failed", branch: "main" }]);
    expect(readFileSync(join(lastRun().dir, lastRun().report!.file), "utf8")).toContain("expected 3, got 4");
  });

  test("in an organisation nothing starts until Mayfly's account may ask who can write", async () => {
    await gitea.api("POST", "/orgs", { username: "guild" });
    await gitea.api("POST", "/orgs/guild/repos", { name: "app", private: true, auto_init: true });
    const { as, after } = await hook("guild/app", ["issues"]);
    await home.addLoop("guild", "https://gitea.test/guild/app.git", "issue");
    expect(await after(OPENED, "alice", "POST", "issues", { title: "One" })).toEqual([]);
    expect(home.inbox.recent()[0]!.turns).toMatchObject([
      { state: "failed", note: expect.stringContaining("Make bot its administrator") },
    ]);
    await as("acme", "PUT", "collaborators/bot", { permission: "admin" });
    expect(await after(OPENED, "alice", "POST", "issues", { title: "Two" })).toHaveLength(1);
    expect(await after(OPENED, "rita", "POST", "issues", { title: "Three" })).toEqual([]);
  });

  test("an issue gets a report, its label one pull request however often it is delivered, and a review or failed CI adds to that", async () => {
    const { url, as, after } = await addRepository("app");
    const publish = { pullRequest: true };
    await home.addLoop("triage", url, ["issue", "comment", "pull_request"], {
      agent: {
        run: 'echo "Closes #1, @alice" > "$MAYFLY_REPORT_FILE"; printf "mayfly\\nunmade\\n" > "$MAYFLY_LABELS_FILE"',
      },
      expect: "report",
      outputs: ["comment", "label"],
      labels: ["mayfly", "unmade"],
    });
    await home.addLoop("fix", url, { on: "label", labels: ["bug", "mayfly"] }, { publish, outputs: ["comment"] });
    const agent = { run: "echo newer >> src/a.txt" };
    await home.addLoop("answer", url, "review", { publish, agent });
    const trigger = { event: { on: "ci_failed", branches: ["mayfly/**"] }, rounds: 2 };
    await home.addLoop("sweep", url, undefined, {
      publish,
      agent,
      trigger,
      prove: "fails-on-base",
      gate: "test $(grep -c newer src/a.txt) != 1",
    });

    expect(await after(OPENED, "alice", "POST", "issues", { title: "It is broken" })).toMatchObject([
      { loop: "triage" },
    ]);
    const [report] = await as("acme", "GET", "issues/1/comments");
    expect(lastRun()).toMatchObject({ reason: "reported", outputs: { comment: report.html_url, labels: ["mayfly"] } });
    expect(lastRun().warnings).toContainEqual(expect.stringContaining("create them in the repository: unmade"));
    expect(lastRun().forge!.credentials.map(({ need, state }) => `${need} ${state}`)).toEqual([
      "fetch revoked",
      "on-issue revoked",
    ]);

    expect(await after(/"bug"/, "alice", "POST", "issues/1/labels", { labels: ["bug"] })).toMatchObject([
      { loop: "fix" },
    ]);
    const first = lastRun();
    expect(first).toMatchObject({ reason: "published", pullRequest: { number: 2 } });
    const delivery = sent.findLast(({ body }) => LABELLED.test(body))!;
    const repeat = () => home.post(gitea.host, delivery);
    expect(await Promise.all([repeat(), repeat()])).toEqual(["200 repeated", "200 repeated"]);
    await until(() => sent.some(({ body }) => CREATED.test(body) && body.includes(first.id)));
    await home.restart();
    expect(await repeat()).toBe("200 repeated");
    expect(await home.drain()).toEqual([]);
    expect((await as("acme", "GET", "branches")).map(({ name }: any) => name).sort()).toEqual(["main", first.branch]);
    expect((await as("acme", "GET", "pulls/2")).body).toContain("Started by #1.");

    const review = { event: "REQUEST_CHANGES", body: "More" };
    expect(await after(REVIEWED, "alice", "POST", "pulls/2/reviews", review)).toMatchObject([{ loop: "answer" }]);
    const added = { reason: "published", base: first.base, branch: first.branch, pullRequest: { number: 2 } };
    expect(lastRun()).toMatchObject(added);
    // CI speaks in the name of whoever pushed.
    const fail = () =>
      after(/"failure"/, "bot", "POST", `statuses/${lastRun().commit}`, { state: "failure", context: "ci" });
    expect(await fail()).toMatchObject([{ loop: "sweep" }]);
    expect(lastRun()).toMatchObject({ ...added, continues: { round: 2 }, proof: { held: true } });
    expect(await fail()).toEqual([]);
    expect(JSON.stringify(home.inbox.recent())).toContain("rounds is 2");
    expect(await as("acme", "GET", "pulls?state=all")).toHaveLength(1);
    await until(
      async () => (await gitea.api("POST", "/repos/acme/app/pulls/2/merge", { Do: "squash" })).status === 200,
    );
    expect((await as("acme", "GET", "issues/1")).state).toBe("open");
    await home.checked();
    expect((await gitea.api("GET", "/users/bot/tokens")).body).toEqual([]);
  });
});
