import { type Command, Option } from "commander";
import { command, PHASES, RUN_ID } from "./shared.js";

export function defineLookingCommands(program: Command): void {
  command(program, "ls", "list the runs, newest first", "ls --json").action(async (flags) =>
    (await import("../commands/inspect.js")).ls(flags),
  );

  command(program, "show", "show a run's result", "show last")
    .argument("<id>", RUN_ID)
    .action(async (id, flags) => (await import("../commands/inspect.js")).show(id, flags));

  command(program, "logs", "print what a run's commands printed", "logs last -f")
    .argument("<id>", RUN_ID)
    .option("-f, --follow", "go on until the run ends")
    .addOption(new Option("--phase <name>", "only this phase").choices([...PHASES, "services"]))
    .action(async (id, flags) => (await import("../commands/logs.js")).logs(id, flags));

  command(program, "diff", "print a run's change, published or not", "diff last --raw | git apply")
    .argument("<id>", RUN_ID)
    .option("--raw", "leave control characters as they are, for `git apply`")
    .action(async (id, flags) => (await import("../commands/inspect.js")).diff(id, flags));
}
