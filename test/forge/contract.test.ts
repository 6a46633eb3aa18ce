import { statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, describe, expect, test } from "vitest";
import { runGit } from "../../src/repo/git.js";
import { pushBranch } from "../../src/repo/publish.js";
import { openTransport } from "../../src/repo/transport.js";
import { openPullRequest } from "../../src/run/forge/publish.js";
import { sweepCredentials } from "../../src/run/forge/sweep.js";
import { freePort, GITEA, startGitea } from "../support/gitea.js";
import { TEST_GIT_ENV } from "../support/repos.js";
import { newAppKey, startGitHub } from "./github-stand-in.js";
import { startGitLab } from "./gitlab-stand-in.js";
import { firstOnly, openSession, signal } from "./harness.js";

const MINTING = /tokens$/;
const PROPOSING = /(pulls|merge_requests)$/;
const printing = (text: string) => ({ command: `printf %s '${text}'` });

const forges = [
  {
    name: "GitHub's stand-in",
    wrong: () => ({ app: { id: 123, key: printing(newAppKey().privateKey) } }),
    async start() {
      const forge = await startGitHub();
      return { ...forge, pullsOf: async (branch: string) => forge.pulls.filter(({ head }) => head.ref === branch) };
    },
  },
  {
    name: "GitLab's stand-in",
    wrong: () => ({ token: printing("not-the-token") }),
    async start() {
      const forge = await startGitLab();
      return {
        ...forge,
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
      return { ...forge, url: await forge.addRepository("app", { "src/a.txt": "old\n" }), pullsOf };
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
      const { commit } = await push(opened, "push", "mayfly/task/marked");
      const status = { context: "mayfly/gate", description: "Passed in one run" };
      await opened.session.withPullRequests(signal, async (api) => {
        await api.markPassed(commit, { ...status, description: "Passed in another" });
        expect(await api.isMarked(commit, status)).toBe(false);
        await api.markPassed(commit, status);
        expect(await api.isMarked(commit, status)).toBe(true);
      });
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
