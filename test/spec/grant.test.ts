import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { compileFilePolicy } from "../../src/policy/files.js";
import { loadConfig } from "../../src/spec/config/index.js";
import { grantTask } from "../../src/spec/grant/index.js";
import { listPolicies } from "../../src/spec/policies.js";
import { loadTask } from "../../src/spec/task/file.js";
import { makeTempFolder } from "../support/repos.js";

const folder = makeTempFolder();
afterAll(() => folder[Symbol.asyncDispose]());

function save(name, value) {
  writeFileSync(join(folder.path, name), stringify({ version: 1, ...value }));
  return join(folder.path, name);
}

async function grant(task = {}, config = {}, system = {}) {
  return grantTask(
    await loadTask(save("task.yaml", { agent: { run: "x" }, gate: "x", ...task })),
    await loadConfig(save("config.yaml", config), true, save("system.yaml", system)),
    { addresses: ["https://git.test/acme/app.git"], taskPath: "tasks/fix.yaml" },
  );
}

test("a bare task gets no network, no secrets, and the default limits", async () => {
  const granted = await grant();
  expect(Object.values(granted.network).map(({ policy }) => policy.allow)).toEqual([[], [], []]);
  expect(granted).toMatchObject({
    secrets: [],
    budget: { timeMs: 1_800_000 },
    publish: { branch: "mayfly/task/{id}" },
  });
  expect(compileFilePolicy(granted.files).decideWrite("tasks/fix.yaml").verdict).toBe("deny");
});

const CEILINGS = [
  [{ budget: { time: "2h" } }, { budget: { time: "2h" } }, { budget: { time: "3h" } }],
  [{ sandbox: { memory: "1GiB" } }, { sandbox: { memory: "1GiB" } }, { sandbox: { memory: "2GiB" } }],
  [{ network: { allow: ["*.a.test"] } }, { network: { allow: ["*.x.a.test"] } }, { network: { allow: ["a.test"] } }],
  [{ network: { allow: [] } }, {}, { network: { gate: ["a.test"] } }],
  [
    { network: { allow: [{ host: "a.test", methods: ["GET"] }] } },
    { network: { setup: [{ host: "a.test", methods: ["GET"], paths: ["/x"] }] } },
    { network: { setup: ["a.test"] } },
  ],
  [
    { files: { unprotect: [".vscode"] } },
    { files: { unprotect: [".vscode/a.json"] } },
    { files: { unprotect: ["**"] } },
  ],
  [{ publish: { prefix: "bot/" } }, { publish: { branch: "bot/{id}" } }, { publish: { branch: "main" } }],
].map(([ceiling, within, above]) => ({ ceiling, within, above }));

test.for(CEILINGS)(
  "the operator's and the machine's ceiling both refuse $above",
  async ({ ceiling, within, above }) => {
    for (const configs of [
      [{ ceiling }, {}],
      [{}, { ceiling }],
    ]) {
      await expect(grant(within, ...configs)).resolves.toBeDefined();
      await expect(grant(above, ...configs)).rejects.toMatchObject({
        code: "above_ceiling",
        message: /^task.yaml:\d+/,
      });
    }
  },
);

test("a ceiling lowers defaults and adds its restrictions", async () => {
  const ceiling = {
    budget: { time: "5m", diffLines: 9 },
    files: { hide: ["x"] },
    network: { deny: ["b.test"] },
    publish: { prefix: "bot/" },
  };
  const granted = await grant({ files: { hide: ["y"] } }, { ceiling });
  expect(granted).toMatchObject({ budget: { timeMs: 300_000, diffLines: 9 }, publish: { branch: "bot/task/{id}" } });
  expect(granted.files.hide.map(({ glob }) => glob)).toEqual(["y", "x"]);
  expect(granted.network.setup.policy.deny).toMatchObject([{ host: "b.test" }]);
});

test("without a config, a branch must still start with mayfly/", async () => {
  await expect(grant({ publish: { branch: "main" } })).rejects.toThrow("must start with mayfly/");
});

test("a policy's restrictions add to the task's, and the task cannot erase them", async () => {
  const granted = await grant({
    policy: ["strict", "keep-tests"],
    files: { hide: [] },
    budget: { diffLines: 1e6, diffFiles: 3 },
  });
  const files = compileFilePolicy(granted.files);
  expect(
    [files.decideRead("a/.env"), files.decideWrite("a.test.js"), files.decideWrite("a.js")].map((each) => each.verdict),
  ).toEqual(["deny", "deny", "allow"]);
  expect(granted.budget).toMatchObject({ diffLines: 1000, diffFiles: 3 });
  await expect(grant({ policy: "strict", files: { unprotect: [".github"] } })).rejects.toThrow("policies/strict.yaml");
  await expect(grant({ policy: "packages-only", network: { allow: ["a.test"] } })).rejects.toThrow("packages-only");
  await expect(grant({ policy: "strcit" })).rejects.toMatchObject({ remedy: 'Did you mean "strict"?' });
});

test.for(listPolicies())("the policy %s loads", async (policy) => {
  expect((await grant({ policy })).policies).toEqual([policy]);
});

test("a secret needs the config's leave for this repository, and its hosts grant no network", async () => {
  const offer = (repos) => ({ secrets: { KEY: { from: { file: "key.txt" }, hosts: ["a.test"], repos } } });
  const granted = await grant({ secrets: ["KEY"] }, offer(["https://git.test/acme/app"]));
  const from = { file: join(folder.path, "key.txt") };
  expect(granted.secrets).toEqual([{ name: "KEY", from, hosts: ["a.test"], header: "authorization" }]);
  expect(granted.network.agent.policy.allow).toEqual([]);
  await expect(grant({ secrets: ["KEY"] }, offer(["https://git.test/other/*"]))).rejects.toMatchObject({
    code: "secret_not_allowed",
  });
  await expect(grant({ secrets: ["constructor"] }, offer(undefined))).rejects.toMatchObject({ code: "unknown_secret" });
});

test("a config that was named must exist, and a bad one names its line and never its values", async () => {
  const missing = join(folder.path, "none.yaml");
  expect((await loadConfig(missing, false, missing)).files).toEqual([]);
  await expect(loadConfig(missing, true, missing)).rejects.toThrow("does not exist");
  const path = save("bad.yaml", { secrets: { KEY: { from: "pasted-real-value", hosts: ["a.test"] } } });
  await expect(loadConfig(path, true, missing)).rejects.toThrow(
    /^\S+bad.yaml:4: secrets.KEY.from must be a map of keys, but is text.$/,
  );
});
