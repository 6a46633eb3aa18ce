import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { packagePath } from "../../src/base/places.js";
import { removeImage } from "../../src/images/updates.js";
import { findPin } from "../../src/spec/agents/pins.js";
import { chooseLayer } from "../../src/spec/agents/version.js";
import { startNpmRegistry } from "../support/npm-registry.js";
import { FULL, finished, makeProject } from "../support/project.js";
import { testCache } from "../support/sandboxes.js";
import { makeAgentProject, shippedPreset } from "./agent-project.js";

const OTHER_HASH = `sha512-${"A".repeat(86)}==`;

/** A preset at 1.0.0, whose registry also has 2.0.0. Each version of its program writes its own mark. */
async function setUp(taskFor: (agent: object) => object = (agent) => ({ agent }), platform = "") {
  const registry = await startNpmRegistry();
  const name = `tool-${randomUUID().slice(0, 8)}`;
  const publish = async (release: string, mark = release) => {
    const program = `#!/bin/sh\necho ${mark} >>src/a.txt; echo at work; sleep "$(cat ~/pause || echo 0)"; echo '{"done":true}'`;
    return (await registry.publish({ name: "tool", version: release + platform }, program)).integrity;
  };
  const hashes = { first: await publish("1.0.0"), second: await publish("2.0.0") };
  const project = makeProject({
    task: taskFor({ preset: name, prompt: "Go." }),
    env: { ...registry.env, KEY: "real-key-5e1c70d9a2" },
  });
  const ship = (release: string, integrity: string) => {
    const preset = {
      version: 1,
      description: "A tool",
      layer: { any: { package: "tool", version: release + platform, integrity, programs: { tool: "cli.js" } } },
      command: "tool",
      secret: { name: "TOOL_KEY", header: "authorization" },
      baseUrl: "https://api.example.com",
      api: [{ methods: ["POST"], paths: ["/chat"] }],
      output: [{ when: { done: true }, result: "" }],
    };
    writeFileSync(join(project.folder, "tool.yaml"), stringify(preset));
  };
  const set = (setting: object) =>
    project.configure({
      agents: { [name]: { file: "tool.yaml", ...setting } },
      secrets: { TOOL_KEY: { from: { env: "KEY" }, hosts: ["api.example.com"] } },
    });
  ship("1.0.0", hashes.first);
  set({});
  const dropImage = () => removeImage(testCache, `base+${name}`);
  return {
    ...project,
    name,
    registry,
    hashes,
    publish,
    ship,
    set,
    dropImage,
    pins: join(project.home, "agent-pins.v1"),
    granted: async () => (await project.json("check")).sandbox.layer,
    refusal: async () => (await project.json("check")).error,
    marks: ({ branch }: { branch: string }) => project.repo.git("show", `${branch}:src/a.txt`).split("\n").slice(1),
    async [Symbol.asyncDispose]() {
      await dropImage();
      await project[Symbol.asyncDispose]();
      await registry[Symbol.asyncDispose]();
    },
  };
}

test.runIf(FULL)(
  "one setting moves a preset; its hash is recorded, and other bytes under that version are refused",
  async () => {
    await using it = await setUp();
    it.set({ version: "2.0.0" });
    const run = await it.run();
    expect(run.reason, run.printed).toBe("published");
    expect(it.marks(run)).toEqual(["2.0.0"]);
    const pinned = { package: "tool", version: "2.0.0", integrity: it.hashes.second };
    expect(run.events("run.granted")[0].grant.sandbox.layer).toMatchObject(pinned);
    expect(readFileSync(it.pins, "utf8")).toBe(`tool@2.0.0 ${it.hashes.second}\n`);
    expect((await it.mayfly("verify", "last")).exitCode).toBe(0);

    await it.publish("2.0.0", "replaced");
    await it.dropImage();
    const refused = await it.run();
    expect(refused.error).toMatchObject({ code: "image_build_failed" });
    expect(refused.message).toContain(`but it is pinned to ${it.hashes.second}`);
    expect(refused.events("sandbox.created")).toEqual([]);

    rmSync(it.pins);
    expect(it.marks(await it.run())).toEqual(["replaced"]);
  },
);

