import { type Command, Option } from "commander";
import { command, RUN_ID, repeatable } from "./shared.js";

export function defineGrantCommands(program: Command): void {
  const lists = ["allow", "setup", "gate"];
  command(program, "allow", "grant a host to a live or blocked run", "allow last pypi.org")
    .argument("<id>", RUN_ID)
    .argument("<host>", "such as example.com, '*.example.com' or http://example.com:8080")
    .option("--method <name>", "only this method; may be repeated", repeatable)
    .option("--path <glob>", "only these paths; may be repeated", repeatable)
    .addOption(new Option("--list <name>", "the list under network; default: where it was denied").choices(lists))
    .option("--reason <text>", "why, for the record")
    .action(async (id, host, flags) => (await import("../commands/grants.js")).allow(id, host, flags));

  command(program, "answer", "show the requests that wait for a person, or answer one", "answer last 1f0c93ab --yes")
    .argument("<id>", RUN_ID)
    .argument("[request]", "the id of a held request")
    .addOption(new Option("--yes", "send it").conflicts("no"))
    .option("--no", "refuse it")
    .option("--reason <text>", "why, for the record and for the agent")
    .action(async (id, request, flags) => (await import("../commands/grants.js")).answer(id, request, flags));
}
