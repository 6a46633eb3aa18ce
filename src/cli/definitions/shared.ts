import { type Command, Option } from "commander";
import { SANDBOX_PHASES } from "../../core/events.js";

export type OnExit = (code: number) => void;

export const RUN_ID = "a run's id, a unique start of one, or `last`";
export const PHASES = SANDBOX_PHASES;
export const repeatable = (value: string, earlier: string[] = []) => [...earlier, value];
export const provisioner = () =>
  new Option("--provisioner <name>", "what makes the sandbox; default: the task's, or auto").choices([
    "auto",
    "runc",
    "qemu",
    "docker",
    "remote",
  ]);

export function command(parent: Command, name: string, description: string, example: string): Command {
  return parent
    .command(name)
    .description(description)
    .option("--json", "print JSON alone on stdout")
    .option("--config <file>", "the operator's config")
    .addHelpText("after", `\nExample:\n  $ mayfly ${example}`);
}

export const group = (parent: Command, name: string, description: string, example: string): Command =>
  parent.command(name).description(description).addHelpText("after", `\nExample:\n  $ mayfly ${example}`);
