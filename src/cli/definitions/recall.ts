import type { Command } from "commander";
import { command, RUN_ID } from "./shared.js";

export function defineRecallCommands(program: Command): void {
  command(program, "search", "search the docs and earlier runs, as `recall` does", "search how do we treat sessions")
    .argument("<query...>", "a name or a question")
    .option("-n, --limit <count>", "so many hits; default: 5")
    .option("--task <file>", "the task whose agent is asking; default: the one here")
    .option("--repo <url>", "the repository, in place of the task's")
    .action(async (words, flags) => (await import("../commands/recall.js")).search(words, flags));

  command(program, "strike", "keep a run out of what `recall` and `search` find", "strike last")
    .argument("<id>", RUN_ID)
    .option("--lift", "let it be found again")
    .action(async (id, flags) => (await import("../commands/recall.js")).strike(id, flags));
}
