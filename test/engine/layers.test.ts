import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { MIN_LAYERED_FILES } from "../../src/engine/layers/limits.js";
import { sha256 } from "../../src/journal/format.js";
import { FULL, makeProject, PROVISIONERS, type Project, type ProjectOptions, taskYaml } from "../support/project.js";
import { testCache } from "../support/sandboxes.js";

const MANY = Object.fromEntries(Array.from({ length: MIN_LAYERED_FILES }, (_, at) => [`many/${at % 10}/${at}`, ""]));
const OBEY = { run: 'bash -e "$MAYFLY_PROMPT_FILE"; echo $MAYFLY_RUN_ID >src/a.txt', prompt: "true" };
const EVERYTHING = "grep -rh MARK . ~ /tmp || true; git cat-file --batch --batch-all-objects | grep -a MARK || true";

function makeLayered(options: ProjectOptions) {
  const project = makeProject(options);
  const layers = join(testCache, "layers", sha256(project.repo.root).slice(0, 16));
  return {
    ...project,
    layers: () => readdirSync(layers).map((name) => join(layers, name)),
    async [Symbol.asyncDispose]() {
      rmSync(layers, { recursive: true, force: true });
      await project[Symbol.asyncDispose]();
    },
  };
}

/** With who made the layer of each sandbox, by its purpose. */
async function run(project: Project, prompt = "true") {
  const result = await project.run("--prompt", prompt);
  expect(result, result.printed).toMatchObject({ reason: "published" });
  const made = result.events("sandbox.created").map((each) => [each.sandboxId.slice(16), each.layer?.madeBy ?? null]);
  return { ...result, layers: Object.fromEntries(made) };
}

describe.for(PROVISIONERS)("layers on %s", { timeout: 280_000 }, (provisioner) => {
  test.runIf(FULL)(
    "a later run starts from a set-up's layer, on a newer base, and finds nothing that an agent did",
    async () => {
      const look = "cat deps/link ~/tool /tmp/tool /dev/shm/tool old/*; git config set.up; git status --short";
      const task = {
        setup: `mkdir deps; head -c 400K /dev/urandom >deps/large; echo made >deps/file; ln -s file deps/link
        echo home >~/tool; echo tmp >/tmp/tool; echo shm >/dev/shm/tool; git config set.up yes`,
        agent: OBEY,
        gate: look,
      };
      const files = { ".gitignore": "/deps\n", "old/kept": "kept\n", "old/gone": "gone\n" };
      await using project = makeLayered({ task, files, provisioner });
      const first = await run(project);
      const spoil =
        "echo spoilt | tee deps/file ~/tool /tmp/tool; mv deps deps2; rm -r deps2; git mv old new; git mv new old";
      const second = await run(project, spoil);
      project.repo.commit({ "old/gone": null, "old/new": "new\n" });
      const third = await run(project, look);

      expect(first.layers).toEqual({ agent: null, layer: null, gate: first.id });
      for (const { layers, warnings } of [second, third])
        expect([layers, warnings]).toEqual([{ agent: first.id, gate: first.id }, []]);
      expect(third.log()).toBe("made\nhome\ntmp\nshm\nkept\nnew\nyes\n");
      expect(third.log("gate")).toBe(`$ ${look}\n${third.log()}`);
      expect(third.events("setup.restored").map(({ madeBy }) => madeBy)).toEqual([first.id, first.id]);
      expect(project.repo.git("diff", "--name-only", "main", third.branch)).toBe("src/a.txt");
    },
  );
});

