// After `mayfly login`, gives each command the action that asks the server.
import type { Command } from "commander";
import { MayflyError } from "../../base/errors.js";
import type { OnExit } from "../definitions/shared.js";
import { HERE, refuseFlags } from "./local-only.js";

/** Takes a command's arguments and then its flags, and may give an exit code. */
type Action = (...given: never[]) => Promise<unknown>;

/** They are about this machine, or ask the server themselves. A timer of this machine runs `loop tick`. */
const LEFT_ALONE = new Set([
  ...["init", "exec", "shell", "doctor", "image", "gc", "serve", "worker", "completion", "loop tick"],
  ...["login", "logout", "whoami", "sessions", "token"],
]);

const running = () => import("./running.js");
const looking = () => import("./looking.js");
const evidence = () => import("./evidence.js");
const recall = () => import("./recall.js");
const policy = () => import("./policy.js");
const loops = () => import("./loops.js");

const ACTIONS: Readonly<Record<string, () => Promise<Action>>> = {
  run: async () => (await running()).run,
  check: async () => (await running()).check,
  continue: async () => (await running()).continueRun,
  resume: async () => (await running()).resume,
  approve: async () => (await running()).approve,
  reject: async () => (await running()).reject,
  allow: async () => (await import("./grants.js")).allow,
  answer: async () => (await import("./grants.js")).answer,
  kill: async () => (await running()).kill,
  freeze: async () => (await running()).freeze,
  ls: async () => (await looking()).ls,
  stats: async () => (await looking()).stats,
  show: async () => (await looking()).show,
  diff: async () => (await looking()).diff,
  logs: async () => (await evidence()).logs,
  audit: async () => (await evidence()).audit,
  report: async () => (await evidence()).report,
  verify: async () => (await evidence()).verify,
  search: async () => (await recall()).search,
  strike: async () => (await recall()).strike,
  "policy why": async () => (await policy()).why,
  "policy learn": async () => (await policy()).learn,
  "key show": async () => (await evidence()).showKey,
  "loop ls": async () => (await loops()).ls,
  "loop show": async () => (await loops()).show,
  "loop pause": async () => (await loops()).pause,
  "loop unpause": async () => (await loops()).unpause,
};

function redirectUnder(parent: Command, prefix: string, onExit: OnExit): void {
  for (const command of parent.commands) {
    const name = prefix + command.name();
    if (LEFT_ALONE.has(name) || name.startsWith("_")) continue;
    if (command.commands.length > 0) {
      redirectUnder(command, `${name} `, onExit);
      continue;
    }
    // One with no action here is refused, as it would seem to have acted on the team's runs.
    command.action(async (...given: unknown[]) => {
      const load = ACTIONS[name];
      if (load === undefined)
        throw new MayflyError(
          "bad_arguments",
          `\`mayfly ${name}\` cannot be sent to a team's server.`,
          `Run it on the server itself. ${HERE}`,
        );
      refuseFlags(command.opts(), "config");
      const code = await (await load())(...(given as never[]));
      if (typeof code === "number") onExit(code);
    });
  }
}

export function redirect(program: Command, onExit: OnExit): void {
  if (process.env.MAYFLY_SERVER !== "off") redirectUnder(program, "", onExit);
}
