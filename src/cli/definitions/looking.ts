import { type Command, Option } from "commander";
import { command, PHASES, RUN_ID, repeatable } from "./shared.js";

const narrowable = (listing: Command) =>
  listing
    .option("--since <when>", "only runs started since this age or date, such as 7d or 2026-01-31")
    .option("--task <name>", "only this task's runs")
    .option("--loop <name>", "only this loop's turns")
    .option("--agent <name>", "only this preset's runs, or `command`");

export function defineLookingCommands(program: Command): void {
  narrowable(command(program, "ls", "list the runs, newest first", "ls --state awaiting_approval"))
    .option("--state <word>", "only in this state or for this reason, or `live`; repeatable", repeatable)
    .option("-n, --limit <count>", "only the newest so many")
    .action(async (flags) => (await import("../commands/ls.js")).ls(flags));

  narrowable(command(program, "stats", "how runs fare, by task, loop and agent", "stats --since 7d")).action(
    async (flags) => (await import("../commands/stats.js")).stats(flags),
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
    .option("--commits", "print each commit, with its message and its own change")
    .option("--kept", "print the work that was saved but is not in the run's commit")
    .option("--raw", "leave control characters as they are, for `git apply`")
    .action(async (id, flags) => (await import("../commands/inspect.js")).diff(id, flags));
}
