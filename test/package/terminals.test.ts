import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, expect, test } from "vitest";
import { FULL, MAYFLY, makeProject, type Project } from "../support/project.js";

const ESCAPE = "\x1b";
const COLOUR = /\[\d+m/;
const OFTEN = [
  "ls",
  "stats",
  "show last",
  "logs last",
  "audit last --events",
  "verify last",
  "loop ls",
  "loop show nightly",
];
const SELDOM = [
  ...["--help", "check", "doctor", "diff last", "audit last", "audit --all --csv", "report last -o -", "ls --json"],
  ...["policy why example.com", "policy learn last", "key show", "image ls", "completion bash", "freeze --lift"],
  ...["loop pause nightly", "loop unpause nightly", "loop tick nightly -q", "run -q"],
];
const COMMANDS = FULL ? [...OFTEN, ...SELDOM] : OFTEN;

let project: Project;
let piped: string;
beforeAll(async () => {
  project = makeProject({
    task: { name: "nightly", trigger: { schedule: "0 6 * * *" }, agent: { run: "echo chatter | tee src/a.txt" } },
  });
  project.configure({ docker: { host: `unix://${project.folder}/no-engine` } });
  expect(await project.mayfly("loop", "add")).toMatchObject({ exitCode: 0 });
  const { exitCode, stdout, stderr } = await project.mayfly("run");
  expect(exitCode).toBe(0);
  piped = stdout + stderr;
});
afterAll(() => project?.[Symbol.asyncDispose]());

async function inTerminal(line: string, settings = {}) {
  const { PATH, HOME, MAYFLY_HOME, MAYFLY_CACHE, MAYFLY_CONFIG } = project.env as NodeJS.ProcessEnv;
  const env = { PATH, HOME, MAYFLY_HOME, MAYFLY_CACHE, MAYFLY_CONFIG, TERM: "xterm-256color", ...settings };
  const command = `"${process.execPath}" "${MAYFLY}" ${line}`;
  const options = { cwd: project.repo.root, env, extendEnv: false, stdin: "ignore", reject: false } as const;
  return (await execa("script", ["-qec", command, "/dev/null"], options)).stdout;
}

/** The reader has gone before the first byte, which is `| head` at its worst. */
function unread(line: string) {
  const started = project.launch(line.split(" "));
  started.child.stdout!.destroy();
  return started;
}

test("without a terminal, a run shows neither escapes nor the sandbox's output", () => {
  expect(piped).toContain("published");
  for (const text of [ESCAPE, "\r", "chatter"]) expect(piped).not.toContain(text);
});

test("each stream is coloured if it is a terminal, and a dumb one gets no escapes", async () => {
  expect(await inTerminal("show last")).toMatch(COLOUR);
  expect(await inTerminal("show nothing >/dev/null")).toMatch(COLOUR);
  expect(await inTerminal("show last | cat")).not.toContain(ESCAPE);
  const dumb = await inTerminal("run", { TERM: "dumb" });
  expect(dumb).toContain("chatter");
  expect(dumb).not.toContain(ESCAPE);
});

test.for(COMMANDS)("%s honours NO_COLOR, and ends quietly at a closed pipe", async (line) => {
  const shown = await inTerminal(line, { NO_COLOR: "1" });
  expect(shown).toMatch(/\w/);
  expect(shown).not.toMatch(COLOUR);
  const { exitCode, stderr } = await unread(line).ended;
  expect(exitCode).toBe(0);
  expect(stderr).not.toMatch(/EPIPE|mayfly:/);
});

test("serve goes on when its reader has gone", async () => {
  const server = unread("serve --port 0");
  try {
    const listeners = async () => (await execa("ss", ["-Hltnp"])).stdout;
    await expect.poll(listeners, { timeout: 120_000, interval: 200 }).toContain(`pid=${server.child.pid},`);
  } finally {
    server.child.kill("SIGTERM");
  }
  expect(await server.ended).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining("EPIPE") });
});

test("a closed pipe does not turn a failure into success", async () => {
  appendFileSync(join((await project.json("show", "last")).dir, "journal.jsonl"), "{}\n");
  for (const line of ["verify last", "verify last --json", "show nothing --json"]) {
    const { exitCode } = await project.mayfly(...line.split(" "));
    expect(exitCode).not.toBe(0);
    expect(await unread(line).ended).toMatchObject({ exitCode, stderr: "" });
  }
  for (const line of ["audit last", "audit last --events", "audit last --csv"])
    expect(await unread(line).ended).toMatchObject({ exitCode: 70, stderr: expect.stringContaining("is not whole") });
});
