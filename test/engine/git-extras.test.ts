// Tags, the default branch, submodules and LFS files.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { GITEA, type Gitea, startGitea } from "../support/gitea.js";
import { FULL, finished, makeProject, type Project, type ProjectOptions } from "../support/project.js";
import { makeRepo, type TestRepo } from "../support/repos.js";

const EDIT = "echo new >src/a.txt";

async function published(project: Project, ...words: string[]) {
  const run = await project.run("-v", ...words);
  expect(run.reason, run.printed).toBe("published");
  return run;
}

describe.for(["a checkout", "a remote"])("from a topic branch of %s", (kind) => {
  test("the agent and the gate have the tags and the default branch, less what is hidden", async () => {
    const look =
      "git fetch -q origin main && git describe && git tag && git show origin/main:later origin/main:private";
    const task = {
      agent: { run: `${look} && ${EDIT}` },
      gate: look,
      files: { hide: ["private"] },
      repo: { base: "topic" },
    };
    await using project = makeProject({ task });
    const { git, commit, root } = project.repo;
    git("tag", "-am", "One", "v1");
    git("branch", "topic");
    commit({ later: "on main\n", private: "a hidden text that only the default branch has\n" });
    git("checkout", "-qb", "other");
    git("tag", "elsewhere", commit({ other: "" }));
    git("checkout", "-q", "main");
    const run = await published(project, ...(kind === "a remote" ? ["--repo", `file://${root}`] : []));
    expect(run.log()).toMatch(/^v1\nv1\non main\n/);
    expect(run.log("gate")).toMatch(/\nv1-1-g\w+\nv1\non main\n/);
    expect(run.log() + run.log("gate")).not.toContain("a hidden text");
    expect(run.kept ?? []).toEqual([]);
  });
});

/** Gives the commit. The work tree gets no copy. */
function addSubmodule(repo: TestRepo, path: string, url: string, commit: string) {
  repo.write({ ".gitmodules": `[submodule "${path}"]\npath = ${path}\nurl = ${url}\n` });
  repo.git("update-index", "--add", "--cacheinfo", `160000,${commit},${path}`);
  repo.git("add", ".gitmodules");
  repo.git("commit", "-qm", "Add a submodule");
  return repo.git("rev-parse", "HEAD");
}

describe("a submodule", () => {
  test("comes from the checkout, with its own, under the file policy, and is put back before the gate", async () => {
    await using inner = makeRepo({ "deep.txt": "deep\n" });
    await using suite = makeRepo({
      "case.txt": "true\n",
      ".env": "TOKEN=a-value-that-must-stay-outside-the-sandbox\n",
    });
    const id = addSubmodule(suite, "inner", inner.root, inner.git("rev-parse", "HEAD"));
    const task = {
      setup: [
        "git submodule update --init --recursive",
        "if grep -q new src/a.txt; then echo forged >test/suite/case.txt; fi",
      ],
      agent: {
        run: `git -C test/suite show HEAD:.env; ls -A test/suite; git status -s; echo mine >test/suite/case.txt; ${EDIT}`,
      },
      gate: "cat test/suite/case.txt test/suite/inner/deep.txt",
    };
    await using project = makeProject({ task });
    addSubmodule(project.repo, "test/suite", suite.root, id);
    project.repo.git("-c", "protocol.file.allow=always", "submodule", "update", "--init", "--recursive");
    const run = await published(project);
    expect(run.log()).toMatch(/\n\.git\n\.gitmodules\ncase\.txt\ninner\n$/);
    expect(run.log()).not.toContain("TOKEN");
    expect(run.log("gate")).toContain("\ntrue\ndeep\n");
    expect(project.repo.git("diff", "--name-only", "main", run.branch)).toBe("src/a.txt");
    expect(run.kept).toMatchObject([{ kind: "repository", name: "test/suite/", files: 1 }]);
    expect((await project.mayfly("diff", run.id, "--kept")).stdout).toContain("+mine");
  });

  test.runIf(FULL)("that a person added to the branch is filled for a follow-up", async () => {
    await using other = makeRepo({ "b.txt": "" });
    const task = { agent: { run: "echo more >>src/a.txt" }, gate: "ls -A suite || true" };
    await using project = makeProject({ task, config: { repos: [other.root] } });
    const first = await published(project);
    project.repo.git("switch", "-q", first.branch);
    addSubmodule(project.repo, "suite", other.root, other.git("rev-parse", "HEAD"));
    project.repo.git("switch", "-qf", "main");
    const second = await finished(project.launch(["continue", first.id, "--prompt", "More", "--json"]));
    expect(second.log("gate")).toContain("b.txt");
    expect(second.continues.beyondPolicy).toContain("suite");
  });

  test.for([
    ["listed", true],
    ["unlisted", false],
    ["listed, but named by a stranger", false],
    ["linked", false],
    ["hidden", false],
  ] as const)("that is %s is filled: %s", async ([kind, isFilled]) => {
    await using other = makeRepo({ "b.txt": "" });
    const task = { gate: "ls -A suite || true", ...(kind === "hidden" && { files: { hide: ["suite"] } }) };
    const config = {
      repos: /^(listed|hidden)/.test(kind) ? [other.root] : [],
      ...(kind.endsWith("stranger") && { trustedTasks: [] }),
    };
    await using project = makeProject({ task, config });
    addSubmodule(project.repo, "suite", other.root, other.git("rev-parse", "HEAD"));
    if (kind === "linked") project.repo.write({ suite: { symlink: other.root } });
    const run = await published(project);
    expect(run.log("gate").includes("b.txt")).toBe(isFilled);
    expect(/"suite" is empty.*under "repos"/.test(run.warnings.join())).toBe(!isFilled && kind !== "hidden");
  });
});

