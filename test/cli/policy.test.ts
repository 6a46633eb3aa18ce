import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { makeProject } from "../support/project.js";
import { makeServedProject } from "../support/served-project.js";

const TASK = `version: 1
agent: { run: "true" }
gate: "true"
network:
  allow:
    - "*.example.com"
    - { host: api.example.org, methods: [GET], paths: ["/v1/**"] }
    - { host: db.example.org, protocol: tcp, port: 6379 }
  setup: [files.example.org]
  deny: [ads.example.com]
files:
  hide: ["**/.env"]
  write: ["src/**", "*.md", ".github/**"]
  protect: ["src/fixtures"]
`;

describe("policy why", () => {
  const project = makeProject({
    files: { "mayfly.yaml": TASK },
    config: { ceiling: { network: { deny: ["banned.example.com"] } } },
  });
  afterAll(() => project[Symbol.asyncDispose]());

  test.for([
    ["https://docs.example.com/a?token=x", "network allow mayfly.yaml:6"],
    ["https://ads.example.com", "network deny mayfly.yaml:10"],
    ["https://banned.example.com", expect.stringMatching(/^network deny .*config\.yaml:\d+$/)],
    ["http://docs.example.com", "network deny"],
    ["api.example.org:443", "network allow mayfly.yaml:7"],
    ["api.example.org --method post", "network deny"],
    ["https://api.example.org/v1/a", "network allow mayfly.yaml:7"],
    ["https://api.example.org/v1/%2e%2e/admin", "network deny"],
    ["tcp://db.example.org:6379", "network allow mayfly.yaml:8"],
    ["https://files.example.org --phase setup", "network allow mayfly.yaml:9"],
    ["https://files.example.org --phase base-gate-setup", "network allow mayfly.yaml:9"],
    ["https://files.example.org --phase base-gate", "network deny"],
    ["https://192.0.2.1/", "network deny"],
    ["src/a.txt", "read allow; write allow mayfly.yaml:13"],
    ["/workspace/src/fixtures/a", "read allow; write deny mayfly.yaml:14"],
    ["app/.ENV", "read deny mayfly.yaml:12; write deny mayfly.yaml:12"],
    [".github/workflows/ci.yml", "read allow; write deny the default protections"],
    ["README.md", "network deny; read allow; write allow mayfly.yaml:13"],
  ])("%s", async ([words, expected]) => {
    const { answers } = await project.json("policy", "why", ...words.split(" "));
    const told = answers.map(({ kind, verdict, rules }) =>
      [kind, verdict, ...rules.map(({ origin }) => origin)].join(" "),
    );
    expect(told.join("; ")).toEqual(expected);
  });

  test("says when a target could be a host or a path, and what would allow it", async () => {
    const { stdout } = await project.mayfly("policy", "why", "files.example.org");
    expect(stdout).toContain("could be a host or a path");
    expect(stdout).toMatch(/allowed in setup\n +to allow +add files\.example\.org to network\.allow\n/);
  });

  test.for(["/etc/passwd", "../outside", "ftp://me:hunter2@example.com/", "tcp://db.example.org"])(
    "refuses %s",
    async (target) => {
      const { exitCode, stderr } = await project.mayfly("policy", "why", target);
      expect(exitCode).toBe(2);
      expect(stderr).not.toContain("hunter2");
    },
  );
});

test("what policy learn prints serves the same run again, and nothing more", { timeout: 120_000 }, async () => {
  const script = `set -e
    curl -fsS -H "Authorization: Bearer $API_KEY" https://api.example.com/v1/rate
    curl -fsS -d x https://other.example.com/log
    curl -s https://unlisted.example.com/
    echo draft > src/draft.txt; git add -A; git commit -qm draft; git rm -q src/draft.txt
    cat input.txt > src/a.txt`;
  await using project = await makeServedProject({
    files: { "input.txt": "new\n", "check.sh": "grep -q new src/a.txt" },
    task: {
      agent: { run: script },
      gate: "sh check.sh",
      secrets: ["API_KEY"],
      network: { allow: ["api.example.com", "other.example.com", "idle.example.com"] },
    },
  });
  expect(await project.run()).toMatchObject({ reason: "published" });
  const taskText = readFileSync(join(project.repo.root, "mayfly.yaml"), "utf8");
  const { policy, yaml } = await project.json("policy", "learn", "last");
  expect(project.repo.git("status", "--porcelain")).toBe("");
  expect(yaml).toContain("# - unlisted.example.com  # denied");
  expect(policy).toMatchObject({
    secrets: ["API_KEY"],
    network: {
      allow: [
        { host: "api.example.com", methods: ["GET"], paths: ["/v1/rate"] },
        { host: "other.example.com", methods: ["POST"], paths: ["/log"] },
      ],
    },
    files: { read: expect.arrayContaining(["check.sh", "input.txt"]), write: ["src/a.txt", "src/draft.txt"] },
  });

  const { network, secrets, ...rest } = parse(taskText);
  project.repo.commit({ "mayfly.yaml": stringify(rest) + yaml });
  const again = await project.run();
  expect(again.reason).toBe("published");
  expect(again.events("net.http").map(({ host, verdict }) => `${verdict} ${host}`)).toEqual([
    "allow api.example.com",
    "allow other.example.com",
    "deny unlisted.example.com",
  ]);
  const { answers } = await project.json("policy", "why", "https://api.example.com/v1/other");
  expect(answers).toMatchObject([{ verdict: "deny" }]);
});