describe.runIf(process.getuid!() === 0)("a large checkout's layer", { timeout: 120_000 }, () => {
  const TASK = { agent: OBEY, repo: { depth: 1 }, files: { hide: ["private"], protect: ["locked/rule"] } };
  let project: ReturnType<typeof makeLayered>;
  let first: Awaited<ReturnType<typeof run>>;
  const commitTask = (changes: object) => project.repo.commit({ "mayfly.yaml": taskYaml({ ...TASK, ...changes }) });
  beforeAll(async () => {
    const marked = {
      private: "MARK hidden, and too long to be guessed\n",
      removed: "MARK removed\n",
      open: "MARK open\n",
    };
    const files = { ...MANY, ...marked, "locked/rule": "rule\n", linked: { symlink: "many/1" } };
    project = makeLayered({ task: TASK, files });
    first = await run(project, EVERYTHING);
    return () => project[Symbol.asyncDispose]();
  }, 120_000);

  test("serves both sandboxes, and holds no hidden file and no history", () => {
    expect(first.layers).toMatchObject({ layer: null, "agent-2": first.id, gate: first.id });
    expect(new Set(first.log().trim().split("\n"))).toEqual(new Set(["MARK removed", "MARK open"]));
    const [layer] = project.layers();
    expect(spawnSync("grep", ["-rh", "MARK [hor]", layer!]).stdout.toString()).not.toContain("hidden");
    expect(readdirSync(join(layer!, "files/workspace/.git")).sort()).toEqual(["hooks", "index"]);
  });

  test("shows nothing that a newer base has removed, and protected files are still locked", async () => {
    project.repo.commit({ removed: null });
    const result = await run(project, `${EVERYTHING}; echo x >locked/rule || rm -f locked/rule || echo locked`);
    expect(result.layers).toEqual({ agent: first.id, gate: first.id });
    expect(result.log()).toMatch(/^MARK open\nMARK open\n.*denied\n.*not permitted\nlocked\n$/);
  });

  test("the agent's sandbox boots from it while the source is filtered, and goes unused if it does not fit", async () => {
    expect((await run(project)).layers).toEqual({ agent: first.id, gate: first.id });
    project.repo.commit({ ".npmrc": "_authToken=MARK-made-up-and-too-long-to-be-guessed\n" });
    const hiding = await run(project, EVERYTHING);
    expect(hiding.layers).toMatchObject({ agent: first.id, "agent-2": hiding.id });
    const unused = hiding.events().filter(({ sandboxId }) => sandboxId === `${hiding.id}-agent`);
    expect(unused.map(({ type }) => type)).toEqual(["sandbox.created", "sandbox.destroyed"]);
    expect(hiding.log()).not.toContain("made-up");
    project.repo.commit({ ".npmrc": null });
    for (const layer of project.layers())
      if (readFileSync(join(layer, "record.json"), "utf8").includes(hiding.id)) rmSync(layer, { recursive: true });
  });

  test("an edit that keeps a file's size and time is still collected", async () => {
    const result = await run(project, "cp -p open /tmp/open; sleep 1; echo 'MARK edit' >open; touch -r /tmp/open open");
    expect(project.repo.git("show", `${result.branch}:open`)).toBe("MARK edit");
  });

  test("the tracer knows its symlinks, and those that a base or a commit changes", async () => {
    commitTask({ gate: "mkdir linked/in-gate" });
    const madeIn = ({ events }) =>
      events("file.write").flatMap(({ path }) => (path.includes("/in-") ? [path.slice("/workspace/".length)] : []));
    expect(madeIn(await run(project, "mkdir linked/in-agent"))).toEqual(["many/1/in-agent", "many/1/in-gate"]);
    expect(madeIn(await run(project, "ln -sfn many/2 linked"))).toEqual(["many/2/in-gate"]);
    project.repo.commit({ linked: null });
    project.repo.commit({ linked: { symlink: "many/3" } });
    const moved = await run(project, "mkdir linked/in-agent");
    expect([moved.layers.agent, madeIn(moved)]).toEqual([first.id, ["many/3/in-agent", "many/3/in-gate"]]);
  });

  test("a commit that changes how files are written gets a checkout of its own, and such a base a new layer", async () => {
    commitTask({ gate: "od -c open" });
    const result = await run(project, "echo 'open eol=crlf' >.gitattributes");
    expect([result.layers["gate-2"], result.log("gate")]).toEqual([null, expect.stringContaining("\\r")]);
    project.repo.commit({ ".gitattributes": "open eol=crlf\n" });
    const later = await run(project, "od -c open");
    expect([later.layers["agent-2"], later.log()]).toEqual([later.id, expect.stringContaining("\\r")]);
    expect(project.layers()).toHaveLength(1);
  });

  test("a damaged layer is removed with a warning, and the run goes on", async () => {
    rmSync(join(project.layers()[0]!, "files"), { recursive: true });
    const result = await run(project, "cat locked/rule");
    expect([result.log(), result.warnings.join()]).toEqual([
      "rule\n",
      expect.stringContaining("no layer could be used"),
    ]);
    expect((await run(project)).warnings).toEqual([]);
  });

  test("another file policy, or another branch, has a layer of its own", async () => {
    commitTask({ files: { hide: ["private", "open"] } });
    const narrower = await run(project, `${EVERYTHING} >/tmp/found; ! grep open /tmp/found`);
    expect(narrower.layers.agent).toBe(narrower.id);
    project.repo.git("switch", "-qc", "stranger");
    const stranger = await run(project);
    expect(stranger.layers.agent).toBe(stranger.id);
  });
});

test("what set-up changed in a tracked file is in its layer, and is put back for the gate", async () => {
  const task = {
    setup: "head -c 400K /dev/urandom >~/large; echo changed >tracked; git config core.autocrlf true",
    agent: OBEY,
    gate: "cat tracked src/a.txt",
  };
  await using project = makeLayered({ task, files: { tracked: "tracked\n" } });
  const first = await run(project);
  const second = await run(project, "cat tracked");
  expect([second.layers, second.log()]).toEqual([{ agent: first.id, gate: first.id }, "changed\n"]);
  expect(second.log("gate")).toContain(`\ntracked\n${second.id}\n`);
});
