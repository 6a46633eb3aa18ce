import fc from "fast-check";
import { expect, test } from "vitest";
import { DEFAULT_PROTECTIONS } from "../../src/policy/default-protections.js";
import { compileFilePolicy } from "../../src/policy/files.js";
import { compileGlob, coversGlob, globProblem, literalGlob } from "../../src/policy/globs.js";

const seeded = { seed: 2, numRuns: 1000 };
const matches = (glob, path) => compileGlob(glob)(path.split("/"));
const rules = (globs) => globs.map((glob) => ({ glob, origin: "t:1" }));
const policy = ({ read, write, hide = [], protect = [], unprotect = [] }: any) =>
  compileFilePolicy({
    read: read ? [rules(read)] : [],
    write: write ? [rules(write)] : [],
    hide: rules(hide),
    protect: rules(protect),
    unprotect: rules(unprotect),
    defaultProtect: DEFAULT_PROTECTIONS,
  });

test.for([
  ["**/*.env", ".env", true],
  ["**/*.env", ".config/a.env", true],
  ["src/**", "src/.eslintrc", true],
  ["src", "src/a/b.ts", true],
  ["./src/", "src/a.ts", true],
  ["/src", "src/a.ts", true],
  ["*.{js,ts}", "a.ts", true],
  ["app/(auth)/*.ts", "app/(auth)/a.ts", true],
  ["app/(a|b)*", "app/a", false],
  ["app/[id]/**", "app/[id]/a.ts", true],
  ["v[0-9].txt", "v7.txt", true],
  ["v[!0-9].txt", "v7.txt", false],
  ["**/*.pem", "a\nb/c\n.pem", true],
  ["notes.md", "docs/notes.md", false],
  ["src/**", "src", false],
  ["src", "src2/a.ts", false],
  ["*.md", "docs/a.md", false],
  ["*.md", "a.md\n", false],
])("%s against %j", ([glob, path, wanted]) => expect(matches(glob, path)).toBe(wanted));

test.for(["!src", "../x", "src\\a", "src/**.ts", "{a/b,c}", "*a*a*a*a*a", "", "a "])("%j is refused", (glob) => {
  expect(globProblem(glob)).toBeTypeOf("string");
});

const anyName = fc
  .string({ unit: fc.constantFrom(..."ab.-_ *?[]{}()!+^$|,@\"'\né"), minLength: 1, maxLength: 6 })
  .filter((name) => name !== "." && name !== "..");
const anyPath = fc.array(anyName, { minLength: 1, maxLength: 4 }).map((names) => names.join("/"));

test("wildcards match any name, however odd", () => {
  fc.assert(
    fc.property(
      anyPath,
      (path) => matches("**", path) && matches("**/*.env", `${path}.env`) && matches("x", `x/${path}`),
    ),
    seeded,
  );
});

test("globs are anchored, and a literal one matches its own path", () => {
  fc.assert(
    fc.property(anyPath, (path) => matches(literalGlob(path), path) && !matches(literalGlob(path), `zz/${path}`)),
    seeded,
  );
});

test("hide and protect hold in any case and Unicode form, while write is exact", () => {
  const word = fc.string({ unit: fc.constantFrom(..."abzéñüßσ"), minLength: 1, maxLength: 6 });
  fc.assert(
    fc.property(word, fc.constantFrom("NFC", "NFD"), (name, form) => {
      const disguised = `${name.toUpperCase().normalize(form)}/x`;
      expect(policy({ hide: [name] }).decideRead(disguised).verdict).toBe("deny");
      expect(policy({ protect: [name] }).decideWrite(disguised).verdict).toBe("deny");
      expect(policy({ write: [name] }).decideWrite(disguised).verdict).toBe("deny");
      expect(policy({ write: [name] }).decideWrite(`${name}/x`).verdict).toBe("allow");
    }),
    { ...seeded, numRuns: 100 },
  );
});

test("hide outranks read, protect outranks write, and what cannot be read cannot be written", () => {
  const files = policy({ read: ["src", "test"], hide: ["src/key"], write: ["**"], protect: ["test"] });
  const verdicts = (path) => [files.decideRead(path).verdict, files.decideWrite(path).verdict];
  expect(verdicts("src/a")).toEqual(["allow", "allow"]);
  expect(verdicts("src/key")).toEqual(["deny", "deny"]);
  expect(verdicts("test/a")).toEqual(["allow", "deny"]);
  expect(verdicts("docs/a")).toEqual(["deny", "deny"]);
});

test.for([
  "mayfly.yaml",
  ".github/workflows/ci.yml",
  ".GitHub/Workflows/ci.yml",
  ".gitlab-ci.yml",
  ".travis.yml",
  ".github/CODEOWNERS",
  ".gitmodules",
  ".husky/pre-commit",
  "lefthook.yml",
  "pkg/.envrc",
  ".vscode/tasks.json",
  ".claude/settings.json",
  ".mcp.json",
])("%s is protected until it is unprotected", (path) => {
  expect(policy({}).decideWrite(path)).toMatchObject({
    verdict: "deny",
    suggestion: expect.stringContaining("unprotect"),
  });
  expect(policy({ unprotect: [path] }).decideWrite(path).verdict).toBe("allow");
  expect(policy({ unprotect: [path], protect: [path] }).decideWrite(path).verdict).toBe("deny");
});

test("a folder that leads to a protected path is known as such", () => {
  const files = policy({ protect: ["test/fixtures/**"] });
  expect([".github", "test", "Test", "src"].map(files.isParentOfProtected)).toEqual([true, true, true, false]);
});

test.for([
  [".vscode/**", ".vscode/*.json", true],
  [".vscode", ".vscode/tasks.json", true],
  ["**", ".github", true],
  [".vscode/*.json", ".vscode/**", false],
  ["*/x", "**/x", false],
  [".vscode", "**", false],
])("%s covers %s: %s", ([outer, inner, wanted]) => expect(coversGlob(outer, inner)).toBe(wanted));
