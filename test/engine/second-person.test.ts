import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { localRunner } from "../../src/engine/local-runner.js";
import { whyCannotApprove } from "../../src/engine/second-person.js";
import { ALICE, BOB, CAROL } from "../support/identities.js";
import { makeProject } from "../support/project.js";
import { testCache } from "../support/sandboxes.js";

const tokenOf = (owner: typeof ALICE, subject = "t1") => ({
  issuer: "mayfly:token",
  subject,
  name: "service:ci",
  owner,
});

test.for([
  ["the starter", { startedBy: ALICE }, ALICE, false],
  ["the starter under a new name", { startedBy: ALICE }, { ...ALICE, name: "new@example.com" }, false],
  [
    "the starter's name at another issuer",
    { startedBy: ALICE },
    { issuer: "x", subject: "y", name: "Alice@example.com" },
    false,
  ],
  ["the starter's service", { startedBy: ALICE }, tokenOf(ALICE), false],
  ["the owner of the service that started it", { startedBy: tokenOf(ALICE) }, ALICE, false],
  ["another service of that owner", { startedBy: tokenOf(ALICE) }, tokenOf(ALICE, "t2"), false],
  ["who resumed a webhook's run", { alsoAskedBy: [BOB] }, BOB, false],
  ["whose comment woke it", { trigger: { kind: "comment", actor: "Alice" } }, ALICE, false],
  ["the same, by their user name", { trigger: { kind: "label", actor: "al" } }, { ...ALICE, username: "al" }, false],
  ["another than who woke it", { trigger: { kind: "comment", actor: "alice" } }, BOB, true],
  ["whose push failed in CI", { trigger: { kind: "ci_failed", actor: "alice" } }, ALICE, true],
  ["someone unknown", { startedBy: ALICE }, undefined, false],
  ["a second person", { startedBy: ALICE, alsoAskedBy: [CAROL] }, BOB, true],
  ["the same subject at another issuer", { startedBy: ALICE }, { ...BOB, issuer: "x", subject: ALICE.subject }, true],
  ["anyone, where nobody is known", {}, undefined, true],
] as const)("may %s approve", ([, facts, approver, may]) => {
  expect(whyCannotApprove(facts, approver) === undefined).toBe(may);
});

test("whoever started or resumed a run cannot approve it, and the branch's receipt proves both people offline", async () => {
  await using project = makeProject({ task: { publish: { approval: "required" } } });
  const places = { home: project.home, cache: testCache, config: project.config };
  const stopper = new AbortController();
  const onStage = ({ name }: { name: string }) => name === "gate" && stopper.abort();
  const { id, reason } = await localRunner.run({
    ...places,
    task: project.repo.root,
    identity: ALICE,
    signal: stopper.signal,
    onStage,
  });
  expect(reason).toBe("cancelled");
  const waiting = await localRunner.resume(id, { ...places, identity: CAROL });
  expect(waiting).toMatchObject({ state: "awaiting_approval", startedBy: ALICE, alsoAskedBy: [CAROL] });

  const journal = () => readFileSync(join(waiting.dir, "journal.jsonl"));
  const before = journal();
  for (const identity of [ALICE, CAROL])
    await expect(localRunner.approve(id, { ...places, identity, by: BOB.name })).rejects.toMatchObject({
      code: "second_person_required",
    });
  expect(await project.json("approve", id)).toMatchObject({ error: { code: "second_person_required" } });
  expect(journal().equals(before)).toBe(true);
  const codesOf = async (...words: string[]) =>
    (await project.json("verify", ...words)).problems.map(({ code }: any) => code);
  expect(await codesOf(id, "--approved")).toContain("not_approved");

  const done = await localRunner.approve(id, { ...places, identity: BOB });
  expect(done).toMatchObject({ reason: "published", approval: { decision: { by: BOB.name, identity: BOB } } });
  const key = join(project.folder, "key.pub");
  writeFileSync(key, (await project.mayfly("key", "show")).stdout);
  const ofCommit = ["--commit", done.commit!, "--key", key];
  expect(await project.json("verify", ...ofCommit, "--approver", "https://id.test#bob")).toMatchObject({
    ok: true,
    receipt: { stage: "publishing", startedBy: ALICE, alsoAskedBy: [CAROL], approvedBy: BOB },
  });
  expect(await codesOf(...ofCommit, "--approver", ALICE.name)).toEqual(["not_approved"]);
  const { stdout } = await project.mayfly("verify", id, "--approver", BOB.name);
  expect(stdout).toMatch(/^verified.*asked by +alice@.*carol@.*approver +bob@/s);

  const audited = await project.mayfly("audit", id, "--ocsf", "--type", "approval");
  const actors = audited.stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line).actor.user.name);
  expect(actors).toEqual([ALICE.name, BOB.name]);
});
