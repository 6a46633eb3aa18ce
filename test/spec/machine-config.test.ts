import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { rootCertificates } from "node:tls";
import { afterAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { withUsualKey } from "../../src/spec/agents/usual-key.js";
import { type Config, loadConfig } from "../../src/spec/config/index.js";
import { listOrigins } from "../../src/spec/config/origins.js";
import { grantTask } from "../../src/spec/grant/index.js";
import { loadTask } from "../../src/spec/task/file.js";
import { makeTempFolder } from "../support/repos.js";

const folder = makeTempFolder();
afterAll(() => folder[Symbol.asyncDispose]());
const place = (name: string) => join(folder.path, name);
const [MACHINE, USER] = [place("etc/config.yaml"), place("user/config.yaml")];

function save(path: string, value: object): string {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, stringify({ version: 1, ...value }));
  return path;
}
const load = (machine: object, user: object) => loadConfig(save(USER, user), true, save(MACHINE, machine));

const secret = { from: { file: "key" }, hosts: ["*.a.test"], repos: ["https://git.test/acme/*"] };
const anyones = { from: secret.from, hosts: secret.hosts };
const forge = { type: "gitea", host: "git.test", user: "bot", password: { file: "bot" } };
const [one, two] = ["a", "b"].map((rule) => ({ rule, paths: ["test/**"] }));
const fleet = { temporal: { address: "temporal.test:7233" } };

test("the machine's config sets any key, from its own folder, for a user who has no config", async () => {
  const machine = {
    ...{ repos: ["./app"], secrets: { KEY: secret }, evidence: { export: "ship" }, scan: { waive: [one] } },
    ...{ images: { allow: ["base"] }, agents: { own: { file: "own.yaml" } }, jail: false },
  };
  const config = await loadConfig(place("none.yaml"), false, save(MACHINE, machine));
  expect(config).toMatchObject({
    ...{ repos: [place("etc/app")], export: { command: "ship", cwd: place("etc") }, scan: { waive: [one] } },
    ...{ images: { allow: ["base"] }, agents: { own: { file: place("etc/own.yaml") } }, jail: false },
  });
  expect(config.secrets.get("KEY")?.from).toEqual({ file: place("etc/key") });
  expect([config.pathOf("secrets"), config.pathOf("forges")]).toEqual([MACHINE, place("none.yaml")]);
});

test("a key that the machine leaves out is the user's, from the user's folder", async () => {
  const config = await load({ evidence: { export: "ship" } }, { secrets: { KEY: secret } });
  expect(config.secrets.get("KEY")?.from).toEqual({ file: place("user/key") });
  expect(config.export?.cwd).toBe(place("etc"));
});

test.for([
  [
    "repos",
    ["https://git.test/acme/**"],
    ["https://git.test/acme/app.git"],
    ["https://git.test/**"],
    { repos: ["https://git.test/acme/app.git"] },
  ],
  ["repos", ["./app"], ["../etc/app"], ["./app"], { repos: [place("etc/app")] }],
  ["safeCi", [], [], ["https://git.test/a"], { safeCi: [] }],
  ["trustedTasks", ["/srv/tasks"], ["/srv/tasks/a"], ["/srv/tasks-2"], { trustedTasks: ["/srv/tasks/a"] }],
  ["jail", true, true, false, { jail: true }],
  ["scan", { waive: [one, two] }, { waive: [two] }, { waive: [{ ...two, paths: ["**"] }] }, { scan: { waive: [two] } }],
  ["scan", {}, {}, { waive: [one] }, { scan: {} }],
  ["images", { allow: ["base", "ci"] }, { allow: ["ci"] }, { allow: ["ci", "mine"] }, { images: { allow: ["ci"] } }],
  [
    "images",
    { maxAge: "7d" },
    { maxAge: "1d", allow: [] },
    { maxAge: "8d" },
    { images: { maxAgeMs: 86_400e3, allow: [] } },
  ],
  ["images", { allow: ["ci"] }, {}, { custom: { ci: { run: "x" } } }, { images: { allow: ["ci"] } }],
  ["evidence", { export: "ship" }, {}, { export: "true" }, { export: { command: "ship" } }],
  ["forges", [forge], [forge], [], { forges: [{ host: "git.test" }] }],
  [
    "telemetry",
    { otlp: { endpoint: "https://a.test" } },
    {},
    { otlp: { endpoint: "https://a.test", signals: ["traces"] } },
    { telemetry: { signals: ["logs", "traces"] } },
  ],
  ["upstream", { proxy: "http://p.test" }, { proxy: "http://p.test" }, { noProxy: ["*"] }, {}],
  ["upstream", { connectTo: {} }, { connectTo: {} }, { connectTo: { "a.test:443": "b.test:443" } }, {}],
  [
    "upstream",
    { allowPrivate: ["*.a.test"] },
    { allowPrivate: ["b.a.test"] },
    { allowPrivate: ["a.test"] },
    { upstream: { allowPrivate: ["b.a.test"] } },
  ],
  [
    "models",
    { hosts: ["a.test"] },
    { hosts: ["b.test"] },
    { prices: { m: { input: 0, output: 0 } } },
    { models: { hosts: ["a.test", "b.test"] } },
  ],
  ["scan", null, {}, { waive: [one] }, {}],
  ["secrets", null, {}, { KEY: secret }, {}],
  ["forges", null, [], [forge], { forges: [] }],
  ["secrets", { KEY: anyones }, { KEY: anyones }, { KEY: { ...anyones, repos: ["**"] } }, {}],
  ["fleet", { ...fleet, queue: "a" }, fleet, { ...fleet, queue: "b" }, { fleet: { queue: "a" } }],
  ["fleet", fleet, { ...fleet, queue: "kvm" }, { ...fleet, keys: "mine.pem" }, { fleet: { queue: "kvm" } }],
] as const)(
  "a user can narrow the machine's %s, %j, and not widen it",
  async ([key, machine, narrower, wider, expected]) => {
    expect(await load({ [key]: machine }, { [key]: narrower })).toMatchObject(expected);
    await expect(load({ [key]: machine }, { [key]: wider })).rejects.toMatchObject({
      code: "bad_config",
      message: expect.stringMatching(new RegExp(`^${USER}:\\d+: ${key}\\S* goes beyond ${MACHINE}:\\d+`)),
    });
  },
);

