import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FULL, makeProject, taskYaml } from "../support/project.js";
import { testCache } from "../support/sandboxes.js";
import { startUpstream } from "../support/upstream.js";

const SCRIPTED = { run: ". $MAYFLY_PROMPT_FILE" };
const restoredIn = (result: any) => result.events("setup.restored").map(({ phase }) => phase);
const lockOf = (name: string) => JSON.stringify({ name, lockfileVersion: 3, packages: { "": { name } } });

test("init's own draft judges the commit's build, not the base's", async () => {
  const scripts = { prepare: "mkdir -p dist && cp src/index.js dist/", test: "node dist/index.js" };
  await using project = makeProject({
    files: {
      "package.json": JSON.stringify({ name: "shop", scripts }),
      "package-lock.json": lockOf("shop"),
      ".gitignore": "dist\nnode_modules\n",
      "src/index.js": "console.log(1);\n",
    },
  });
  await project.mayfly("init", "--force", "--agent", SCRIPTED.run);
  expect(readFileSync(join(project.repo.root, "mayfly.yaml"), "utf8")).not.toContain("setupInputs");
  project.repo.commit({});
  const run = (prompt: string) => project.run("--provisioner", "runc", "--prompt", prompt);
  expect(await run("echo 'not ( code' >src/index.js")).toMatchObject({ reason: "gate_failed", branch: null });
  expect(await run("echo 'console.log(2);' >src/index.js")).toMatchObject({ reason: "published" });
});

test("a change to the sources alone hits the cache of a plain npm ci, and one to the manifest does not", async () => {
  await using project = makeProject({
    task: { setup: "npm ci", agent: SCRIPTED },
    files: { "package.json": '{"name":"shop"}', "package-lock.json": lockOf("shop") },
  });
  const edit = "echo new >src/a.txt; echo new >src/b.js; echo new >top.js";
  expect(restoredIn(await project.run("--prompt", edit))).toEqual(["gate-setup"]);
  project.repo.commit({ "src/a.txt": "newer\n", "README.md": "Hello\n" });
  expect(restoredIn(await project.run("--prompt", edit))).toEqual(["setup", "gate-setup"]);
  expect(restoredIn(await project.run("--prompt", "echo >>package.json"))).toEqual(["setup"]);
});

test("setupInputs adds to what set-up is seen to use, and takes nothing away", async () => {
  await using project = makeProject({
    task: { setup: "cp src/a.txt ~/seen", setupInputs: ["extra.txt"], agent: SCRIPTED },
  });
  expect(restoredIn(await project.run("--prompt", "echo new >other.txt"))).toEqual(["gate-setup"]);
  expect(restoredIn(await project.run("--prompt", "echo new >extra.txt"))).toEqual(["setup"]);
  expect(restoredIn(await project.run("--prompt", "echo new >src/a.txt"))).toEqual(["setup"]);
});

test("a download that fails in a pipe fails the set-up, and the next run passes", async () => {
  let status = 503;
  await using server = await startUpstream((_, response) => response.writeHead(status).end("touch ~/tool\n"));
  await using project = makeProject({
    task: {
      setup: "curl -fsS http://get.example.com/install | bash",
      gate: "test -e ~/tool",
      network: { setup: [{ host: "get.example.com", protocol: "http" }] },
    },
    config: { upstream: { connectTo: server.connectTo("get.example.com") } },
  });
  expect((await project.run()).reason).toBe("setup_failed");
  status = 200;
  expect((await project.run()).reason).toBe("published");
});

test("an entry ages out", async () => {
  await using project = makeProject({ task: { setup: "touch ~/tool" } });
  const [{ key, madeAt }] = (await project.run()).events("setup.cached");
  expect(restoredIn(await project.run())).toContain("setup");
  const path = join(testCache, "setup", key);
  const old = new Date(Date.now() - 8 * 86_400_000).toISOString();
  writeFileSync(path, readFileSync(path, "latin1").replace(madeAt, old), "latin1");
  expect(restoredIn(await project.run())).toEqual(["gate-setup"]);
});

test("git's settings and hooks come back from the cache, and a build stays up to date", async () => {
  await using project = makeProject({
    task: {
      setup: "git config core.hooksPath .husky; echo hook >.git/hooks/pre-push; cp built.in ~/built",
      gate: "git config core.hooksPath; cat .git/hooks/pre-push; test ! built.in -nt ~/built; git diff-files --quiet",
    },
    files: { "built.in": "x\n" },
  });
  await project.run();
  const warm = await project.run();
  expect([warm.reason, restoredIn(warm)]).toEqual(["published", ["setup", "gate-setup"]]);
  expect(warm.log("gate")).toContain(".husky\nhook\n");
});

/** Each learns something of the repository in its own way. */
const OBSERVATIONS = [
  "cat src/a.txt",
  "test -e flag && echo flagged",
  "ls src",
  "stat -c %s src/deep/b.txt",
  "test -x tool.sh && echo runs",
  "cat link",
  "readlink link",
  "echo src/*/*.txt",
  "cp -r src ~/copy && cat ~/copy/deep/*",
  "mv src/deep ~/moved && cat ~/moved/*",
  "git log --format=%s",
  "git ls-files",
  "git tag v1 && git describe --tags",
  "cd src && cat ../optional/c.txt",
  "mkdir out && echo made",
  "rmdir src/deep || echo not empty",
  `node -p 'require("fs").existsSync("src/new.txt")'`,
];
const EDITS = [
  "echo changed >src/a.txt",
  "touch flag",
  "touch src/new.txt",
  "echo longer text >src/deep/b.txt",
  "rm -rf src/deep",
  "chmod +x tool.sh",
  "ln -sf tool.sh link",
  "mkdir -p optional; echo c >optional/c.txt",
  "ln -s src/deep optional",
  "mkdir -p out; touch out/file",
  "echo unrelated >README",
];

test.runIf(FULL)("set-up gives the gate the same with the cache as without it", { timeout: 1_200_000 }, async () => {
  const files = {
    "src/deep/b.txt": "b\n",
    "src/deep/c.txt": "c\n",
    "tool.sh": "true\n",
    link: { symlink: "src/a.txt" },
  };
  const some = (items: string[]) => fc.shuffledSubarray(items, { minLength: 1, maxLength: 3 });
  let hits = 0;
  const property = fc.asyncProperty(some(OBSERVATIONS), fc.tuple(some(EDITS), some(EDITS)), async (looks, commits) => {
    const setup = looks.map((look) => `(${look}) >>~/seen 2>&1 || echo failed >>~/seen`);
    const task = { setup, agent: SCRIPTED, gate: "cat ~/seen; ! grep -q 'changed\\|flagged\\|failed' ~/seen" };
    await using cached = makeProject({ task, files });
    await using plain = makeProject({ files: { ...files, "mayfly.yaml": taskYaml({ ...task, setupCache: false }) } });
    for (const edits of commits) {
      const prompt = `git checkout -q .\n${edits.join("\n")}\necho more >>notes.txt`;
      const [one, other] = await Promise.all([cached.run("--prompt", prompt), plain.run("--prompt", prompt)]);
      expect([one.reason, one.log("gate")]).toEqual([other.reason, other.log("gate")]);
      hits += restoredIn(one).filter((phase: string) => phase === "gate-setup").length;
    }
  });
  await fc.assert(property, { seed: 13, numRuns: FULL ? 40 : 8, endOnFailure: true });
  expect(hits).toBeGreaterThan(0);
});
