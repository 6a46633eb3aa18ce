import { Argument, type Command } from "commander";
import { SHELLS } from "../completion/scripts.js";
import { group } from "./shared.js";

export function defineCompletionCommand(program: Command): void {
  group(program, "completion", "print a shell's completion script", "completion bash >> ~/.bashrc")
    .addArgument(new Argument("<shell>", "the shell").choices(SHELLS))
    .argument("[words...]", "for that script: the command line to complete, after --")
    .action(async (shell, words) => (await import("../completion/command.js")).completion(program, shell, words));
}
