import { type Command, Option } from "commander";
import { command, type OnExit, provisioner, repeatable } from "./shared.js";

export const watched = (parent: Command) =>
  parent
    .option("-v, --verbose", "stream the sandboxes' output, also without a terminal")
    .option("-q, --quiet", "show no progress");

/** They outrank the task's own, and with them a repository needs no task file. */
export const withTaskFlags = (parent: Command) =>
  parent
    .argument("[task]", "the task file; default: mayfly.yaml, or else what `init` would draft")
    .option("--preset <name>", "claude-code, codex, gemini or opencode, with its usual key variable")
    .option("--agent <command>", "the agent: a shell command")
    .option("--gate <command>", "a command of the gate; may be repeated", repeatable)
    .option("--prompt <text>", "what the agent is asked to do")
    .addOption(new Option("--prompt-file <file>", "the same, from a file").conflicts("prompt"));

export function defineRun(program: Command, onExit: OnExit): void {
  const example = 'run --preset claude-code --prompt "Fix the date parser"';
  withTaskFlags(watched(command(program, "run", "run a task: the agent, then the gate, then a branch", example)))
    .addOption(provisioner())
    .option("--repo <url>", "work on this repository, and push the branch to it")
    .option("--dirty", "start from your uncommitted work too")
    .option("--unpushed", "let the pull request carry your own commits that were never pushed")
    .option("--request-id <key>", "in a fleet, make one run however often this key is sent")
    .option("--queue <name>", "in a fleet, send it to this queue")
    .action(async (task, flags) => {
      onExit(await (await import("../commands/run.js")).run(task, flags));
    });
}
