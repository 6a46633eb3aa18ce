// The commands that take up a run that has stopped.
import { MayflyError } from "../../base/errors.js";
import { confirmAtTerminal } from "../confirm-trust.js";
import { type TaskFlags, taskOptionsOf } from "../flags.js";
import { type Flags, watch } from "./run.js";

export function splitBudget(pair: string): [string, string] {
  const [, key, value] = /^(\w+)=(.+)$/.exec(pair) ?? [];
  if (key && value) return [key, value];
  throw new MayflyError("bad_arguments", `--budget ${pair} is not KEY=VALUE.`, "Write one such as --budget usd=10.");
}

export async function resume(id: string, flags: Flags & { budget?: string[]; newImage?: boolean }): Promise<number> {
  const budget = Object.fromEntries((flags.budget ?? []).map(splitBudget));
  return watch(flags, (runner, options) => runner.resume(id, { ...options, budget, newImage: flags.newImage }));
}

export async function continueRun(id: string, flags: Flags & TaskFlags & { unpushed?: boolean }): Promise<number> {
  const given = {
    continues: id,
    prompt: taskOptionsOf(flags).prompt,
    unpushed: flags.unpushed,
    confirmTrust: confirmAtTerminal(),
  };
  return watch(flags, (runner, options) => runner.run({ ...options, ...given }));
}

export async function decide(
  verdict: "approve" | "reject",
  id: string,
  flags: Flags & { commit?: string; reason?: string },
): Promise<number> {
  const { commit, reason } = flags;
  return watch(flags, (runner, options) => runner[verdict](id, { ...options, commit, reason }));
}
