import { readdirSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { packagePath } from "../../src/base/places.js";
import { safeForEvaluator } from "../../src/recall/family.js";
import { type BesideGrant, coversReach, coversSubmodules, reachOf } from "../../src/recall/reach.js";

const web = (host: string, more = {}) => ({ host, protocol: "https", port: 443, origin: `${Math.random()}`, ...more });
const secret = (name: string, host: string) => ({ name, hosts: [host], header: "authorization" });
const allowing = (...agent: object[]) => ({ network: { agent } });
const grantWith = ({ network, files, ...rest }: Record<string, any>) => ({
  network: { setup: [], agent: [], gate: [], providerTools: [], deny: [], ...network },
  files: { read: [], hide: [], ...files },
  secrets: [],
  sandbox: { image: "base" },
  ...rest,
});
const sees = (asker: object, earlier: object, beside?: BesideGrant) =>
  coversReach(reachOf(grantWith(asker))!, reachOf(grantWith(earlier), beside)!, []);
const wiki = allowing(web("wiki.test"));

test.for<[string, object, object]>([
  ["a file that the other hides", {}, { files: { hide: ["plans/q3.md"] } }],
  [
    "a name that the other hides at any depth",
    { files: { hide: ["./plans"] } },
    { files: { hide: ["./plans", "plans"] } },
  ],
  ["the rest of a hidden folder", { files: { hide: ["a/b/c"] } }, { files: { hide: ["a/b"] } }],
  ["files outside the other's list", { files: { read: [["src/**"]] } }, { files: { read: [["src/a/**"]] } }],
  ["all files", {}, { files: { read: [["src/**"]] } }],
  ["a file that is hidden by default", { files: { unhide: [".env"] } }, {}],
  ["a host", wiki, {}],
  ["a host in its set-up", { network: { setup: [web("wiki.test")] } }, {}],
  ["a host as its planner", { planner: { network: [web("wiki.test")], secrets: [], image: "base" } }, {}],
  ["more hosts", allowing(web("*.wiki.test")), allowing(web("a.wiki.test"))],
  ["more paths", wiki, allowing(web("wiki.test", { paths: ["/open"] }))],
  ["what a key that is not known here withholds", wiki, allowing(web("wiki.test", { future: ["x"] }))],
  [
    "a host that the other denies",
    allowing(web("*.x.test")),
    { network: { agent: [web("*.x.test")], deny: ["hr.x.test"] } },
  ],
  ["a host with a secret", { ...wiki, secrets: [secret("WIKI", "wiki.test")] }, wiki],
  ["the whole of a model's host", allowing(web("api.openai.com")), {}],
  ["the files on a model's host", allowing(web("api.openai.com", { methods: ["GET"], paths: ["/v1/files/**"] })), {}],
  ["what a model's host has stored", allowing(web("api.openai.com", { paths: ["/v1/chat/completions"] })), {}],
  ["what the other must ask for", wiki, allowing(web("wiki.test", { ask: true }))],
  [
    "a path that the other must ask for",
    wiki,
    allowing(web("wiki.test"), web("wiki.test", { paths: ["/hr"], ask: true })),
  ],
  ["the provider's search", { network: { providerTools: ["web_search"] } }, {}],
  ["an image", { sandbox: { image: "with-customers" } }, {}],
])("a run that could read %s is kept from one that cannot, and not the other way round", ([, wide, narrow]) => {
  expect([sees(narrow, wide), sees(wide, narrow), sees(wide, wide), sees(narrow, narrow)]).toEqual([
    false,
    true,
    true,
    true,
  ]);
});

test("a host that was granted to a live run counts", () => {
  const live = { liveRules: [web("wiki.test")] };
  expect([sees({}, {}, live), sees(wiki, {}, live)]).toEqual([false, true]);
});

test("a request that a person approved counts, so that recall is no way round asking", () => {
  const asking = allowing(web("wiki.test", { ask: true }));
  const both = allowing(web("wiki.test"), web("wiki.test", { paths: ["/hr"], ask: true }));
  const approved = { approvedHosts: ["wiki.test"] };
  expect([asking, both].map((task) => sees(task, task, approved))).toEqual([false, false]);
  expect([asking, both].map((task) => sees(wiki, task, approved))).toEqual([true, true]);
});

test("a member of a team finds no run that could have submodules which they cannot", () => {
  const covers = (own: string[] | undefined, its: string[] | undefined) =>
    coversSubmodules(reachOf(grantWith({}), { repositories: own })!, reachOf(grantWith({}), { repositories: its })!);
  const [app, all] = [["https://git.test/acme/app"], ["https://git.test/acme/*"]];
  expect([covers(app, all), covers(all, undefined)]).toEqual([false, false]);
  expect([covers(all, app), covers(app, app), covers(undefined, all), covers(["**"], undefined)]).not.toContain(false);
});

test("the evaluator finds no run that overlapped this one, or that was on its branch", () => {
  const judged = { id: "b", startedAt: "2027-01-02", workBranch: "fix" };
  const isSafe = safeForEvaluator("/nonexistent", judged);
  const before = { endedAt: "2027-01-01", workBranch: "other" };
  const runs = [before, { ...before, endedAt: "2027-01-03" }, { ...before, workBranch: "fix" }];
  expect(runs.map(isSafe)).toEqual([true, false, false]);
  expect(safeForEvaluator("/nonexistent", { ...judged, continues: { run: "a", round: 1 } })(before)).toBe(false);
});

test("calling a model is no reading, unless its key opens another host", () => {
  const call = web("api.anthropic.com", { methods: ["POST"], paths: ["/v1/messages"] });
  expect(sees({}, { ...allowing(call), secrets: [secret("KEY", "api.anthropic.com")] })).toBe(true);
  const key = { name: "KEY", hosts: ["api.anthropic.com", "wiki.test"] };
  expect(sees(wiki, { ...allowing(call, web("wiki.test")), secrets: [key] })).toBe(false);
});

test("no shipped preset reads anything by its own rules, in a cloud either", () => {
  const ofPresets = readdirSync(packagePath("policies/agents")).flatMap((name) => {
    const { baseUrl, api } = parse(readFileSync(packagePath("policies/agents", name), "utf8"));
    return api.map((rule: object) => web(new URL(baseUrl).hostname, rule));
  });
  const vertex = web("aiplatform.googleapis.com", { methods: ["POST"], paths: ["/v1/models/*:streamRawPredict"] });
  const bedrock = (action: string) =>
    web("bedrock-runtime.us-east-1.amazonaws.com", { protocol: "aws", actions: [action] });
  expect(sees({}, allowing(...ofPresets, vertex, bedrock("bedrock:InvokeModel")))).toBe(true);
  expect(sees({}, allowing(bedrock("bedrock:*")))).toBe(false);
});

test("a grant that cannot be read has no reach", () => {
  expect([reachOf({ files: {} }), reachOf(undefined), reachOf(grantWith({}), { liveRules: [undefined] })]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
