import { appendFileSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { CHROMIUM, openBrowser } from "../support/browser.js";
import { makeProject } from "../support/project.js";

const MARKUP = "<img src=x onerror=alert(1)>";

describe("report", () => {
  const project = makeProject({
    task: {
      agent: { run: `echo '${MARKUP}' > 'src/${MARKUP}'; echo x > "$(printf 'src/two\\nlines\\377')"` },
      gate: `cat src/*img*; printf '\\033[2J'; exit 3`,
    },
  });
  let run: any;
  beforeAll(async () => {
    run = await project.run();
  }, 120_000);
  afterAll(() => project[Symbol.asyncDispose]());

  test("is written outside the run's folder, for its owner alone", async () => {
    const before = readdirSync(run.dir);
    const path = join(project.home, "reports", `${run.id}.html`);
    expect(await project.mayfly("report", "last")).toEqual({ exitCode: 0, stdout: `${path}\n`, stderr: "" });
    expect(statSync(path).mode & 0o777).toBe(0o600);
    expect((await project.mayfly("report", "last", "-o", "-")).stdout).toBe(readFileSync(path, "utf8"));
    for (const output of [join(run.dir, "journal.jsonl"), project.folder]) {
      expect((await project.mayfly("report", "last", "-o", output)).exitCode).toBe(2);
    }
    expect(readdirSync(run.dir)).toEqual(before);
  });

  test.skipIf(!CHROMIUM)("shows a real run's hostile names and output as text", async () => {
    const { path } = await project.json("report", run.id, "-o", join(project.folder, "run.html"));
    await using browser = await openBrowser();
    const { page, incidents } = await browser.visit(path);
    expect(await page.textContent("main > :first-child h1")).toBe("Gate failed");
    expect(await page.textContent("#files")).toContain(MARKUP);
    expect(await page.textContent("#files")).toContain("two\\nlines\\xff");
    expect(await page.textContent("#programs")).toContain("/usr/bin/cat");
    expect(await page.textContent("#diff .added")).toContain(MARKUP);
    expect(await page.textContent("#gate pre")).toContain(`${MARKUP}\n\\x1b[2J`);
    expect(await page.$$("img")).toEqual([]);
    expect(incidents).toEqual([]);
  });

  test("of a damaged folder shows what is left, and says so first", async () => {
    appendFileSync(join(run.dir, "journal.jsonl"), '{"seq":');
    rmSync(join(run.dir, "repo.git"), { recursive: true });
    const { exitCode, stdout } = await project.mayfly("report", "last", "-o", "-");
    expect(exitCode).toBe(70);
    expect(stdout).toMatch(/Gate failed<\/h1>.*The journal is not whole.*id="timeline"/s);
  });
});
