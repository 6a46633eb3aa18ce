import type { Command } from "commander";
import { defineCompletionCommand } from "./definitions/completion.js";
import { defineEvidenceCommands } from "./definitions/evidence.js";
import { defineGrantCommands } from "./definitions/grants.js";
import { defineLookingCommands } from "./definitions/looking.js";
import { defineLoopCommands } from "./definitions/loop.js";
import { defineMachineCommands } from "./definitions/machine.js";
import { defineRecallCommands } from "./definitions/recall.js";
import { defineRunningCommands } from "./definitions/running.js";
import { defineServeCommand } from "./definitions/serve.js";
import { rootCommand } from "./definitions/shared.js";
import { defineTeamCommands } from "./definitions/team.js";
import { defineWorkerCommand } from "./definitions/worker.js";

/** Each command's code is loaded only when it is the one chosen. Its exit code goes to `onExit`. */
export function buildProgram(onExit: (code: number) => void): Command {
  const program = rootCommand();
  defineRunningCommands(program.commandsGroup("Run a task:"), onExit);
  defineGrantCommands(program);
  defineLoopCommands(program.commandsGroup("Run unattended:"), onExit);
  defineServeCommand(program);
  defineLookingCommands(program.commandsGroup("Look at runs:"));
  defineRecallCommands(program);
  defineEvidenceCommands(program.commandsGroup("Answer an auditor:"), onExit);
  defineTeamCommands(program.commandsGroup("Work in a team:"));
  defineMachineCommands(program.commandsGroup("Keep this machine:"), onExit);
  defineWorkerCommand(program, onExit);
  defineCompletionCommand(program);
  return program;
}
