import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { parse } from "yaml";
import { explainTarget } from "../../src/ops/why.js";
import { coversRule, formatRule } from "../../src/policy/network.js";
import { decideMeaning } from "../../src/policy/network-decisions.js";
import { NetworkLearner } from "../../src/reports/learn/network.js";
import { loadConfig } from "../../src/spec/config/index.js";
import { grantTask } from "../../src/spec/grant/index.js";
import { networkEntry } from "../../src/spec/network-entry.js";
import { loadTask } from "../../src/spec/task/file.js";
import { rulesOf } from "../access/rules.js";
import { runs } from "../fuzz/fuzzing.js";

const HOST = "a.example.com";
const k8s = (limits = {}) => ({ host: HOST, protocol: "kubernetes", ...limits });
const mcp = (limits = {}) => ({ host: HOST, protocol: "mcp", ...limits });
const folder = mkdtempSync(join(tmpdir(), "mayfly-meanings-"));
afterAll(() => rmSync(folder, { recursive: true }));

async function grant(allow: unknown[], ceiling?: unknown[]) {
  const save = (name: string, value: object) => {
    writeFileSync(join(folder, name), JSON.stringify({ version: 1, ...value }));
    return join(folder, name);
  };
  const task = await loadTask(save("task.yaml", { agent: { run: "x" }, gate: "x", network: { allow } }));
  const config = save("config.yaml", ceiling ? { ceiling: { network: { allow: ceiling } } } : {});
  return grantTask(task, await loadConfig(config, true, save("system.yaml", {})), {
    addresses: [],
    taskPath: undefined,
  });
}

test.for([
  [{ host: HOST, tools: ["a"] }, "needs protocol: mcp"],
  [{ host: HOST, access: "write" }, "needs protocol: postgres"],
  [mcp(), "needs tools, resources or prompts"],
  [k8s({ methods: ["GET"] }), "is limited by verbs"],
  [k8s({ verbs: ["read"] }), "must be one of get"],
  [k8s({ resources: ["Pod"] }), "a plural name in lower case"],
  [k8s({ verbs: ["delete"] }), "must name each of its resources"],
  [k8s({ resources: ["pods/exec"] }), "needs verbs: [create]"],
] as const)("%j is refused: it %s", ([entry, advice]) => {
  expect(networkEntry.safeParse(entry).error?.issues[0]?.message).toContain(advice);
});

test.for([
  [[k8s({ namespaces: ["shop-*"] })], k8s({ namespaces: ["shop-eu"] }), k8s()],
  [[k8s()], k8s({ resources: ["pods/log"] }), k8s({ resources: ["secrets"] })],
  [[k8s()], k8s({ verbs: ["get"] }), k8s({ verbs: ["patch"], resources: ["pods"] })],
  [[k8s(), "*.example.com"], "b.example.com", HOST],
  [[k8s(), "*.example.com"], k8s(), { ...k8s({ resources: ["secrets"] }), host: "*.example.com" }],
  [[k8s(), "*.example.com"], k8s(), mcp({ tools: ["*"] })],
  [[{ host: HOST, methods: ["GET"] }, "b.example.com"], { ...k8s(), host: "b.example.com" }, k8s()],
  [[mcp({ tools: ["read_*"] })], mcp({ tools: ["read_issue*"] }), mcp({ tools: ["*"] })],
  [[mcp({ tools: ["*"] })], mcp({ tools: ["a"], paths: ["/mcp"] }), mcp({ tools: ["a"], paths: ["/**"] })],
  [[mcp({ tools: ["*"], ask: true })], mcp({ tools: ["a"], ask: true }), mcp({ tools: ["a"] })],
] as const)("the ceiling %j admits %j, but not %j", async ([ceiling, within, above]) => {
  await grant([within], [...ceiling]);
  await expect(grant([above], [...ceiling])).rejects.toMatchObject({ code: "above_ceiling" });
});

const verdictOf = (granted: any, target: string, more = {}) => {
  const [{ verdict, reason }] = explainTarget(granted, { target, ...more }) as any;
  return reason.includes("a person is asked") ? "ask" : verdict;
};

