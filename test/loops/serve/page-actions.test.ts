// Finishing a job from the page, in a real browser and with real sandboxes.
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { findOldRuns } from "../../../src/ops/retention/runs.js";
import { storeRun } from "../../evidence/listing/stored-runs.js";
import { CHROMIUM, openBrowser, type Visit } from "../../support/browser.js";
import { FULL, taskYaml } from "../../support/project.js";
import { makeServedProject } from "../../support/served-project.js";
import { type Server, startServer } from "./server.js";

const PHONE = { width: 360, height: 740 };

describe.skipIf(!CHROMIUM)("in Chromium", () => {
  let browser: Awaited<ReturnType<typeof openBrowser>>;
  let project: Awaited<ReturnType<typeof makeServedProject>>;
  let server: Server;
  let page: Visit["page"];
  let incidents: string[];

  beforeAll(async () => {
    [browser, project] = await Promise.all([openBrowser(), makeServedProject({})]);
    const upstream = {
      caFile: "ca.pem",
      connectTo: project.upstream.connectTo("api.example.com", "other.example.com"),
    };
    project.configure({ upstream, repos: [project.repo.root] });
    server = await startServer(project);
    ({ page, incidents } = await browser.browse(server.loginUrl));
    await page.getByText("No loops yet").waitFor();
  });
  afterAll(async () => {
    for (const each of [browser, server, project]) await each?.[Symbol.asyncDispose]();
  });

  const press = (name: string) => page.getByRole("button", { name }).click();
  const ends = (name: string) => page.locator("#verdict").getByRole("heading", { name }).waitFor();
  const runId = () => /runs\/(\w+)/.exec(page.url())![1]!;
  /** By a plain link, which has no session in it. */
  async function goTo(path: string) {
    await page.goto(server.url + path, { waitUntil: "commit" });
    await page.locator("main#main").waitFor();
  }
  async function start(task: object) {
    await page.getByRole("link", { name: "New run" }).click();
    await page.getByLabel("Repository").fill(project.repo.root);
    await page.locator("textarea[name=task]").fill(taskYaml(task));
    await press("Start");
  }

  test("a run is started, resumed with a higher budget, and decided by keyboard after its base has moved", async () => {
    const run = "for n in $(seq 120); do echo $n > src/f$n; done; echo neu > Übersicht.md";
    await start({ agent: { run }, budget: { diffFiles: 100 }, publish: { approval: "required" } });
    await ends("Budget exhausted");
    expect(await page.getByLabel("Changed files").inputValue()).toBe("242");
    await press("Resume with a higher budget");
    await page.locator("#decision").waitFor();
    expect(await page.locator("#diff").textContent()).toContain("Übersicht.md");
    expect(await page.locator(".risks").textContent()).not.toMatch(/base has moved/);

    project.repo.git("commit", "--allow-empty", "-m", "Meanwhile");
    await page.reload();
    expect(await page.locator(".risks").textContent()).toMatch(/The base has moved.* is now at /);
    await page.keyboard.press("d");
    await page.keyboard.press("Tab");
    expect(await page.locator("#decision :focus").count()).toBe(1);

    await page.getByLabel("Reason").fill("One.\nTwo.");
    await press("Reject");
    await page.getByText("Give your name, for the record.").waitFor();
    expect(await page.locator("input[aria-invalid]").getAttribute("name")).toBe("by");
    await page.getByLabel("Your name").fill("operator");
    await press("Reject");
    await ends("Rejected");
    expect((await server.api(`/runs/${runId()}`)).json.approval.decision.why).toBe("One.\nTwo.");
    expect(incidents).toEqual([]);
  });

  test.skipIf(!FULL)("a failed run is run again, and continued until it passes", async () => {
    await start({
      agent: { run: 'cat "$MAYFLY_PROMPT_FILE" >> src/a.txt', prompt: "first" },
      gate: "grep second src/a.txt",
    });
    await ends("Gate failed");
    const first = runId();
    await press("Run again");
    await page.waitForURL((url) => !url.href.includes(first));
    await ends("Gate failed");
    await page.getByLabel("What the agent is to do next").fill("second");
    await press("Continue");
    await ends("Published");
    expect(await page.getByRole("link", { name: "The run before" }).count()).toBe(1);
    expect(incidents).toEqual([]);
  });

  test.skipIf(!FULL)("a live run is granted a host, and its held request is found on Now and sent", async () => {
    const run = `until curl -sf https://other.example.com/; do sleep 1; done
      curl -sf -d '<b>ship it</b>' https://api.example.com/deploy && echo new > src/a.txt`;
    await start({ agent: { run }, network: { allow: [{ host: "api.example.com", methods: ["POST"], ask: true }] } });
    await page.locator("#grant").getByLabel("Your name").fill("operator");
    await press("Allow other.example.com");
    await page.locator("#grant").getByText("allowed", { exact: true }).waitFor();
    await goTo("/");
    await page.locator("#holding a.main").click();
    await page.locator("#held").getByText("<b>ship it</b>").waitFor();
    await press("Send");
    await ends("Published");
    expect(incidents).toEqual([]);
  });

  test.skipIf(!FULL)("two runs use a package, one through the set-up cache, and every search finds both", async () => {
    const setup = "mkdir -p vendor && curl -sf -o vendor/p.tgz https://api.example.com/left-pad/-/left-pad-1.3.0.tgz";
    project.repo.write({
      ".gitignore": "vendor\n",
      "cached.yaml": taskYaml({ setup, network: { setup: ["api.example.com"] } }),
    });
    project.repo.git("add", "-A");
    project.repo.git("commit", "-m", "Add a task with a set-up");
    const [one, two] = [await project.run("cached.yaml"), await project.run("cached.yaml")];
    expect([two.events("setup.restored").length > 0, two.events("net.http")]).toEqual([true, []]);
    for (const flags of [
      ["--package", "left-pad@1.3.0"],
      ["--path", "left-pad*"],
      ["--host", "api.example.com"],
    ]) {
      const { stdout } = await project.mayfly("audit", "--all", ...flags);
      expect(stdout).toMatch(new RegExp(`^${one.id}.*^${two.id}.*in the set-up that run ${one.id} cached`, "ms"));
    }
    await goTo("/runs?q=left-pad");
    expect(await page.locator(".list > li").allTextContents()).toEqual([
      expect.stringMatching(`${two.id}.*npm:left-pad@1.3.0 in the set-up cached by ${one.id}`),
      expect.stringContaining(one.id),
    ]);
    const old = (cutoffMs: number) => findOldRuns(project.home, { cutoffMs } as any).stale.map(({ name }) => name);
    expect(old(Date.parse(two.startedAt))).not.toContain(one.id);
    expect(old(Date.now())).toContain(one.id);
  });

  test("a shared link to a search leads to it, and a long name keeps the figures on a phone's screen", async () => {
    const events = [{ type: "file.read", verdict: "allow", path: "/workspace/a.txt" }];
    const { id } = storeRun(project.home, { events, facts: { name: "a-very-long-name-".repeat(5) } });
    await page.setViewportSize(PHONE);
    for (const [path, figures] of [
      ["/runs?q=a.txt", ".list .figure"],
      ["/stats", "#task td"],
      ["/start", "textarea"],
    ] as const) {
      await goTo(path);
      await page.waitForLoadState();
      expect(page.url().endsWith(path)).toBe(true);
      if (path.includes("q=")) expect(await page.locator(".list").textContent()).toContain(id);
      const rights = await page.$$eval(figures, (all) => all.map((each) => each.getBoundingClientRect().right));
      expect(rights.length > 0 && Math.max(...rights) <= PHONE.width, path).toBe(true);
    }
  });
});
