import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { freePort } from "../../scripts/free-port.js";
import { markerOf } from "../../src/engine/forge/body.js";
import { findOpenPullRequests, identifyMayfly, withLookups } from "../../src/engine/forge/lookups.js";
import { postOutputs } from "../../src/engine/forge/outputs.js";
import { openPullRequest } from "../../src/engine/forge/publish.js";
import { sweepCredentials } from "../../src/engine/forge/sweep.js";
import { runGit } from "../../src/repo/git.js";
import { pushBranch } from "../../src/repo/push.js";
import { openTransport } from "../../src/repo/transport.js";
import { GITEA, startGitea } from "../support/gitea.js";
import { TEST_GIT_ENV } from "../support/repos.js";
import { newAppKey, startGitHub } from "./github-stand-in.js";
import { startGitLab } from "./gitlab-stand-in.js";
import { firstOnly, openSession, signal } from "./harness.js";

const MINTING = /tokens$/;
const PROPOSING = /(pulls|merge_requests)$/;
const printing = (text: string) => ({ command: `printf %s '${text}'` });

/** A stand-in has one thread, whatever its number. */
const threadOf = ({ comments, labels, pulls }: any) => ({
  newIssue() {
    comments.length = 0;
    labels.length = 0;
    return 900;
  },
  say: (_: number, body: string) =>
    comments.push({
      id: 0,
      html_url: "https://forge.test/",
      body,
      user: { login: "rita" },
      author: { id: 2, username: "rita", name: "mayfly-rita" },
      created_at: new Date().toISOString(),
    }),
  commentsOn: () => comments,
  labelsOn: () => labels,
  close: (number: number) => Object.assign(pulls[number - 1], { state: "closed" }),
});

const forges = [
  {
    name: "GitHub's stand-in",
    wrong: () => ({ app: { id: 123, key: printing(newAppKey().privateKey) } }),
    async start() {
      const forge = await startGitHub();
      return {
        ...forge,
        ...threadOf(forge),
        own: { login: "mayfly-app[bot]" },
        pullsOf: async (branch: string) => forge.pulls.filter(({ head }) => head.ref === branch),
      };
    },
  },
  {
    name: "GitLab's stand-in",
    wrong: () => ({ token: printing("not-the-token") }),
    async start() {
      const forge = await startGitLab();
      return {
        ...forge,
        ...threadOf(forge),
        own: { login: "project_1_bot_ab12", name: "mayfly-0123-3-push" },
        pullsOf: async (branch: string) => forge.pulls.filter((each) => each.source_branch === branch),
      };
    },
  },
  {
    name: "real Gitea",
    isMissing: !GITEA,
    wrong: () => ({ password: printing("not-the-password") }),
    async start() {
      const forge = await startGitea();
      const pullsOf = async (branch: string) =>
        (await forge.api("GET", "/repos/acme/app/pulls?state=all")).body.filter(({ head }: any) => head.ref === branch);
      const url = await forge.addRepository("app", { "src/a.txt": "old\n" });
      const app = (method: string, path: string, body?: object) => forge.api(method, `/repos/acme/app/${path}`, body);
      for (const [login, permission] of Object.entries({ alice: "write", rita: "read" })) {
        await forge.addUser(login);
        await app("PUT", `collaborators/${login}`, { permission });
      }
      await app("POST", "labels", { name: "bug", color: "#ff0000" });
      return {
        ...forge,
        url,
        pullsOf,
        own: { login: "Bot" },
        newIssue: async () => (await app("POST", "issues", { title: "It is broken" })).body.number,
        say: (number: number, body: string) => app("POST", `issues/${number}/comments`, { body }),
        commentsOn: async (number: number) => (await app("GET", `issues/${number}/comments`)).body,
        labelsOn: async (number: number) =>
          (await app("GET", `issues/${number}/labels`)).body.map(({ name }: any) => name),
        close: (number: number) => app("PATCH", `pulls/${number}`, { state: "closed" }),
      };
    },
  },
];

