import { type Command, Option } from "commander";
import { defineExec } from "./exec.js";
import { defineRun, watched, withTaskFlags } from "./run.js";
import { command, type OnExit, provisioner, RUN_ID, repeatable } from "./shared.js";

const SAME_REPO = "the run's own URL again, if it needs the token that was in it";

const PATTERNS =
  "changelog-drafter, ci-sweeper, daily-triage, dependency-sweeper, github-action, issue-triage, post-merge-cleanup or pr-babysitter";

export function defineRunningCommands(program: Command, onExit: OnExit): void {
  command(program, "init", "draft a task for this repository", "init --agent ./fix.sh")
    .option("--agent <command>", "the agent's shell command")
    .option("--preset <name>", "claude-code, codex, gemini or opencode, instead of --agent")
    .option("--prompt <text>", "what the agent is asked to do")
    .option("--pattern <name>", `start from a loop's pattern: ${PATTERNS}`)
    .option("-o, --output <file>", "write the task here; default: mayfly.yaml")
    .option("--force", "replace what exists")
    .action(async (flags) => (await import("../commands/init.js")).init(flags));

  withTaskFlags(command(program, "check", "print what a task would be granted", "check mayfly.yaml"))
    .addOption(provisioner())
    .option("--repo <url>", "check it for this repository")
    .action(async (task, flags) => (await import("../commands/prepare.js")).check(task, flags));

  command(program, "trust", "accept what a task asks for, for its repository", "trust mayfly.yaml")
    .argument("[task]", "the task file; default: mayfly.yaml")
    .option("--repo <url>", "trust it for this repository")
    .option("--revoke", "take back all that was accepted for the repository")
    .option("--list", "list what has been accepted")
    .action(async (task, flags) => (await import("../commands/trust.js")).trust(task, flags));

  defineRun(program, onExit);
  defineExec(program, onExit);

  withTaskFlags(
    command(program, "shell", "open a terminal in a sandbox, under a task's policy and audit", "shell mayfly.yaml"),
  )
    .addOption(provisioner())
    .option("--repo <url>", "work on this repository")
    .action(async (task, flags) => onExit(await (await import("../commands/shell.js")).shell(task, flags)));

  command(program, "kill", "stop a run now", "kill last")
    .argument("<id>", RUN_ID)
    .action(async (id, flags) => (await import("../commands/stop.js")).kill(id, flags));

  watched(command(program, "resume", "do what is missing of a blocked run", "resume last --budget usd=10"))
    .argument("<id>", RUN_ID)
    .option("--budget <key=value>", "set a new limit, within the ceiling; may be repeated", repeatable)
    .option("--new-image", "go on even though the image has been rebuilt")
    .addOption(provisioner())
    .option("--repo <url>", SAME_REPO)
    .action(async (id, flags) => onExit(await (await import("../commands/resume.js")).resume(id, flags)));

  watched(
    command(
      program,
      "continue",
      "add to a run's work, on the same branch and pull request",
      'continue last --prompt "Also handle leap years"',
    ),
  )
    .argument("<id>", RUN_ID)
    .option("--prompt <text>", "what the agent is to do next")
    .addOption(new Option("--prompt-file <file>", "the same, from a file").conflicts("prompt"))
    .addOption(provisioner())
    .option("--repo <url>", SAME_REPO)
    .option("--unpushed", "let the pull request carry your own commits that were never pushed")
    .action(async (id, flags) => onExit(await (await import("../commands/resume.js")).continueRun(id, flags)));

  const decisions = {
    approve: "approve a waiting run's commit, and publish it",
    reject: "reject a waiting run's commit",
  };
  for (const verdict of ["approve", "reject"] as const) {
    watched(command(program, verdict, decisions[verdict], `${verdict} last --reason "Read the diff"`))
      .argument("<id>", RUN_ID)
      .option("--reason <text>", "why, for the record")
      .option("--commit <sha>", "refuse unless the request is for this commit")
      .option("--repo <url>", SAME_REPO)
      .action(async (id, flags) => onExit(await (await import("../commands/resume.js")).decide(verdict, id, flags)));
  }

  command(
    program,
    "freeze",
    "stop every run, revoke what they hold, and let none start",
    'freeze --reason "Leaked key"',
  )
    .option("--lift", "let runs start again")
    .option("--reason <text>", "shown to whoever tries to start one")
    .option("--since <age>", "how far back to list outside effects", "24h")
    .action(async (flags) => onExit(await (await import("../commands/freeze.js")).freeze(flags)));
}