test("a plain rule is no way round a protocol's, whether the task or the ceiling has that", async () => {
  for (const plain of [
    HOST,
    { host: HOST, protocol: "http" },
    { host: HOST, protocol: "tcp", port: 6443 },
    mcp({ tools: ["a"] }),
  ]) {
    await expect(grant([plain, k8s()])).rejects.toThrow("would be a way round");
  }
  const secrets = `https://${HOST}/api/v1/secrets`;
  expect(verdictOf(await grant(["*.example.com"]), secrets)).toBe("allow");
  expect(verdictOf(await grant(["*.example.com", k8s()]), secrets)).toBe("deny");
  expect(verdictOf(await grant(["*.example.com"], ["*.example.com", k8s()]), secrets)).toBe("deny");
});

test("a rule with ask holds what a wider rule allows, however the path is spelled, and so does a ceiling's", async () => {
  const asking = { host: HOST, methods: ["POST"], paths: ["/deploy"], ask: true };
  for (const granted of [await grant([HOST, asking]), await grant([HOST], [HOST, asking])]) {
    const post = (path: string) => verdictOf(granted, `https://${HOST}${path}`, { method: "POST" });
    for (const path of [
      "/deploy",
      "/deploy/",
      "//deploy",
      "/DEPLOY",
      "/a/../deploy",
      "/%64eploy",
      "/deploy;a",
      "/deploy.json",
    ]) {
      expect(post(path), path).toBe("ask");
    }
    expect([post("/deployments"), verdictOf(granted, `https://${HOST}/deploy`)]).toEqual(["allow", "allow"]);
  }
  const tools = await grant([mcp({ tools: ["*"] }), mcp({ tools: ["close"], ask: true })]);
  const requests = ["tools/call close", "tools/call read", "tools/list", "prompts/get review"];
  expect(requests.map((request) => verdictOf(tools, HOST, { request }))).toEqual(["ask", "allow", "allow", "deny"]);
  expect(() => verdictOf(tools, `https://${HOST}/mcp`, { method: "POST" })).toThrow("do not say what a request means");
});

const some = (...items: string[]) => fc.option(fc.subarray(items, { minLength: 1 }), { nil: undefined });
const RESOURCES = ["pods", "pods/log", "pods/exec", "secrets", "jobs", "jobs.batch", "jobs.other"];
const rule = fc
  .record({
    verbs: some("get", "list", "create"),
    resources: some("*", ...RESOURCES),
    namespaces: some("*", "a*", "a", "ab", "b"),
  })
  .map((limits) => JSON.parse(JSON.stringify(k8s(limits))))
  .filter((entry) => networkEntry.safeParse(entry).success)
  .map((entry) => rulesOf(entry)[0]);
const MEANINGS = ["get", "list", "create"].flatMap((action) =>
  RESOURCES.flatMap((resource) =>
    [undefined, "a", "ab", "b"].map((scope) => ({ protocol: "kubernetes", action, resource, scope })),
  ),
);
const endpoint: any = { host: HOST, protocol: "https", port: 443, path: "/" };
const allowedBy = (...allow: any[]) =>
  MEANINGS.filter((each) => decideMeaning({ allow, deny: [], key: "" }, endpoint, each).verdict === "allow");

test("a rule that a ceiling covers allows nothing that the ceiling does not, and reads back as it is shown", () => {
  let covered = 0;
  const property = fc.property(rule, rule, (outer, inner) => {
    expect(rulesOf(parse(formatRule(inner)))[0]).toEqual(inner);
    if (!coversRule(outer, inner)) return;
    covered++;
    expect(allowedBy(outer, inner)).toEqual(allowedBy(outer));
  });
  fc.assert(property, runs(500));
  expect(covered).toBeGreaterThan(10);
});

test("learnt rules allow all that the run did, and nothing that its own rules did not", () => {
  const property = fc.property(rule, rule, fc.subarray(MEANINGS), (one, other, tried) => {
    const granted = allowedBy(one, other);
    const done = tried.filter((each) => granted.includes(each));
    const learner = new NetworkLearner([one, other]);
    for (const meaning of done)
      learner.add({ type: "net.http", verdict: "allow", host: HOST, port: 443, urlPath: "/", meaning } as any);
    const learnt = allowedBy(...rulesOf(...parse(learner.lines("allow").join("\n")).allow));
    expect([done.filter((each) => !learnt.includes(each)), learnt.filter((each) => !granted.includes(each))]).toEqual([
      [],
      [],
    ]);
  });
  fc.assert(property, runs(100));
});