for (const { name, start, wrong, isMissing } of forges) {
  describe.skipIf(isMissing)(name, { timeout: 60_000 }, () => {
    let forge: any;
    beforeAll(async () => {
      forge = await start();
    }, 120_000);
    afterAll(() => forge?.[Symbol.asyncDispose]());
    afterEach(() => {
      forge.faults.loseReply = undefined;
    });
    const open = (settings = {}, url = forge.url) =>
      openSession({ ...forge.config, ...settings }, url, { pauseMs: 200 });
    const lastIsAccepted = () => forge.accepts(forge.minted.at(-1).token);

    async function push(opened: Awaited<ReturnType<typeof open>>, need: "fetch" | "push", branch: string) {
      await using source = await opened.session.withRemote("fetch", signal, opened.fetchFrom);
      const args = ["commit-tree", "-m", branch, "-p", source.base, `${source.base}^{tree}`];
      const commit = await runGit({ ...source.git, env: TEST_GIT_ENV as any }, args, {});
      await opened.session.withRemote(need, signal, async (remote) =>
        pushBranch(source.git, await openTransport(remote, opened.config.upstream, opened.home), {
          commit,
          branch,
          signal,
        }),
      );
      return { branch, commit, base: "main", title: "A change", body: "Why." };
    }

    test("a token works while it is needed, is journalled without its value, and is then refused", async () => {
      await using opened = await open();
      await opened.session.withRemote("fetch", signal, async () => {
        expect(await lastIsAccepted()).toBe(true);
        const [entry] = opened.ledger.list();
        expect(statSync(join(opened.home, "tokens", `${entry!.name}.json`)).mode & 0o077).toBe(0);
      });
      expect(await lastIsAccepted()).toBe(false);
      expect(opened.events.map(({ type }) => type)).toEqual([
        "token.minting",
        "token.minted",
        "token.revoking",
        "token.revoked",
      ]);
      expect(JSON.stringify([opened.events, opened.run.facts])).not.toContain(forge.minted.at(-1).token);
      expect(opened.ledger.list()).toEqual([]);
    });

    test("the token that fetches cannot push", async () => {
      await using opened = await open();
      await expect(push(opened, "fetch", "mayfly/denied")).rejects.toMatchObject({ code: "publish_refused" });
      await push(opened, "push", "mayfly/denied");
    });

    test("a token is revoked after a cancel, and kept out of the error", async () => {
      await using opened = await open();
      const failing = opened.session.withRemote("push", signal, async ({ credential }) => {
        opened.stopper.abort(new Error("cancelled"));
        throw new Error(`bad ${credential!.password.reveal()}`);
      });
      await expect(failing).rejects.toThrow("bad [secret]");
      expect(await lastIsAccepted()).toBe(false);
    });

    test("a lost reply, and then a pull request that already exists, give exactly one", async () => {
      await using opened = await open();
      const proposal = await push(opened, "push", "mayfly/task/once");
      const loseReply = firstOnly("POST", PROPOSING);
      forge.faults.loseReply = loseReply;
      const first = await openPullRequest(opened, opened.session, proposal, signal);
      expect(loseReply({ method: "POST", url: "/pulls" })).toBe(false);
      opened.run.facts.pullRequest = undefined;
      expect(await openPullRequest(opened, opened.session, proposal, signal)).toEqual(first);
      expect(await forge.pullsOf(proposal.branch)).toHaveLength(1);
      expect(opened.warnings).toEqual([]);
    });

    test("a status is found again by its description, and another run's is not taken for it", async () => {
      await using opened = await open();
      const proposal = await push(opened, "push", "mayfly/task/marked");
      const { commit } = proposal;
      const status = { context: "mayfly/gate", description: "Passed in one run" };
      await opened.session.withPullRequests(signal, async (api) => {
        const pull = await api.create(proposal);
        await api.markPassed(commit, { ...status, description: "Passed in another" }, pull);
        expect(await api.isMarked(commit, status, pull)).toBe(false);
        await api.markPassed(commit, status, pull);
        expect(await api.isMarked(commit, status, pull)).toBe(true);
      });
    });

    test("outputs are posted once, inert and without a credential, across a lost reply and a crash", async () => {
      await using opened = await open();
      const { run, job, events } = opened;
      const number = await forge.newIssue();
      for (const body of ["One.", "Two.", markerOf(run.folder.id)]) await forge.say(number, body);
      const token = await opened.session.withRemote("fetch", signal, async () => forge.minted.at(-1).token);
      const subject = { type: "issue", number, url: "https://forge.test/issue" } as const;
      const outputs = { subject, comment: `@alice\n/close\n\`\`\`\nthe-api-key ${token}`, labels: ["bug"] };
      forge.faults.loseReply = firstOnly("POST", /(comments|notes)$/);
      await postOutputs(job, outputs);
      const posted = run.facts.outputs;
      expect(posted).toEqual({ comment: expect.stringMatching(/#(issuecomment-|note_)[1-9]/), labels: ["bug"] });
      expect(events.map(({ type }) => type).filter((type) => type.startsWith("forge."))).toEqual([
        "forge.commenting",
        "forge.commented",
        "forge.labelling",
        "forge.labelled",
      ]);
      run.seenBefore.add("forge.commenting");
      // The comment's URL did not reach the journal, and then it did.
      for (const journalled of [{ labels: posted.labels }, posted]) {
        run.facts = { ...run.facts, outputs: journalled };
        await postOutputs(job, outputs);
        expect(run.facts.outputs).toEqual(posted);
      }
      expect((await forge.commentsOn(number)).slice(3).map(({ body }: any) => body)).toEqual([
        `\`\`\`text\n@\u200balice\n\u200b/close\n\`\u200b\`\u200b\`\n[secret] [secret]\n\`\`\`\n\n${markerOf(run.folder.id)}`,
      ]);
      expect(await forge.labelsOn(number)).toEqual(["bug"]);
      expect([await lastIsAccepted(), opened.ledger.list()]).toEqual([false, []]);
    });

    test("a pull request takes the longest comment, and is open until it is closed", async () => {
      await using opened = await open();
      const { number, url } = await openPullRequest(opened, opened.session, await push(opened, "push", "talk"), signal);
      await postOutputs(opened.job, {
        subject: { type: "pull_request", number, url },
        comment: "@#".repeat(500_000),
        labels: ["bug"],
      });
      expect(opened.run.facts.outputs).toEqual({ comment: expect.any(String), labels: ["bug"] });
      const stillOpen = () => findOpenPullRequests(opened.inquiry, forge.url, [number, 800], signal);
      expect(await stillOpen()).toEqual([number]);
      expect(await withLookups(opened.inquiry, "lookup", (api) => api.pull(number))).toEqual({
        isOpen: true,
        isMerged: false,
        base: "main",
        branch: "talk",
      });
      const remarks = await withLookups(opened.inquiry, "lookup", (api) => api.remarks(number));
      expect(remarks).toContainEqual(
        expect.objectContaining({
          body: expect.stringContaining("Mayfly run"),
          atMs: expect.toSatisfy((ms) => ms > 0),
        }),
      );
      await forge.close(number);
      expect(await stillOpen()).toEqual([]);
    });

    test("the forge says who may write and who Mayfly is, and the token that asked is revoked", async () => {
      await using opened = await open();
      const people = ["alice", "rita", "nobody"].map((login, index) => ({ login, id: index + 1, name: "mayfly-fan" }));
      const mayWrite = await withLookups(opened.inquiry, "permission", (api) => Promise.all(people.map(api.mayWrite)));
      expect(mayWrite).toEqual([true, false, false]);
      expect([forge.own, ...people].map(await identifyMayfly(opened.inquiry))).toEqual([true, false, false, false]);
      expect(opened.ledger.list()).toEqual([]);
      if (opened.session.plan.forge.type === "gitlab") return;
      expect(await lastIsAccepted()).toBe(false);
      expect(readFileSync(join(opened.home, "lookups.jsonl"), "utf8")).toMatch(/minting.*minted.*revoking.*revoked/s);
    });

    test("a token whose minting lost its reply is revoked by name, or its expiry is stated", async () => {
      await using opened = await open();
      forge.faults.loseReply = firstOnly("POST", MINTING);
      await expect(opened.session.withRemote("fetch", signal, async () => {})).rejects.toThrow("did not answer");
      const isGitHub = opened.session.plan.forge.type === "github";
      expect(await lastIsAccepted()).toBe(isGitHub);
      expect(opened.warnings).toEqual(
        isGitHub ? [expect.stringMatching(/could not be revoked, and expires by 20/)] : [],
      );
    });

    test("gc revokes a dead controller's token, and leaves a live one's", async () => {
      await using opened = await open();
      await opened.session.withRemote("push", signal, async () => {
        expect(await sweepCredentials(opened.home, signal)).toEqual([]);
        expect(await lastIsAccepted()).toBe(true);
        opened.ledger.save({ ...opened.ledger.list()[0]!, controller: "1-0-00000000" });
        expect(await sweepCredentials(opened.home, signal)).toMatchObject([{ outcome: { type: "token.revoked" } }]);
        expect(await lastIsAccepted()).toBe(false);
        expect(opened.ledger.list()).toEqual([]);
      });
      expect(opened.warnings).toEqual([]);
    });

    test("a missing or wrong key, a repository out of reach and an outage each name their cause", async () => {
      const entry = { ...forge.config.forges[0], ...wrong() };
      await expect(open({ forges: [entry] })).rejects.toMatchObject({
        code: "bad_config",
        message: expect.stringContaining("401"),
        remedy: expect.stringContaining("forges[0]."),
      });
      const unset = JSON.parse(
        JSON.stringify(entry, (_, value) => (value?.command ? { env: "NOT_SET_ANYWHERE" } : value)),
      );
      await expect(open({ forges: [unset] })).rejects.toMatchObject({ code: "secret_unavailable" });
      await expect(open({}, forge.url.replace("/app", "/other"))).rejects.toThrow(/is not installed on|does not exist/);
      const closed = `127.0.0.1:${await freePort()}`;
      const connectTo = Object.fromEntries(Object.keys(forge.config.upstream.connectTo).map((from) => [from, closed]));
      await expect(open({ upstream: { connectTo } })).rejects.toMatchObject({
        code: "forge_failed",
        message: expect.stringMatching(/did not answer.*ECONNREFUSED/),
      });
    });
  });
}