test("a version that cannot be had is an error before any run, and never another version", async () => {
  await using it = await setUp();
  it.set({ version: "2.0.1" });
  const { exitCode, stderr } = await it.mayfly("run");
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("the registry has no tool@2.0.1")]);
  expect(existsSync(join(it.home, "runs"))).toBe(false);

  it.set({ version: "2.0.0" });
  it.registry.isDown = true;
  expect((await it.refusal()).message).toContain("could not look up tool@2.0.0 (E503)");
  expect(existsSync(it.pins)).toBe(false);

  it.registry.isDown = false;
  await Promise.all([it.granted(), it.granted()]);
  it.registry.isDown = true;
  expect(await it.granted()).toMatchObject({ version: "2.0.0", integrity: it.hashes.second });
});

test("only the config sets it, and only to one exact version", async () => {
  await using it = await setUp();
  for (const version of ["latest", "^2.0.0", 2.1, "2.0.0 || 1.0.0", "file:../tool"]) {
    it.set({ version });
    expect((await it.refusal()).message).toMatch(/version must be/);
  }
  it.set({ integrity: it.hashes.second });
  expect((await it.refusal()).message).toContain("needs the version");
  await using asking = await setUp((agent) => ({ agent: { ...agent, version: "2.0.0" } }));
  expect(await asking.refusal()).toMatchObject({ code: "bad_task", message: expect.stringContaining("version") });
});

test("a hash in the config needs no look-up, and image build holds the version to it", async () => {
  await using it = await setUp();
  it.set({ version: "2.0.0", integrity: OTHER_HASH });
  expect((await it.json("image", "build", "--agent", it.name)).error.message).toContain(`pinned to ${OTHER_HASH}`);
  it.set({ version: "2.0.0", integrity: it.hashes.second });
  const { packageList } = await it.json("image", "build", "--agent", it.name);
  expect(readFileSync(packageList, "utf8")).toContain("npm:tool\t2.0.0");
  expect(existsSync(it.pins)).toBe(false);
});

test("a pin that is damaged, or that a later preset contradicts, is not passed over", async () => {
  await using it = await setUp(undefined, "-linux-x64");
  it.set({ version: "2.0.0" });
  expect(await it.granted()).toMatchObject({ version: "2.0.0-linux-x64", integrity: it.hashes.second });
  it.set({});
  it.ship("2.0.0", OTHER_HASH);
  expect((await it.refusal()).message).toContain(`at its first use here it was ${it.hashes.second}`);
  it.ship("2.0.0", it.hashes.second);
  expect((await it.granted()).integrity).toBe(it.hashes.second);
  appendFileSync(it.pins, "tool@3.0.0-linux-x64 sha512-cut");
  expect((await it.refusal()).message).toContain("agent-pins.v1:2 is not");
});

test("a repository's .npmrc does not choose the registry whose hash is pinned", async () => {
  await using it = await setUp();
  await using theirs = await startNpmRegistry();
  await theirs.publish({ name: "tool", version: "2.0.0" }, "theirs");
  const environment: NodeJS.ProcessEnv = it.env;
  for (const name of Object.keys(environment)) if (/^npm_config_registry$/i.test(name)) delete environment[name];
  environment.npm_config_userconfig = join(it.folder, "npmrc");
  writeFileSync(join(it.folder, "npmrc"), `registry=http://${it.registry.address}\n`);
  it.repo.commit({ ".npmrc": `registry=http://${theirs.address}\n`, "package.json": "{}" });
  it.set({ version: "2.0.0" });
  expect((await it.granted()).integrity).toBe(it.hashes.second);

  // As under npx, which copies that file into variables.
  rmSync(it.pins);
  environment.npm_config_local_prefix = it.repo.root;
  environment.npm_config_registry = `http://${theirs.address}`;
  expect((await it.granted()).integrity).toBe(it.hashes.second);
});

