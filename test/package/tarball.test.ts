import { readFileSync, writeFileSync } from "node:fs";
import { SourceMap } from "node:module";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { EXAMPLES } from "../library/consumer.js";
import { openDocker, whyNoEngine } from "../support/docker.js";
import { FULL } from "../support/project.js";
import { gitIn } from "../support/repos.js";
import { IS_ROOT, makeOrdinaryUser, type OrdinaryUser, packInto, RESTRICT_USER_NAMESPACES } from "./ordinary-user.js";

const CONSUMER = `import { followRun, type JournalEvent, MayflyError, type RunResult, runTask } from "mayfly-sandbox";
const result: RunResult = await runTask({ task: "mayfly.yaml" });
// @ts-expect-error There is no such state.
result.state === "splendid";
// @ts-expect-error That option is internal.
const refusal: unknown = await runTask({ replica: {} }).catch((error) => error);
const hosts = (event: JournalEvent): string[] => (event.type === "net.http" ? [event.host] : []);
// @ts-expect-error An event is frozen.
const change = (event: JournalEvent) => event.type === "run.state" && event.facts.warnings.push("");
for await (const event of followRun(result.id)) console.assert(hosts(event).length === 0, change);
console.log(result.reason, refusal instanceof MayflyError && refusal.code);
`;