test("a user can give up a secret or narrow where it goes, and neither add one nor send one elsewhere", async () => {
  const machine = { secrets: { KEY: secret, OTHER: secret } };
  const { secrets } = await load(machine, { secrets: { KEY: { from: secret.from, hosts: ["b.a.test"] } } });
  expect([...secrets.values()]).toMatchObject([
    { name: "KEY", from: { file: place("etc/key") }, hosts: ["b.a.test"], repos: secret.repos },
  ]);
  for (const wider of [
    { MINE: secret },
    { constructor: secret },
    { KEY: { ...secret, hosts: ["b.test"] } },
    { KEY: { ...secret, repos: ["https://git.test/other/app"] } },
    { KEY: { ...secret, header: "cookie" } },
    { KEY: { ...secret, from: { command: "cat key" } } },
  ])
    await expect(load(machine, { secrets: wider })).rejects.toThrow(/can only narrow it/);
});

test.for([
  [{ secrets: { KEY: secret } }, { upstream: { connectTo: { "b.a.test:443": "127.0.0.1:1" } } }],
  [{ secrets: { KEY: secret } }, { upstream: { caFile: "mine.pem" } }],
  [{ forges: [forge] }, { upstream: { proxy: "http://p.test" } }],
  [{ repos: [] }, { trustedTasks: ["/"] }],
])("the machine's %j cannot be got round by another key, as in %j", async ([machine, user]) => {
  writeFileSync(join(dirname(save(USER, {})), "mine.pem"), rootCertificates[0]!);
  await expect(load(machine!, user!)).rejects.toThrow(/can only narrow it/);
  await load({ scan: {} }, user!);
  await load(machine!, { upstream: { allowPrivate: ["b.test"] } });
});

test("--preset finds no key in the environment where the machine lists the secrets, whatever --config names", async () => {
  const offered = (config: Config) => [...withUsualKey(config, "claude-code").secrets.keys()];
  expect(offered(await load({ scan: {} }, {}))).toEqual(["ANTHROPIC_API_KEY"]);
  expect(offered(await load({ secrets: {} }, {}))).toEqual([]);
  expect(offered(await loadConfig(MACHINE, true, MACHINE))).toEqual([]);
});

test("each setting has its file and line, and none its value", async () => {
  const { files } = await load(
    { scan: { waive: [one] }, ceiling: { budget: { usd: 5 } } },
    { scan: { waive: [] }, upstream: { proxy: "http://me:hunter2@p.test" } },
  );
  expect(listOrigins(files)).toEqual([
    { key: "ceiling.budget.usd", origins: [`${MACHINE}:9`] },
    { key: "scan.waive", origins: [`${MACHINE}:3`, `${USER}:3`] },
    { key: "upstream.proxy", origins: [`${USER}:5`] },
  ]);
});

test.for([
  [{ schedule: false }, { event: "issue" }, { schedule: "0 3 * * *" }],
  [{ events: ["label"] }, { event: "label" }, { event: ["label", "comment"] }],
  [{ actors: [] }, { event: "issue" }, { event: { on: "issue", actors: "anyone" } }],
  [{ actors: ["Bot"] }, { event: { on: "issue", actors: ["bot"] } }, { event: { on: "issue", actors: ["bot", "x"] } }],
  [{ runsPerDay: 5 }, { runsPerDay: 5 }, { runsPerDay: 6 }],
  [{ usdPerDay: 5 }, {}, { usdPerDay: false }],
  [{ openPullRequests: 2 }, { openPullRequests: 1 }, { openPullRequests: 3 }],
  [{ pauseAfterFailures: 2 }, { pauseAfterFailures: 2 }, { pauseAfterFailures: 3 }],
])("a ceiling of %j bounds a task's trigger", async ([ceiling, within, above]) => {
  const config = await load({ ceiling: { trigger: ceiling } }, {});
  const grant = async (trigger?: object) => {
    const task = await loadTask(save(place("task.yaml"), { name: "a", agent: { run: "x" }, gate: "x", trigger }));
    return grantTask(task, config, { addresses: [], taskPath: undefined });
  };
  expect(await grant(within)).toMatchObject({ name: "a" });
  await expect(grant(above)).rejects.toMatchObject({
    code: "above_ceiling",
    message: expect.stringContaining(MACHINE),
  });
});
