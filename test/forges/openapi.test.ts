import { readFileSync } from "node:fs";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { identifyMayfly, withLookups } from "../../src/engine/forge/lookups.js";
import { postOutputs } from "../../src/engine/forge/outputs.js";
import { openPullRequest } from "../../src/engine/forge/publish.js";
import { agentAccess } from "../../src/forges/agent-access.js";
import { startGitHub } from "./github-stand-in.js";
import { firstOnly, openSession, signal } from "./harness.js";
import type { Call } from "./stand-in.js";

const { paths, components } = JSON.parse(
  readFileSync(packagePath("node_modules/@octokit/openapi/generated/api.github.com.json"), "utf8"),
);
const follow = (node: any) =>
  node.$ref
    ? node.$ref
        .split("/")
        .slice(2)
        .reduce((at: any, key: string) => at[key], components)
    : node;
const ajv = new Ajv({ strict: false, validateFormats: false, coerceTypes: true });

/** GitHub ignores a key that it does not know, which for a token's limits would grant everything. So that is a fault. */
function faultsIn(schema: any, value: any, place: string): string[] {
  const { properties, ...rest } = follow(schema);
  if (!properties) return ajv.validate(rest, value) ? [] : [`${place} is invalid`];
  return [
    ...(rest.required ?? [])
      .filter((key: string) => !(key in value))
      .map((key: string) => `${place}.${key} is missing`),
    ...Object.keys(value).flatMap((key) =>
      properties[key] ? faultsIn(properties[key], value[key], `${place}.${key}`) : [`${place}.${key} is unknown`],
    ),
  ];
}

function judge({ method, url, body }: Call) {
  const template = Object.keys(paths).find((each) =>
    new RegExp(`^${each.replace(/\{.*?\}/g, "[^/]+")}$`).test(url.pathname),
  );
  const operation = paths[template!][method.toLowerCase()];
  const query = (operation.parameters ?? []).map(follow).filter((each: any) => each.in === "query");
  const properties = Object.fromEntries(query.map(({ name, schema }: any) => [name, schema]));
  const bodySchema = operation.requestBody?.content["application/json"].schema ?? { properties: {} };
  const faults = [
    ...faultsIn({ properties }, Object.fromEntries(url.searchParams), "query"),
    ...faultsIn(bodySchema, body ?? {}, "body"),
  ];
  return { id: operation.operationId, faults };
}

test("every request to GitHub fits its published description", async () => {
  await using github = await startGitHub();
  github.permissions.workflows = "write";
  const forges = [{ ...github.config.forges[0], workflows: true }];
  await using opened = await openSession({ ...github.config, forges }, github.url);
  const { session } = opened;
  for (const need of ["fetch", "push"] as const) await session.withRemote(need, signal, async () => {});
  await using _lent = await session.lendToAgent({ lend: async ({ lease }) => void (await lease()) });
  github.repo.git("branch", "work");
  github.faults.loseReply = firstOnly("POST", /pulls$/);
  opened.run.seenBefore.add("forge.marking");
  await openPullRequest(
    opened,
    session,
    { branch: "work", commit: github.tipOf("work"), base: "main", title: "T", body: "B" },
    signal,
  );

  opened.run.seenBefore.add("forge.commenting");
  const subject = { type: "issue", number: 2, url: "" } as const;
  await postOutputs(opened.job, { subject, comment: "Said.", labels: ["bug"] });
  await identifyMayfly(opened.inquiry);
  await withLookups(opened.inquiry, "permission", (lookups) => lookups.mayWrite({ login: "alice" }));
  await withLookups(opened.inquiry, "lookup", (lookups) => Promise.all([lookups.pull(1), lookups.remarks(1)]));
  await withLookups(opened.inquiry, "lookup", async (lookups) => {
    await lookups.lineComments({ number: 1, id: 1, by: { login: "alice" } });
    await lookups.branchAt?.(github.tipOf("main"), "main");
    await lookups.changedPulls()[Symbol.asyncIterator]().next();
  });
  github.settings.rules.push({ type: "creation" });
  const branch = { name: "mayfly/work", emails: [], base: github.repo.git("commit-tree", "-m", "Old", "main^{tree}") };
  github.permissions.workflows = "";
  await using narrow = await openSession(github.config, github.url);
  await narrow.session.findObstacles({ branch, proposes: true, hasMinted: true }, signal);
  expect(await narrow.session.isOnBranch(branch.base, "work", signal)).toBe(false);

  const judged = github.calls.map(judge);
  expect(judged.flatMap(({ faults }) => faults)).toEqual([]);
  expect([...new Set(judged.map(({ id }) => id))].sort()).toEqual([
    "apps/create-installation-access-token",
    "apps/get-authenticated",
    "apps/get-repo-installation",
    "apps/revoke-installation-access-token",
    "git/get-ref",
    "issues/add-labels",
    "issues/create-comment",
    "issues/list-comments",
    "pulls/create",
    "pulls/get",
    "pulls/list",
    "pulls/list-review-comments",
    "pulls/list-reviews",
    "repos/compare-commits-with-basehead",
    "repos/create-commit-status",
    "repos/get",
    "repos/get-branch-rules",
    "repos/get-collaborator-permission-level",
    "repos/get-content",
    "repos/get-repo-ruleset",
    "repos/list-branches",
    "repos/list-branches-for-head-commit",
    "repos/list-commit-statuses-for-ref",
  ]);
  const minting = github.calls.find(({ body }) => body?.permissions)!;
  expect(judge({ ...minting, body: { repos: ["app"], permissions: { contents: "all" } } }).faults).toHaveLength(2);

  const known = Object.keys(paths).filter((each) => paths[each].get);
  const shapes = known.map((each) => each.replace("{owner}/{repo}", "acme/app").replace(/\{.*?\}/g, "*"));
  expect(agentAccess(session.plan).only.paths.filter((path) => !shapes.includes(path))).toEqual([]);
  const offersCode = (path: string) =>
    /\.(diff|patch)\b|vnd\.github\.object/.test(JSON.stringify(paths[known[shapes.indexOf(path)]!].get));
  expect(agentAccess(session.plan).only.paths.filter(offersCode)).toEqual([]);
  expect(offersCode("/repos/acme/app/pulls/*")).toBe(true);
}, 60_000);
