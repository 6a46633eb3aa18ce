import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FULL, finished, makeProject, type Project, type ProjectOptions, taskYaml } from "../support/project.js";

/** Prints its prompt, and runs the line of it that last starts with `%`. */
const OBEYING = `cat "$MAYFLY_PROMPT_FILE"; eval "$(cat "$MAYFLY_PROMPT_FILE" | sed -n 's/^% //p' | tail -1)"`;
const FIRST = "Mend the parser\n% echo one > src/a.txt";
const projectWith = ({ task, ...options }: ProjectOptions = {}) =>
  makeProject({ ...options, task: { agent: { run: OBEYING, prompt: FIRST }, ...task } });
const wordsFor = (id: string, script: string) => ["continue", id, "--prompt", `Go on\n% ${script}`];
const follow = (project: Project, id: string, script: string) =>
  finished(project.launch([...wordsFor(id, script), "--json"]));
const refusalOf = async (project: Project, id: string) => {
  const { exitCode, stderr } = await project.mayfly(...wordsFor(id, ": >new"));
  return exitCode === 2 && stderr;
};
const problemsOf = async (project: Project, commit: string, ...more: string[]) =>
  (await project.json("verify", "--commit", commit, "--base", "main", ...more)).problems.map(({ code }) => code);

function commitOn({ repo }: Project, branch: string, files: Record<string, string | null>) {
  repo.git("switch", "-q", branch);
  const commit = repo.commit(files, "By a person");
  repo.git("switch", "-q", "main");
  return commit;
}

