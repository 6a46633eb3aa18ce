import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { offerFor } from "../../src/cli/completion/candidates.js";
import { buildProgram } from "../../src/cli/program.js";
import { MAYFLY, makeProject, type Project } from "../support/project.js";
import { findTool } from "../support/tools.js";

const RUN_ID = "0abcdefgh123456";

/** What is typed before Tab, and what the line then reads. */
const LINES = [
  ["doc", "doctor"],
  ["--config x loop unp", "--config x loop unpause"],
  ["run --provis", "run --provisioner"],
  ["run --provisioner q", "run --provisioner qemu"],
  ["run --provisioner=q", "run --provisioner=qemu"],
  ["logs --phase agent 0a", `logs --phase agent ${RUN_ID}`],
  ["loop tick ni", "loop tick nightly"],
  ["ls --loop ni", "ls --loop nightly"],
  ["check may", "check mayfly.yaml"],
  ["ls --config=may", "ls --config=mayfly.yaml"],
  ["exec ls --provis", "exec ls --provis"],
];

const SHELLS = {
  bash: { flags: "--norc", load: 'eval "$(mayfly completion bash)"' },
  zsh: { flags: "-f", load: 'autoload compinit; compinit -uD; eval "$(mayfly completion zsh)"' },
  fish: { flags: "--no-config", load: "mayfly completion fish | source" },
};

let project: Project;
beforeAll(async () => {
  project = makeProject({ task: { name: "nightly", trigger: { schedule: "0 6 * * *" } } });
  expect(await project.mayfly("loop", "add")).toMatchObject({ exitCode: 0 });
  mkdirSync(join(project.home, "runs", RUN_ID), { recursive: true });
  mkdirSync(join(project.folder, "bin"));
  const command = `#!/bin/sh\n[ "$1" != completion ] || exec "${process.execPath}" "${MAYFLY}" "$@"\necho "$*" >>"$TYPED"\n`;
  writeFileSync(join(project.folder, "bin/mayfly"), command, { mode: 0o755 });
});
afterAll(() => project?.[Symbol.asyncDispose]());

describe.for(Object.entries(SHELLS))("%s", ([name, { flags, load }]) => {
  test("Tab completes commands, flags, choices, runs, loops and files", async ({ skip }) => {
    const shell = findTool(name) ?? skip(`${name} is missing.`);
    const typed = join(project.folder, `typed-${name}`);
    writeFileSync(typed, "");
    const terminal = execa("script", ["-qec", `${shell} ${flags} -i`, "/dev/null"], {
      cwd: project.repo.root,
      env: { ...project.env, TYPED: typed, TERM: "xterm", PATH: `${project.folder}/bin:${process.env.PATH}` },
      reject: false,
    });
    try {
      terminal.stdin.write(`${load}\n${LINES.map(([start]) => `mayfly ${start}\t\n`).join("")}exit\n`);
      await terminal;
    } finally {
      terminal.kill();
    }
    expect(readFileSync(typed, "utf8").trimEnd().split("\n")).toEqual(LINES.map(([, whole]) => whole));
  });
});

test("every flag of every command is offered", async () => {
  const program = buildProgram(() => {});
  const leaves = program.commands.flatMap((command) =>
    command.commands.length === 0
      ? [{ words: [command.name()], command }]
      : command.commands.map((each) => ({ words: [command.name(), each.name()], command: each })),
  );
  expect(leaves.length).toBeGreaterThan(30);
  for (const { words, command } of leaves) {
    const offered = ((await offerFor(program, words, "--")) as any[]).map(({ word }) => word);
    expect(offered).toEqual([...command.options.filter(({ hidden }) => !hidden).map(({ long }) => long), "--help"]);
  }
});
