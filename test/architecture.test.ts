import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { beforeAll, describe, expect, test } from "vitest";

const ROOT = fileURLToPath(new URL("..", import.meta.url));

describe("the linter", () => {
  /** A folder, something that it may not import, and something that it may. */
  const rules = [
    ["src/cli", "src/exposed/relay/methods.js", "src/library/runs.js"],
    ["src/library", "src/cli/main.js", "src/server/index.js"],
    ["src/server", "src/library/runs.js", "src/loops/index.js"],
    ["src/server", "src/exposed/request-body.js", "src/exposed/server.js"],
    ["src/server", "@hono/node-server", "hono"],
    ["src/server", "node:http", "node:net"],
    ["src/loops", "src/fleet/store.js", "src/ops/freeze.js"],
    ["src/fleet", "src/server/index.js", "src/ops/freeze.js"],
    ["src/ops", "src/loops/index.js", "src/engine/kill.js"],
    ["src/engine", "src/ops/freeze.js", "provisioners/select.js"],
    ["src/engine", "src/exposed/link/link.js", "src/exposed/relay/methods.js"],
    ["src/engine", "ssh2", "zod"],
    ["src/engine", "eventsource-parser", "zod"],
    ["src/engine", "node:http2", "node:fs"],
    ["src/recall", "src/engine/kill.js", "src/reports/listing/index.js"],
    ["src/recall", "src/exposed/relay/recall.js", "src/repo/source.js"],
    ["src/exposed", "src/recall/index.js", "src/recall/limits.js"],
    ["src/reports", "src/recall/index.js", "src/journal/lines.js"],
    ["src/repo", "src/exposed/inspect/vet-pack.js", "src/exposed/inspect/methods.js"],
    ["src/forges", "src/engine/kill.js", "src/journal/lines.js"],
    ["src/secrets", "src/engine/kill.js", "src/journal/lines.js"],
    ["src/images", "src/engine/kill.js", "src/exposed/unpacker.js"],
    ["src/reports", "src/engine/kill.js", "src/journal/lines.js"],
    ["src/attest", "src/engine/kill.js", "src/journal/lines.js"],
    ["provisioners/runc", "ssh2", "src/images/image.js"],
    ["src/exposed", "src/attest/checkpoint.js", "ssh2"],
    ["src/exposed", "src/engine/kill.js", "src/repo/git.js"],
    ["src/exposed", "src/forges/registry.js", "src/policy/hosts.js"],
    ["src/exposed", "provisioners/select.js", "src/jail/inside.js"],
    ["src/exposed", "src/spec/config/schema.js", "src/spec/prices/prices.js"],
    ["src/exposed", "src/server/api.js", "src/server/messages.js"],
    ["src/journal", "src/attest/checkpoint.js", "src/spec/fields.js"],
    ["src/spec", "src/journal/lines.js", "src/policy/hosts.js"],
    ["src/spec", "src/forges/github/client.js", "src/forges/registry.js"],
    ["src/sandbox", "src/spec/fields.js", "src/base/errors.js"],
    ["src/jail", "src/journal/lines.js", "src/base/errors.js"],
    ["src/policy", "node:fs", "src/policy/hosts.js"],
    ["src/policy", "src/base/lock.js", "picomatch"],
    ["src/base", "src/policy/hosts.js", "src/base/errors.js"],
  ] as const;
  let complaints: string[];

  beforeAll(() => {
    const dir = mkdtempSync(join(tmpdir(), "mayfly-lint-"));
    const plant = (file: string, text: string) => {
      mkdirSync(dirname(join(dir, file)), { recursive: true });
      writeFileSync(join(dir, file), text);
    };
    const plantImport = (folder: string, name: string, target: string) => {
      const path = target.endsWith(".js") ? relative(folder, target).replace(/^(?!\.)/, "./") : target;
      plant(`${folder}/${name}.ts`, `export { value } from "${path}";\n`);
    };
    plant("biome.json", readFileSync(join(ROOT, "biome.json"), "utf8"));
    for (const [index, [folder, refused, allowed]] of rules.entries()) {
      plantImport(folder, `refused-${index}`, refused);
      plantImport(folder, `allowed-${index}`, allowed);
    }
    plantImport("src/ops", "hen", "src/ops/egg.js");
    plantImport("src/ops", "egg", "src/ops/hen.js");
    const options = ["lint", "--vcs-enabled=false", "--reporter=github", "--max-diagnostics=none"];
    const { stdout } = spawnSync(join(ROOT, "node_modules/.bin/biome"), options, { cwd: dir, encoding: "utf8" });
    complaints = [...stdout.matchAll(/title=lint\/\w+\/(\w+),file=[^,]*\/([\w-]+)\.ts/g)].map(
      ([, rule, file]) => `${file} ${rule}`,
    );
    rmSync(dir, { recursive: true });
  });

  test.for(rules)("keeps %s from importing %s, but not %s", (rule) => {
    const index = rules.indexOf(rule);
    expect(complaints).toContain(`refused-${index} noRestrictedImports`);
    expect(complaints).not.toContain(`allowed-${index} noRestrictedImports`);
  });

  test("refuses an import circle", () => {
    expect(complaints.filter((each) => each.endsWith("noImportCycles")).sort()).toEqual([
      "egg noImportCycles",
      "hen noImportCycles",
    ]);
  });

  test("has a rule for every folder of src", () => {
    const folders = readdirSync(join(ROOT, "src"), { withFileTypes: true }).filter((entry) => entry.isDirectory());
    const ruled: string[] = rules.map(([folder]) => folder);
    expect(ruled).toEqual(expect.arrayContaining(folders.map(({ name }) => `src/${name}`)));
  });
});

// The linter cannot tell `import type` from an import of a value, nor see what is imported by way of another file.
describe("what is bundled", () => {
  async function filesOf(...entryPoints: string[]): Promise<string[]> {
    const options = { bundle: true, write: false, metafile: true, packages: "external", format: "esm" } as const;
    const { metafile } = await build({ ...options, entryPoints, absWorkingDir: ROOT, outdir: "unused" });
    return Object.keys(metafile.inputs);
  }
  const EXPOSED = /^src\/exposed\//;
  // src/forges/limits.ts holds only numbers.
  const TRUSTED = /^(provisioners|src\/(attest|engine|forges(?!\/limits\.ts)|spec\/config))\//;
  const matching = (files: string[], pattern: RegExp) => files.filter((file) => pattern.test(file));

  test("the supervisor has nothing of src/exposed, and the children nothing of the keys, forges or config", async () => {
    const supervisor = await filesOf("src/cli/start.ts", "src/cli/first-relay.ts", "src/cli/main.ts", "src/index.ts");
    const children = await filesOf(
      ...["relay", "inspector", "unpacker", "server"].map((name) => `src/exposed/${name}.ts`),
    );
    expect(matching(supervisor, EXPOSED)).toEqual([]);
    expect(matching(children, TRUSTED)).toEqual([]);
    expect(matching(children, EXPOSED)).toContain("src/exposed/link/link.ts");
    expect(matching(supervisor, TRUSTED)).toContain("src/attest/checkpoint.ts");
  });
});