// Unpacked by hand, so that it needs no registry, and shows that the command needs no other package.
describe.runIf(IS_ROOT)("the tarball, in an ordinary user's home", () => {
  let user: OrdinaryUser;
  let files: string[];
  const installed = (path: string) => readFileSync(join(user.home, "node_modules/mayfly-sandbox", path), "utf8");
  async function mayfly(words: string, before = "") {
    const { stdout, stderr, exitCode } = await user.shell(`cd project; mayfly ${words} --json`, {
      before,
      reject: false,
    });
    return { ...JSON.parse(stdout), stderr, exitCode };
  }
  const finding = (report: any, subject: string) => report.findings.find((each) => each.subject === subject);

  beforeAll(async () => {
    user = await makeOrdinaryUser();
    const packed = await packInto(user.folder);
    files = packed.files;
    await user.shell(`mkdir -p bin node_modules/mayfly-sandbox
      tar -xf ${packed.tarball} --strip-components 1 -C node_modules/mayfly-sandbox
      ln -s ../node_modules/mayfly-sandbox/dist/js/mayfly.js bin/mayfly; chmod +x bin/mayfly`);
  });
  afterAll(() => user?.[Symbol.asyncDispose]());

  test("has every image, policy and schema, and no test, source or private build", () => {
    const data = gitIn(packagePath(), ["ls-files", "images", "policies", "schemas"]).split("\n");
    expect(data).toContain("images/base.yaml");
    expect(data.filter((path) => !files.includes(path))).toEqual([]);
    expect(files.filter((path) => !/^(dist\/(js|types)|docs|images|policies|schemas)\//.test(path)).sort()).toEqual([
      "CHANGELOG.md",
      "LICENSE",
      "README.md",
      "package.json",
      "src/fleet/workflow.js",
    ]);
  });

  test("has a bill of materials for the packages that its source maps show", () => {
    const scripts = files.filter((path) => /^dist\/js\/.*\.c?js$/.test(path));
    const inMaps = scripts
      .flatMap((path) => JSON.parse(installed(`${path}.map`)).sources)
      .flatMap((source: string) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(source)?.[1] ?? []);
    const { packages } = JSON.parse(readFileSync(packagePath("package-lock.json"), "utf8"));
    const { bomFormat, metadata, components } = JSON.parse(installed("dist/js/sbom.cdx.json"));
    expect([bomFormat, metadata.component.name]).toEqual(["CycloneDX", "mayfly-sandbox"]);
    const listed = components.map(({ name }) => name);
    expect(listed.filter((name) => !inMaps.includes(name))).toEqual([]);
    // The others are parts of a library that is itself a bundle, as node-forge is of the scanner's rules.
    const installable = inMaps.filter((name) => `node_modules/${name}` in packages);
    expect(installable.filter((name) => !listed.includes(name))).toEqual([]);
    expect(listed).toContain("node-forge");
    const { version, integrity } = packages["node_modules/ssh2"];
    expect(components.find(({ name }) => name === "ssh2")).toMatchObject({
      purl: `pkg:npm/ssh2@${version}`,
      hashes: [{ alg: "SHA-512", content: Buffer.from(integrity.slice("sha512-".length), "base64").toString("hex") }],
      properties: [],
    });
  });

  test("a place in the command leads, through its source map, to the line that it came from", () => {
    const text = "Stopping and cleaning up.";
    const lines = installed("dist/js/command.cjs").split("\n");
    const line = lines.findIndex((each) => each.includes(text));
    const map = new SourceMap(JSON.parse(installed("dist/js/command.cjs.map")));
    const { originalSource, originalLine } = map.findEntry(line, lines[line]!.indexOf(text)) as any;
    expect(originalSource).toBe("../../src/cli/interrupt.ts");
    const source = map.payload.sourcesContent[map.payload.sources.indexOf(originalSource)]!;
    expect(source.split("\n")[originalLine]).toContain(text);
  });

  test("depends on no other package, and carries the licences of what is bundled", () => {
    const { dependencies, peerDependencies, peerDependenciesMeta } = JSON.parse(installed("package.json"));
    expect(dependencies).toBeUndefined();
    expect(Object.keys(peerDependencies).filter((name) => !peerDependenciesMeta[name]?.optional)).toEqual([]);
    const notices = installed("dist/js/THIRD-PARTY-NOTICES.txt");
    for (const name of ["commander", "ssh2", "undici", "dockerode"])
      expect(notices).toMatch(new RegExp(`^== ${name} .*\n\n(?!Its package has no)`, "m"));
    expect(notices).not.toMatch(/^== (@temporalio|@aws-sdk\/client-s3|vitest)/m);
  });

  test("runs a task to a branch, with a receipt that verifies", async () => {
    const { stdout, stderr } = await user.shell("cd project; mayfly run");
    expect(stdout).toMatch(/^published/m);
    expect(stderr).toContain("auto took runc, not a VM");
    const branch = "$(git branch --list 'mayfly/*' --format '%(refname)')";
    expect((await user.shell(`cd project; git show ${branch}:src/a.txt`)).stdout).toBe("new");
    expect((await mayfly("verify last")).exitCode).toBe(0);
  });

  test("its declarations are the library's own, and name nothing internal", () => {
    const declarations = files.filter((path) => path.endsWith(".d.ts"));
    expect(declarations.filter((path) => !/^dist\/types\/src\/(index|library\/\w+)\.d\.ts$/.test(path))).toEqual([]);
    const reached = new Set(["dist/types/src/index.d.ts"]);
    for (const path of reached) {
      const code = installed(path).replace(/\/\*.*?\*\//gs, "");
      expect(code).not.toMatch(/\b(any|[kK]eeper|[rR]eplica|[rR]unner|Plan|[cC]lock|requestId|progress)\b(?!")/);
      for (const [, name = ""] of code.matchAll(/(?:from |import\()"(.*?)"/g))
        if (!name.startsWith("node:")) reached.add(join(dirname(path), name.replace(/\.js$/, ".d.ts")));
    }
    expect([...reached].sort()).toEqual(declarations.sort());
  });

  test("a strict TypeScript program and the guide's examples compile against its types, and it runs a task", async () => {
    const libraries = ["@types/node", "undici-types"];
    await execa("cp", ["-r", "--parents", ...libraries, join(user.home, "node_modules")], {
      cwd: packagePath("node_modules"),
    });
    writeFileSync(join(user.home, "use.mts"), CONSUMER);
    const examples = Object.values(EXAMPLES).map((code, index) => {
      writeFileSync(join(user.home, `example-${index}.mts`), code);
      return `example-${index}.mts`;
    });
    const strict = ["--strict", "--exactOptionalPropertyTypes", "--noUncheckedIndexedAccess"];
    const flags = [...strict, "--module", "nodenext", "--target", "es2022", "--types", "node"];
    await execa(packagePath("node_modules/.bin/tsc"), [...flags, "use.mts", ...examples], { cwd: user.home });
    expect((await user.shell("cd project; node ../use.mjs")).stdout).toBe("published bad_arguments");
  });

  test("doctor gives one command for the Debian packages that are missing", async () => {
    expect(finding(await mayfly("doctor"), "system").status).toBe("ok");
    const hide = "for path in $(which -a newuidmap mmdebstrap); do mount --bind /dev/null $path; done";
    expect(finding(await mayfly("doctor", hide), "system")).toMatchObject({
      status: "warn",
      remedy: expect.stringContaining("apt-get install --no-install-recommends uidmap mmdebstrap`"),
    });
  });

  describe("where user namespaces are restricted", () => {
    const explained = {
      message: expect.stringContaining("restricts user namespaces"),
      remedy: expect.stringContaining("Docker engine"),
    };
    const countRuns = async () => JSON.parse((await user.shell("mayfly ls --json")).stdout).length;

    test("doctor and run name the cause and the remedy, and nothing runs", async () => {
      expect(await mayfly("doctor")).toMatchObject({ ready: true, exitCode: 0 });
      const runs = await countRuns();
      const report = await mayfly("doctor", RESTRICT_USER_NAMESPACES);
      expect(report).toMatchObject({ ready: false, exitCode: 1 });
      expect(finding(report, "runc")).toMatchObject(explained);
      expect(finding(report, "auto")).toMatchObject({ status: "fail", ...explained });
      expect((await mayfly("run", RESTRICT_USER_NAMESPACES)).error).toMatchObject(explained);
      expect((await mayfly("run --provisioner runc", RESTRICT_USER_NAMESPACES)).error).toMatchObject(explained);
      expect(await countRuns()).toBe(runs);
    });

    test("doctor says that no first image can be built", async () => {
      const withoutImage = 'export MAYFLY_CACHE="$HOME/empty"';
      expect(finding(await mayfly("doctor"), "image").status).toBe("ok");
      const report = await mayfly("doctor", `${withoutImage}; ${RESTRICT_USER_NAMESPACES}`);
      expect(finding(report, "image")).toMatchObject({ status: "warn", ...explained });
    });

    test.runIf(FULL)("auto says that it takes docker instead, and a named runc still fails", async ({ skip }) => {
      const obstacle = whyNoEngine("dockerd");
      if (obstacle) skip(obstacle);
      await using _engine = await openDocker(dirname(user.engineSocket));
      await execa("chown", ["nobody", user.engineSocket]);
      const report = await mayfly("doctor", RESTRICT_USER_NAMESPACES);
      expect(finding(report, "sandbox").message).toContain("127.0.0.1:1");
      expect(finding(report, "auto").message).toMatch(/^takes docker: This machine restricts user namespaces/);
      // The engine has no network, so the build gets no further than asking for its builder.
      const { stdout, stderr } = await user.shell("cd project; mayfly run", {
        before: RESTRICT_USER_NAMESPACES,
        reject: false,
      });
      expect(stderr).toContain("auto took docker: This machine restricts user namespaces");
      expect(stdout + stderr).toContain("127.0.0.1:1");
      expect((await mayfly("run --provisioner runc", RESTRICT_USER_NAMESPACES)).error).toMatchObject(explained);
    });
  });
});