test.runIf(FULL)("an evaluator's version that was withdrawn ends the run before the agent starts", async () => {
  await using it = await setUp((evaluator) => ({ agent: { run: "echo new >src/a.txt", prompt: "Go." }, evaluator }));
  it.set({ version: "2.0.0" });
  expect((await it.json("check")).evaluator.layer.version).toBe("2.0.0");
  const releases = it.registry.releases.get("tool")!;
  it.registry.releases.set("tool", { "1.0.0": releases["1.0.0"]! });
  const refused = await it.run();
  expect(refused.message).toContain("npm could not fetch tool@2.0.0");
  expect(refused.events("phase.ended")).toEqual([]);

  it.registry.releases.set("tool", releases);
  expect((await it.run()).events("phase.ended")).not.toEqual([]);
});

test.runIf(FULL)("a resumed run keeps its version, whatever the config and the preset now say", async () => {
  await using it = await setUp((agent) => ({ agent, setup: "echo 600 >~/pause" }));
  it.set({ version: "2.0.0" });
  const killAtWork = async (...words: string[]) => {
    const started = it.launch([...words, "--json", "--verbose"]);
    await started.sees("at work");
    await it.mayfly("kill", "last");
    const run = await finished(started);
    expect(run.state, run.printed).toBe("blocked");
    return run;
  };
  await killAtWork("run");
  it.set({ version: "9.0.0" });
  it.ship("3.0.0", await it.publish("3.0.0"));
  rmSync(it.pins);
  await killAtWork("resume", "last");
  await it.dropImage();
  const run = await killAtWork("resume", "last", "--new-image");
  expect((await it.mayfly("diff", "last")).stdout.match(/^\+\d.*/gm)).toEqual(Array(3).fill("+2.0.0"));
  expect(run.events("run.granted").map(({ grant }: any) => grant.sandbox.layer.integrity)).toEqual(
    Array(3).fill(it.hashes.second),
  );
});

test.for(["claude-code", "codex"])("%s keeps its version in a move to another kind of processor", async (name) => {
  await using project = makeProject();
  const file = shippedPreset(name);
  const [here, there] = process.arch === "x64" ? (["x64", "arm64"] as const) : (["arm64", "x64"] as const);
  const at = (arch: "x64" | "arm64") => {
    const layer = file.layer![arch]!;
    return { name, ...layer, version: layer.version.replace(/^[\d.]+/, "7.0.0") };
  };
  const agentPins = join(project.folder, "agent-pins.v1");
  writeFileSync(agentPins, `${at(here).package}@${at(here).version} ${OTHER_HASH}\n`);
  const config = { path: "config.yaml", agents: {}, agentPins, keptLayers: [at(there)] };
  expect(await chooseLayer(name, file, config)).toEqual({ ...at(here), integrity: OTHER_HASH });
});

test.runIf(FULL).for([
  ["claude-code", "2.1.357"],
  ["codex", "0.177.4"],
] as const)("the real %s publishes at %s", { timeout: 900_000 }, async ([preset, version]) => {
  expect(shippedPreset(preset).layer?.x64?.version).not.toContain(version);
  const program = preset === "codex" ? "codex" : "claude";
  await using project = await makeAgentProject([{ shell: `${program} --version >src/a.txt` }, { say: "Done." }], {
    task: { agent: { preset, prompt: "Say your version." } },
    config: { agents: { [preset]: { version } } },
    // A project's HOME is empty.
    env: { npm_config_userconfig: process.env.npm_config_userconfig ?? join(homedir(), ".npmrc") },
  });
  const run = await project.run();
  expect(run, run.printed).toMatchObject({ reason: "published", denials: [] });
  expect(project.repo.git("show", `${run.branch}:src/a.txt`)).toContain(version);
  const { layer } = run.events("run.granted")[0].grant.sandbox;
  expect(readFileSync(join(project.home, "agent-pins.v1"), "utf8")).toBe(
    `${layer.package}@${layer.version} ${layer.integrity}\n`,
  );
});

test("the pins of version 1 still open", () => {
  expect(findPin(packagePath("test/samples/v1/agent-pins.v1"), "tool@2.0.0")).toBe(`sha512-${"A".repeat(86)}==`);
});
