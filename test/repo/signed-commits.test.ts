import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readSshSigner } from "../../src/attest/ssh-signature.js";
import { reissueCommits } from "../../src/repo/reissue.js";
import { GITEA, startGitea } from "../support/gitea.js";
import { filesHolding, makeProject, type Project } from "../support/project.js";
import { makeTempFolder } from "../support/repos.js";

const BOT = { name: "Shop Bøt", email: "bot@example.com" };

function makeKey(folder: string, ...options: string[]) {
  const file = join(folder, "sign");
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file, ...options]);
  const publicKey = readFileSync(`${file}.pub`, "utf8");
  writeFileSync(`${file}.allowed`, `${BOT.email} ${publicKey}`);
  return { file, publicKey, allowed: `${file}.allowed`, text: readFileSync(file, "utf8") };
}

const describeCommits = (project: Project, allowed: string, branch: string) =>
  project.repo
    .git("-c", `gpg.ssh.allowedSignersFile=${allowed}`, "log", "--format=%G? %an %ce %s", `main..${branch}`)
    .split("\n")
    .sort();

test.for(["ed25519", "rsa -b 2048", "ecdsa -b 256", "ecdsa -b 384", "ecdsa -b 521"])(
  "OpenSSH accepts the signatures of a key of the type %s, also one saved on Windows",
  async (type) => {
    await using temp = makeTempFolder();
    const { text, allowed } = makeKey(temp.path, "-t", ...type.split(" "));
    const sign = readSshSigner(`\ufeff${text.replaceAll("\n", "\r\n")}`) as (content: Buffer) => string;
    const signature = join(temp.path, "signature");
    const verify = (input: string) =>
      execFileSync("ssh-keygen", ["-Y", "verify", "-n", "git", "-I", BOT.email, "-f", allowed, "-s", signature], {
        input,
        stdio: "pipe",
      });
    for (let turn = 0; turn < 8; turn++) {
      writeFileSync(signature, sign(Buffer.from(`text ${turn}`)));
      expect(`${verify(`text ${turn}`)}`).toMatch(/^Good/);
    }
    expect(() => verify("other")).toThrow();
  },
);

test("each commit is signed, over a merge and two attempts, and the receipt is for the signed tip", async () => {
  await using temp = makeTempFolder();
  const key = makeKey(temp.path);
  const run = `if [ $MAYFLY_ATTEMPT = 2 ]; then : >done; exit; fi
    git checkout -qb side; : >side; git add -A; git commit -qm Side; git checkout -q -; : >top; git add -A; git commit -qm Top
    git merge -qm Merge side; git branch -D side`;
  await using project = makeProject({
    config: { commits: { ...BOT, signingKey: { file: key.file } } },
    task: { agent: { run, prompt: "Finish" }, gate: "test -e done", budget: { attempts: 2 } },
  });
  const result = await project.run();
  expect(result).toMatchObject({ reason: "published", attempt: 2 });
  expect(describeCommits(project, key.allowed, result.branch)).toEqual(
    ["Finish", "Merge", "Side", "Top"].map((subject) => `G ${BOT.name} ${BOT.email} ${subject}`),
  );
  expect(result.events("gate.result").at(-1).commit).toBe(project.repo.git("rev-parse", result.branch));
  expect((await project.mayfly("verify", "--commit", result.branch, "--base", "main")).exitCode).toBe(0);
  expect(await filesHolding(project.home, key.text.split("\n")[3]!)).toEqual([]);
});

test("with a name and no key, a squashed commit has that name", async () => {
  await using project = makeProject({ config: { commits: BOT }, task: { publish: { squash: true } } });
  const { branch } = await project.run();
  expect(describeCommits(project, "/dev/null", branch)).toEqual([
    expect.stringMatching(`^N ${BOT.name} ${BOT.email} `),
  ]);
});

test.for([
  ["it has a passphrase", "", ["-N", "secret words"]],
  ["it is a public key", ".pub", []],
  ["cannot be read", ".missing", []],
] as const)("a key stops a run before any sandbox when %s", async ([problem, ending, options]) => {
  await using temp = makeTempFolder();
  const file = makeKey(temp.path, ...options).file + ending;
  await using project = makeProject({ config: { commits: { ...BOT, signingKey: { file } } } });
  expect((await project.json("check")).warnings).toEqual([expect.stringContaining(problem)]);
  expect(await project.mayfly("run")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(problem) });
});

const [BASE, OTHER] = ["1".repeat(40), "2".repeat(40)];
const draft = {
  tree: OTHER,
  parents: [BASE],
  authoredAt: "1 +0000",
  committedAt: "1 +0000",
  message: Buffer.from("A"),
};

test.for([
  ["a commit on another parent", { parents: [OTHER] }, "not the run's"],
  ["a commit with no parent", { parents: [] }, "not the run's"],
  ["one commit, and name another as", {}, "not issued"],
] as const)("an inspector cannot have %s signed", async ([, change, complaint]) => {
  const signed: string[] = [];
  const committer = { identity: "Bot <bot@example.com>", sign: (content: Buffer) => String(signed.push(`${content}`)) };
  const ask = async (_name: string, _schema: unknown, _tip: string, issue: any) => {
    await issue({ ...draft, ...change });
    return OTHER;
  };
  const quarantine: any = { start: BASE, inspector: { ask, reject: (what: string) => new Error(what) } };
  await expect(reissueCommits(quarantine, OTHER, committer, AbortSignal.any([]))).rejects.toThrow(complaint);
  expect(signed).toEqual(
    complaint === "not issued" ? [expect.stringContaining("committer Bot <bot@example.com> 1")] : [],
  );
});

test.skipIf(!GITEA)("real Gitea, which requires signed commits, takes them and refuses others", async () => {
  await using gitea = await startGitea();
  await using temp = makeTempFolder();
  const key = makeKey(temp.path);
  const asBot = gitea.basic("bot");
  expect((await gitea.api("POST", "/user/keys", { title: "sign", key: key.publicKey }, asBot)).status).toBe(201);
  await using project = makeProject({ config: gitea.config, task: { publish: { pullRequest: true } } });
  const url = await gitea.addRepository("app", project.repo.root, "admin");
  const rule = { rule_name: "**", enable_push: true, require_signed_commits: true };
  await gitea.api("POST", "/repos/acme/app/branch_protections", rule);
  expect(await project.mayfly("run", "--repo", url)).toMatchObject({
    exitCode: 2,
    stderr: expect.stringContaining("commits.signingKey"),
  });
  await gitea.verifyKey("bot", key.file);
  project.configure({ ...gitea.config, commits: { ...BOT, signingKey: { file: key.file } } });
  const { reason, commit } = await project.run("--repo", url);
  expect(reason).toBe("published");
  expect((await gitea.api("GET", `/repos/acme/app/git/commits/${commit}`)).body.commit.verification.verified).toBe(
    true,
  );
});