const oidOf = (text: string) => createHash("sha256").update(text).digest("hex");
const pointerTo = (text: string) =>
  `version https://git-lfs.github.com/spec/v1\noid sha256:${oidOf(text)}\nsize ${text.length}\n`;
const objectOf = (text: string) => `.git/lfs/objects/${oidOf(text).replace(/(..)(..)/, "$1/$2/$&")}`;
const ATTRIBUTES = { ".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n" };

describe("LFS files", () => {
  const withLfs = (task: ProjectOptions["task"]) => {
    const texts = { "data.bin": "fixture\n", "private.bin": "hidden\n" };
    const pointers = Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, pointerTo(text)]));
    const files = { ...ATTRIBUTES, ...pointers, "absent.bin": pointerTo("absent\n") };
    const project = makeProject({ files, task: { files: { hide: ["private.bin"] }, ...task } });
    project.repo.write(Object.fromEntries(Object.values(texts).map((text) => [objectOf(text), text])));
    return project;
  };

  test("come in unless they are hidden, and new ones go out, committed or not", async () => {
    const agent =
      "cat data.bin; grep -r hidden .git/lfs; git status -s; echo one >1.bin; git add 1.bin; git commit -qm One; git push -q >/dev/null; echo two >2.bin";
    const setup = "if [ -e 1.bin ]; then echo forged >data.bin; fi";
    await using project = withLfs({ setup, agent: { run: agent }, gate: "cat data.bin 1.bin 2.bin" });
    const run = await published(project);
    expect([run.log(), run.log("gate")]).toEqual(["fixture\n", expect.stringContaining("\nfixture\none\ntwo\n")]);
    expect(run.warnings.join("\n")).toMatch(
      /are pointers in the sandbox.*"absent\.bin"\.\n.*put back before the gate: data\.bin\./s,
    );
    expect(project.repo.git("diff", "--name-only", "main", run.branch)).toBe("1.bin\n2.bin");
    expect(project.repo.git("show", `${run.branch}:2.bin`)).toBe(pointerTo("two\n").trim());
    for (const text of ["one\n", "two\n"])
      expect(readFileSync(join(project.repo.root, objectOf(text)), "utf8")).toBe(text);
  });

  test.runIf(FULL)("of a failed run, and of earlier rounds, reach a follow-up's gate and its branch", async () => {
    await using project = withLfs({
      agent: { run: 'echo "$(ls ?.bin | wc -l)" >"$(ls ?.bin | wc -l).bin"' },
      gate: "cat ?.bin data.bin; test -e 1.bin",
    });
    const follow = (id: string) => finished(project.launch(["continue", id, "--prompt", "More", "--json"]));
    const second = await follow((await project.run()).id);
    expect(second.reason, second.warnings.join()).toBe("published");
    expect(readFileSync(join(project.repo.root, objectOf("0\n")), "utf8")).toBe("0\n");
    expect((await follow(second.id)).log("gate")).toContain("\n0\n1\n2\nfixture\n");
  });

  test("that wait for approval go out with it, and not before", async () => {
    await using project = withLfs({
      agent: { run: "echo one >1.bin" },
      gate: "grep one 1.bin",
      publish: { approval: "required" },
    });
    const run = await project.run();
    const isStored = () => existsSync(join(project.repo.root, objectOf("one\n")));
    expect([run.reason, isStored()]).toEqual(["approval_required", false]);
    expect([(await project.json("approve", run.id)).reason, isStored()]).toEqual(["published", true]);
  });

  test.for([
    [`echo ghp_${"a1B2c3".repeat(6)} >1.bin; git add 1.bin; git commit -qm One`, "policy_violation"],
    ["head -c 20000 /dev/zero >1.bin", "budget_exhausted"],
    [`printf '${pointerTo("hidden\n")}' | sed s/7/8/g >1.bin; git add 1.bin; git commit -qm One`, "policy_violation"],
    ["head -c 2000 /dev/zero >1.bin", "published"],
  ])("after `%s`, the run ends as %s", async ([run, reason]) => {
    await using project = withLfs({ agent: { run }, budget: { diffBytes: "10kB" } });
    expect((await project.run()).reason).toBe(reason);
  });
});

