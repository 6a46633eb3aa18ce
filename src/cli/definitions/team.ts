import { type Command, Option } from "commander";
import { command, group, repeatable } from "./shared.js";

const account = () => import("../remote/account.js");

export function defineTeamCommands(program: Command): void {
  command(program, "login", "send later commands to a team's server", "login https://mayfly.example.com")
    .argument("[url]", "the server; default: the last one")
    .option("--no-browser", "print a link, and ask for the code that it shows; the default over SSH")
    .action(async (url, flags) => (await import("../remote/login.js")).login(url, flags));

  command(program, "logout", "end the session, and run commands on this machine again", "logout").action(
    async (flags) => (await import("../remote/login.js")).logout(flags),
  );

  command(program, "whoami", "show your roles on the server, and today's spend", "whoami").action(async (flags) =>
    (await account()).whoami(flags),
  );

  const sessions = group(program, "sessions", "list and end log-ins and service tokens", "sessions ls");
  command(sessions, "ls", "list yours, or everyone's if you administer the server", "sessions ls").action(
    async (flags) => (await account()).listSessions(flags),
  );
  command(sessions, "end", "end one, or all of a person's", "sessions end ada@example.com")
    .argument("<session>", "its id, or a person's name")
    .action(async (session, flags) => (await account()).endSessions(session, flags));

  command(program, "token", "make a token for a service", "token ci --role run --repo https://example.com/shop/app")
    .argument("<name>", "what the service is called in each run's record")
    .addOption(new Option("--role <role>", "what it may do").choices(["view", "run"]).default("view"))
    .requiredOption("--repo <pattern>", "where it may do that; may be repeated", repeatable)
    .option("--expires <time>", "up to 365d; default: 30d")
    .action(async (name, flags) => (await account()).makeToken(name, flags));
}