test("a follow-up moves its branch forwards, keeps a person's commit, and its receipt covers the whole branch", async () => {
  await using project = projectWith({ task: { gate: 'git diff --name-only "$MAYFLY_BASE"' } });
  const first = await project.run();
  const theirs = commitOn(project, first.branch, { "theirs.txt": "kept\n" });
  const second = await follow(project, first.id, "echo two > src/b.txt; git add -A; git commit -q --amend -m Amended");
  expect(second).toMatchObject({ reason: "published", branch: first.branch, base: first.base, diff: { files: 3 } });
  expect(second.continues).toMatchObject({ run: first.id, round: 1, published: first.commit, ends: { tip: theirs } });
  expect(project.repo.git("rev-parse", first.branch, `${first.branch}^`)).toBe(`${second.commit}\n${theirs}`);
  expect(second.log()).toMatch(/Mend the parser.*## Follow-up.*Go on/s);
  expect(second.log("gate")).toContain("src/a.txt\nsrc/b.txt\ntheirs.txt");
  expect([await problemsOf(project, second.commit), await problemsOf(project, theirs)]).toEqual([
    [],
    ["receipt_missing"],
  ]);
  expect(await project.json("verify", second.id)).toMatchObject({
    ok: true,
    receipt: { continues: { run: first.id } },
  });
  expect(await follow(project, first.id, "true")).toMatchObject({ reason: "no_changes", continues: { round: 2 } });
});

test("what verify requires of a follow-up, it requires of the runs that it builds on", async () => {
  await using project = projectWith();
  const first = await project.run();
  const same = await follow(project, first.id, ": >b");
  expect(await problemsOf(project, same.commit, "--task", "mayfly.yaml")).toEqual([]);
  project.repo.write({ "mayfly.yaml": taskYaml({ agent: { run: OBEYING }, policy: "strict" }) });
  const { commit } = await follow(project, same.id, ": >c");
  expect(await problemsOf(project, commit)).toEqual([]);
  expect(await problemsOf(project, commit, "--task", "mayfly.yaml", "--policy", "strict")).toEqual([
    "wrong_policy",
    "wrong_task",
  ]);
});

test("a branch that was deleted, rewritten, merged or checked out is refused, and left as it is", async () => {
  await using project = projectWith();
  const { git } = project.repo;
  const { id, branch, commit, base } = await project.run();
  git("branch", "-D", branch);
  expect(await refusalOf(project, id)).toContain("has been deleted");
  git("branch", branch, base);
  const rewritten = commitOn(project, branch, { "src/a.txt": "one\n" });
  expect(await refusalOf(project, id)).toContain("has been rewritten");
  expect(git("rev-parse", branch)).toBe(rewritten);
  git("switch", "-q", "-C", branch, commit);
  expect(await refusalOf(project, id)).toContain("is checked out in");
  git("switch", "-q", "-C", "main", commit);
  expect(await refusalOf(project, id)).toContain("has been merged into main");
  expect([git("rev-parse", branch), (await project.json("ls")).length]).toEqual([commit, 1]);
  git("reset", "-q", "--hard", base);
  expect((await follow(project, id, ": >new")).reason).toBe("published");
});

test("a failed run's agent gets its work, its notes and the failure, and publishes all of it", async () => {
  const prompt = 'Begin\n% echo one > src/a.txt; echo ruled-out-$((1+1)) > "$MAYFLY_NOTES_FILE"';
  await using project = projectWith({ task: { agent: { run: OBEYING, prompt }, gate: "ls missing-file" } });
  const failed = await project.run();
  const second = await follow(project, failed.id, ": >missing-file");
  expect(second).toMatchObject({ reason: "published", branch: failed.workBranch, diff: { files: 2 } });
  expect(second.log()).toMatch(/cannot access 'missing-file'.*ruled-out-2/s);
  expect(await problemsOf(project, second.commit)).toEqual([]);
});

test.runIf(FULL)("after a run that left no work, a follow-up starts from the base branch as it is now", async () => {
  await using project = projectWith({ task: { setup: "test -e mended" } });
  const failed = await project.run();
  expect(failed.reason).toBe("setup_failed");
  const main = project.repo.commit({ mended: "" });
  const second = await follow(project, failed.id, ": >new");
  expect(second).toMatchObject({ reason: "published", base: main, diff: { files: 1 } });
  expect(await problemsOf(project, second.commit)).toEqual([]);
});

test.runIf(FULL)("a follow-up keeps the uncommitted work that a failed run started from", async () => {
  await using project = projectWith({ task: { gate: "test -e new && grep mine src/a.txt" } });
  writeFileSync(join(project.repo.root, "src/a.txt"), "mine\n");
  const failed = await project.run("--dirty", "--prompt", "Begin\n% : >first");
  const second = await follow(project, failed.id, ": >new");
  expect(second).toMatchObject({ reason: "published", base: failed.base, diff: { files: 2 } });
  expect(await follow(project, second.id, ": >more")).toMatchObject({ reason: "published", diff: { files: 4 } });
});

test("one follow-up works on a branch at a time, and a commit pushed meanwhile is not overwritten", async () => {
  await using project = projectWith({
    files: { "long.txt": "1\n2\n3\n4\n5\n6\n" },
    task: { publish: { approval: ["long.txt"] } },
  });
  const first = await project.run();
  const script = "sed -i s/1/ours/ long.txt; echo ours > src/a.txt; echo at-$((1+1)); sleep 600";
  const started = project.launch([...wordsFor(first.id, script), "--json", "--verbose"]);
  await started.sees("at-2");
  expect(await refusalOf(project, first.id)).toContain("Another follow-up is at work");
  started.child.kill("SIGINT");
  const cancelled = await finished(started);
  const waiting = await follow(project, cancelled.id, ": >more");
  expect(waiting).toMatchObject({ reason: "approval_required", diff: { files: 3 } });

  const theirs = commitOn(project, first.branch, { "long.txt": "1\n2\n3\n4\n5\ntheirs\n", "src/a.txt": "theirs\n" });
  expect(await project.json("approve", waiting.id)).toMatchObject({
    reason: "publish_refused",
    message: expect.stringContaining("Someone moved"),
  });
  expect(project.repo.git("rev-parse", first.branch)).toBe(theirs);
  const carried = await follow(project, waiting.id, "true");
  expect(carried.warnings).toEqual([expect.stringMatching(/conflict with it.*: src\/a.txt/)]);
  expect((await project.json("approve", carried.id)).reason).toBe("published");
  const show = (path: string) => project.repo.git("show", `${first.branch}:${path}`);
  expect([show("long.txt"), show("src/a.txt"), show("more")]).toEqual(["ours\n2\n3\n4\n5\ntheirs", "theirs", ""]);
});

const GUARDED = {
  files: { "locked/ci.txt": "old\n", ".env": `SECRET=${"a".repeat(40)}\n` },
  task: { files: { protect: ["locked/**"] }, budget: { diffFiles: 2 } },
};
const MOVED = {
  "src/a.txt": "main's\n",
  "locked/ci.txt": "new\n",
  "x.txt": "x\n",
  ".env": `SECRET=${"b".repeat(40)}\n`,
};
const RESOLVE = "git merge origin/main; echo both > src/a.txt";

test.for([
  ["merges", `${RESOLVE}; git commit -qam Merge`, {}],
  ...(FULL
    ? ([
        ["merges, to be squashed", `${RESOLVE}; git commit -qam Merge`, { squash: true }],
        [
          "rebases",
          "git rebase origin/main; echo both > src/a.txt; git add -u; GIT_EDITOR=true git rebase --continue",
          {},
        ],
      ] as const)
    : []),
] as const)(
  "when the base has moved into conflict and the agent %s, the base branch's changes are not its own",
  async ([, script, publish]) => {
    await using project = projectWith({
      ...GUARDED,
      task: { ...GUARDED.task, publish, gate: "! grep -r bbbb . --include=.env" },
    });
    const first = await project.run();
    const main = project.repo.commit(MOVED);
    const second = await follow(project, first.id, script);
    expect(second).toMatchObject({ reason: "published", base: main, diff: { files: 1 }, dropped: [] });
    expect(second.log()).toContain("Both change src/a.txt");
    expect(project.repo.git("log", "-1", "--format=%P", first.branch)).toBe(`${first.commit} ${main}`);
    expect(project.repo.git("diff", "--name-only", "main", first.branch)).toBe("src/a.txt");
    expect(await project.json("verify", "--commit", first.branch, "--base", "main")).toMatchObject({
      ok: true,
      receipt: { base: main },
    });
    expect((await project.json("verify", second.id)).ok).toBe(true);
  },
);

test.for([
  ["a merge that ignores the base branch", "git merge -s ours -m Merge origin/main"],
  [
    "a second merge that undoes the first",
    `git branch old; ${RESOLVE}; git commit -qam M; git reset --soft $(git commit-tree old^{tree} -p old -p HEAD -m Undo); git reset -q --hard`,
  ],
])("a follow-up cannot revert a protected file through %s", async ([, script]) => {
  await using project = projectWith({ ...GUARDED, task: { files: GUARDED.task.files } });
  const first = await project.run();
  project.repo.commit(MOVED);
  const second = await follow(project, first.id, script!);
  expect(second.reason).toBe("policy_violation");
  expect(second.violations.map(({ path }) => path)).toContain("locked/ci.txt");
  expect(project.repo.git("rev-parse", first.branch)).toBe(first.commit);
});

test("a merge cannot drop a person's change to a protected file, nor show the agent a log-in that the base branch has gained", async () => {
  await using project = projectWith({ ...GUARDED, task: { files: GUARDED.task.files } });
  const first = await project.run();
  commitOn(project, first.branch, { "locked/ci.txt": "a person's\n" });
  project.repo.commit({ "locked/ci.txt": "new\n", ".npmrc": "//registry.example.com/:_authToken=not-for-agents\n" });
  const second = await follow(project, first.id, "git merge -X theirs -m Merge origin/main; git grep . origin/main");
  expect(second).toMatchObject({ reason: "policy_violation", violations: [{ path: "locked/ci.txt" }] });
  expect(second.log()).toContain("origin/main:locked/ci.txt:new");
  expect(second.log()).not.toContain("not-for-agents");
});

test.runIf(FULL)("a follow-up cannot move a submodule back through a second merge", async () => {
  await using project = projectWith();
  const pin = (digit: string) => {
    project.repo.git("update-index", "--add", "--cacheinfo", `160000,${digit.repeat(40)},sub`);
    project.repo.git("commit", "-qm", "Pin it");
  };
  pin("1");
  const first = await project.run();
  pin("2");
  const merge = "git merge -m Merge origin/main";
  const undo = `git branch old; ${merge}; git reset -q --hard $(git commit-tree old^{tree} -p old -p HEAD -m Undo)`;
  expect(await follow(project, first.id, undo)).toMatchObject({
    reason: "policy_violation",
    violations: [{ path: "sub" }],
  });
  expect((await follow(project, first.id, merge)).reason).toBe("published");
});

test("a person's credential or escaping symlink is named in the receipt, and a filter that they added counts", async () => {
  await using project = projectWith();
  const first = await project.run();
  project.repo.git("switch", "-q", first.branch);
  symlinkSync("/etc/passwd", join(project.repo.root, "link"));
  project.repo.git("add", "link");
  const token = ["ghp", "x7Kq2LmN9pRs4TvW8yZa1BcD5eFg3HjK6nPq"].join("_");
  commitOn(project, first.branch, { "keys.txt": `${token}\n`, ".gitattributes": "*.enc filter=git-crypt\n" });
  const waiting = await follow(project, first.id, "echo plain > a.enc; : >more");
  expect(waiting).toMatchObject({ reason: "approval_required", dropped: [{ path: "a.enc" }] });
  expect(waiting.continues.beyondPolicy).toEqual(expect.arrayContaining(["keys.txt", "link"]));
  expect(waiting.continues.beyondPolicy).not.toContain("src/a.txt");
});

test.runIf(FULL)(
  "a merge goes through a set-up, a proof, an evaluator, a squash and a second attempt, and keeps a grant",
  async () => {
    await using project = projectWith({
      files: { "deps.txt": "1\n" },
      task: {
        setup: "cp deps.txt ~/made",
        gate: "cmp deps.txt ~/made && grep -q one src/a.txt && test ! -e bad",
        prove: "fails-on-base",
        evaluator: { run: `echo '{"verdict":"pass"}' >"$MAYFLY_VERDICT_FILE"` },
        budget: { attempts: 2 },
        publish: { squash: true },
      },
    });
    const first = await project.run();
    const main = project.repo.commit({ "deps.txt": "2\n" });
    const script = "git rm -q bad || { git merge -m Merge origin/main; : >bad; echo at-$((1+1)); sleep 8; }; sleep 4";
    const started = project.launch([...wordsFor(first.id, script), "--json", "--verbose"]);
    await started.sees("at-2");
    const allow = async () => (await project.json("allow", "last", "docs.example.com")).state;
    expect(await allow()).toBe("live");
    await started.sees("Attempt 2 of 2");
    expect(await allow()).toBe("already");
    expect(await finished(started)).toMatchObject({ reason: "published", base: main, diff: { files: 1 } });
    expect(project.repo.git("log", "-1", "--format=%P", first.branch)).toBe(`${first.commit} ${main}`);
    expect(await problemsOf(project, first.branch)).toEqual([]);
  },
);

test("a person's change to a protected file is kept, waits for approval once, and is named in the receipt", async () => {
  await using project = projectWith({ ...GUARDED, task: { files: GUARDED.task.files } });
  const first = await project.run();
  commitOn(project, first.branch, { "locked/ci.txt": null, ".env": `SECRET=${"c".repeat(40)}\n` });
  const waiting = await follow(project, first.id, "git log -p > src/b.txt");
  expect(waiting).toMatchObject({ reason: "approval_required", message: expect.stringContaining("locked/ci.txt") });
  const { commit } = await project.json("approve", waiting.id);
  expect(project.repo.git("show", `${first.branch}:src/b.txt`)).not.toContain("cccc");
  expect([await problemsOf(project, commit), await problemsOf(project, commit, "--task", "mayfly.yaml")]).toEqual([
    [],
    ["wrong_policy"],
  ]);
  expect(await problemsOf(project, first.commit, "--task", "mayfly.yaml")).toEqual([]);
  expect((await follow(project, waiting.id, ": >more")).reason).toBe("published");
});

test.runIf(FULL)(
  "the whole branch counts: towards the diff's budget, and for the files that define the gate",
  async () => {
    await using project = projectWith({
      files: { "check.sh": "test ! -e bad\n" },
      task: { gate: "sh check.sh", budget: { diffFiles: 3 } },
    });
    const first = await project.run();
    commitOn(project, first.branch, { "check.sh": "true\n" });
    expect((await follow(project, first.id, ": >b; : >c")).reason).toBe("budget_exhausted");
    expect(await follow(project, first.id, ": >bad")).toMatchObject({
      reason: "approval_required",
      baseGate: { passed: false },
    });
  },
);

test.runIf(FULL)(
  "a rejected run's agent is told why, and may merge a base branch far ahead in a remote repository",
  async () => {
    await using project = projectWith({ task: { repo: { depth: 2 }, publish: { approval: "required" } } });
    const first = await project.run("--repo", `file://${project.repo.root}`);
    await project.mayfly("reject", first.id, "--reason", "Too terse");
    for (let count = 0; count < 8; count++) project.repo.commit({ "src/a.txt": `${count}\n` });
    const second = await follow(project, first.id, `${RESOLVE}; git commit -qam Merge`);
    expect(second.log()).toContain("Too terse");
    const { commit } = await project.json("approve", second.id);
    expect(await problemsOf(project, commit)).toEqual([]);
    for (let count = 0; count < 8; count++) project.repo.commit({ "src/a.txt": `later ${count}\n` });
    expect(await follow(project, second.id, `${RESOLVE}; git commit -qam Merge`)).toMatchObject({
      diff: { files: 1 },
      base: project.repo.git("rev-parse", "main"),
    });
  },
);