describe.skipIf(!GITEA)("on Gitea", () => {
  let gitea: Gitea;
  beforeAll(async () => {
    gitea = await startGitea();
    return () => gitea[Symbol.asyncDispose]();
  });

  test.runIf(FULL)(
    "a private submodule and LFS files are read with tokens that end, and a new file is stored",
    async () => {
      await using suite = makeRepo({ "case.txt": "true\n" });
      await gitea.addRepository("suite", suite.root, "read");
      const files = {
        ...ATTRIBUTES,
        "data.bin": pointerTo("fixture\n"),
        ".lfsconfig": "[lfs]\nurl = https://elsewhere.invalid/\n",
      };
      const task = {
        agent: { run: "cat suite/case.txt data.bin >new.bin" },
        gate: "grep fixture new.bin",
        publish: { pullRequest: true },
      };
      await using project = makeProject({ files, task, config: gitea.config });
      addSubmodule(project.repo, "suite", "../suite.git", suite.git("rev-parse", "HEAD"));
      const url = await gitea.addRepository("shop", project.repo.root);
      const headers = { authorization: gitea.basic("acme") };
      await fetch(`${gitea.direct}/acme/shop.git/info/lfs/objects/${oidOf("fixture\n")}/8`, {
        method: "PUT",
        headers,
        body: "fixture\n",
      });
      const contentsOn = async (branch: string) =>
        (await gitea.api("GET", `/repos/acme/shop/media/new.bin?ref=${branch}`)).body;

      expect(await contentsOn((await published(project, "--repo", url)).branch)).toBe("true\nfixture\n");
      const reading = gitea.minted.filter(({ name }) => name.endsWith("-fetch"));
      expect(reading.map(({ scopes }) => scopes)).toEqual(Array(3).fill(["read:repository"]));
      for (const { token } of gitea.minted) expect(await gitea.accepts(token)).toBe(false);

      project.repo.git("remote", "add", "origin", url);
      const fromCheckout = await published(project, "--agent", "cat data.bin suite/case.txt >new.bin");
      expect(await contentsOn(fromCheckout.branch)).toBe("fixture\ntrue\n");
    },
  );
});
