import { existsSync } from "node:fs";
import { type Command, CommanderError } from "commander";
import { errnoOf, MayflyError, toMayflyError } from "../base/errors.js";
import { findPlaces } from "../base/places.js";
import type { Launched } from "../jail/launch.js";
import { openDebugLog } from "./debug.js";
import { type OnExit, rootCommand } from "./definitions/shared.js";
import { BAD_INPUT, exitCodeOfError } from "./exit-codes.js";
import { printError, printJson } from "./output.js";

/** Node's own code for a top-level `await` that never settles. */
const NEVER_ENDED = 13;

/** `run` and `exec` are spared the definitions of the other commands. */
async function programFor([first]: readonly string[], onExit: OnExit): Promise<Command> {
  if (first !== "run" && first !== "exec") return (await import("./program.js")).buildProgram(onExit);
  const program = rootCommand();
  if (first === "run") (await import("./definitions/run.js")).defineRun(program, onExit);
  else (await import("./definitions/exec.js")).defineExec(program, onExit);
  return program;
}

async function main(words: readonly string[], firstRelay: Launched | undefined): Promise<number> {
  await using _relay = firstRelay && (await import("../engine/relay/process.js")).keepFirstRelay(firstRelay);
  let exitCode = 0;
  let chosen: string | undefined;
  const onExit = (code: number) => (exitCode = code);
  const program = await programFor(words, onExit);
  if (process.env.MAYFLY_SERVER || existsSync(`${findPlaces().home}/login.json`))
    (await import("./remote/redirect.js")).redirect(program, onExit);
  program.hook("preSubcommand", (_, command) => {
    chosen = command.name();
  });
  try {
    await program.parseAsync(words, { from: "user" });
    return exitCode;
  } catch (thrown) {
    if (errnoOf(thrown) === "EPIPE") return exitCode;
    if (thrown instanceof CommanderError && (thrown.exitCode === 0 || thrown.code === "commander.help")) {
      return thrown.exitCode === 0 ? 0 : BAD_INPUT;
    }
    const help = `See \`mayfly ${chosen ? `${chosen} ` : ""}--help\`.`;
    const error =
      thrown instanceof CommanderError
        ? new MayflyError("bad_arguments", thrown.message.replace(/^error: /, ""), help)
        : toMayflyError(thrown);
    (await openDebugLog())?.error({ err: thrown });
    // Read from the words, as it must hold for a command line that could not be parsed too.
    const ownWords = words.includes("--") ? words.slice(0, words.indexOf("--")) : words;
    if (ownWords.includes("--json")) await printJson({ error });
    else printError(error);
    return exitCodeOfError(error, chosen);
  }
}

export function start(firstRelay: Launched | undefined): void {
  // A reader that goes away must not keep a run from cleaning up.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});
  // Stands if the process runs out of work before the command has ended.
  process.exitCode = NEVER_ENDED;
  void main(process.argv.slice(2), firstRelay).then((code) => {
    process.exitCode = code;
  });
}
