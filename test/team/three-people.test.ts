import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CHROMIUM, openBrowser } from "../support/browser.js";
import { filesHolding } from "../support/project.js";
import { gitIn } from "../support/repos.js";
import { REAL_KEY } from "../support/served-project.js";
import { FORGE_PASSWORD, linkOf, serveTeam } from "./served-team.js";

const TASK = {
  agent: { run: 'curl -fsS -H "Authorization: Bearer $API_KEY" https://api.example.com/greeting > src/a.txt' },
  gate: "grep hello src/a.txt",
  secrets: ["API_KEY"],
  network: { allow: ["api.example.com"] },
};

test.skipIf(!CHROMIUM)(
  "one person asks, a second approves, and a third finds the run",
  { timeout: 400_000 },
  async () => {
    await using team = await serveTeam(TASK);
    await using browser = await openBrowser();
    const { server, project } = team;
    const ada = team.laptopOf("ada");

    // The first logs the command in through her browser, and starts a run.
    const login = ada.launch("login", server.url);
    const { page } = await browser.browse(await linkOf(login));
    const signIn = async (account: string) => {
      await page.getByLabel("Account").fill(account);
      await page.getByRole("button", { name: "Sign in" }).click();
    };
    await signIn("ada");
    await page.getByText("You are logged in").waitFor();
    expect((await login.ended).stdout).toContain("ada@example.com");
    const run = await ada.json("run");
    expect(run).toMatchObject({ state: "awaiting_approval", startedBy: { name: "ada@example.com" } });
    expect(project.upstream.requests.find(({ url }) => url === "/greeting")!.headers.authorization).toBe(
      `Bearer ${REAL_KEY}`,
    );
    for (const secret of [REAL_KEY, FORGE_PASSWORD]) expect(filesHolding(ada.home, secret)).toEqual([]);

    const refused = await ada.mayfly("approve", "last");
    expect([refused.exitCode, refused.stderr]).toEqual([
      2,
      expect.stringContaining("started this run, so cannot approve it"),
    ]);
    expect(project.branches()).toEqual(["main"]);

    const openAs = async (account: string, path: string) => {
      await page.context().clearCookies();
      await page.goto(server.url + path);
      await page.getByRole("link", { name: "Log in" }).click();
      await signIn(account);
      await page.getByRole("button", { name: "Log out" }).waitFor();
    };
    await openAs("bea", `/runs/${run.id}`);
    await page.getByRole("button", { name: /^Approve/ }).click();
    await expect.poll(() => project.branches(), { timeout: 200_000 }).toContain(run.approval.branch);
    await page.getByText("published", { exact: false }).first().waitFor();

    const found = page.locator(`a[href$="/runs/${run.id}"]`);
    await openAs("cy", "/runs?host=api.example.com");
    expect(await found.count()).toBeGreaterThan(0);
    expect(await page.locator("main").innerText()).toContain("ada@example.com");

    // The receipt travelled with the branch, and needs only the server's public key.
    const key = join(ada.home, "team.pub");
    writeFileSync(key, (await ada.mayfly("key", "show")).stdout);
    await server[Symbol.asyncDispose]();
    gitIn(ada.root, ["fetch", "-q", project.repo.root, "+refs/*:refs/*", "--update-head-ok"]);
    const verify = (approver: string) =>
      ada.json("verify", "--commit", run.approval.branch, "--key", key, "--approver", approver);
    expect(await verify("bea@example.com")).toMatchObject({
      ok: true,
      receipt: { startedBy: { subject: "ada" }, approvedBy: { issuer: team.provider.issuer, subject: "bea" } },
    });
    expect((await verify("ada@example.com")).ok).toBe(false);
  },
);
