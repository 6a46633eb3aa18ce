import { cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { finished, MAYFLY, makeProject, start } from "../support/project.js";

const FLEET = {
  temporal: { address: "127.0.0.1:1" },
  store: { bucket: "runs", endpoint: "http://127.0.0.1:1", accessKeyId: { env: "UNSET" } },
};

test("without the setting, nothing of Temporal or S3 is loaded", async () => {
  await using project = makeProject();
  const report = join(project.folder, "report.cjs");
  writeFileSync(report, 'process.on("exit", () => console.error(Object.keys(require.cache).join("\\n")));');
  Object.assign(project.env, { NODE_OPTIONS: `--require ${report}` });
  const run = await project.run();
  expect(run.reason).toBe("published");
  expect(run.printed + (await project.mayfly("ls")).stderr).not.toMatch(/@temporalio|@aws-sdk/);
  expect(await project.json("run", "--request-id", "x")).toMatchObject({ error: { code: "bad_arguments" } });

  project.configure({ fleet: FLEET });
  expect((await project.mayfly("ls")).stderr).toContain("@aws-sdk");
});

test("they are neither bundled nor needed, and a fleet that lacks them says what to install", async () => {
  const { dependencies = {}, peerDependenciesMeta } = JSON.parse(readFileSync(packagePath("package.json"), "utf8"));
  expect(Object.keys(dependencies).join()).not.toMatch(/@temporalio|@aws-sdk/);
  expect(peerDependenciesMeta).toMatchObject({ "@temporalio/worker": { optional: true } });
  for (const file of readdirSync(dirname(MAYFLY)).filter((name) => name.endsWith("js")))
    expect(readFileSync(join(dirname(MAYFLY), file), "utf8")).not.toMatch(/temporal\.api\.|S3ServiceException/);

  // An installation with no node_modules at all.
  await using project = makeProject();
  const bare = join(project.folder, "bare");
  cpSync(dirname(MAYFLY), join(bare, "dist/js"), { recursive: true });
  for (const name of ["package.json", "policies"]) cpSync(packagePath(name), join(bare, name), { recursive: true });
  const env = { ...project.env, NODE_PATH: "" };
  const mayfly = (word: string) => start([process.execPath, join(bare, "dist/js/mayfly.js"), word, "--json"], { env });
  expect(await mayfly("ls").ended).toMatchObject({ exitCode: 0 });
  project.configure({ fleet: FLEET });
  expect((await finished(mayfly("ls"))).error).toMatchObject({
    code: "fleet_unavailable",
    remedy: expect.stringContaining("npm install @aws-sdk/client-s3 @temporalio/client"),
  });
});
