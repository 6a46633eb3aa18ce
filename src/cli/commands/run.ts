import { exitCodeOf } from "../../evidence/result.js";
import { runTask } from "../../run/run-task.js";
import { openDebugLog } from "../debug.js";
import type { SandboxFlags } from "../flags.js";
import { abortOnInterrupt } from "../interrupt.js";
import { painterFor, printJson, printLines } from "../output.js";
import { watchLive } from "../views/live.js";
import { summarise } from "../views/summary.js";

interface Flags extends SandboxFlags {
  readonly repo?: string;
  readonly prompt?: string;
  readonly verbose?: boolean;
  readonly quiet?: boolean;
}

export async function run(task: string | undefined, flags: Flags): Promise<number> {
  const { config, provisioner, repo, prompt } = flags;
  const signal = abortOnInterrupt();
  const debug = await openDebugLog();
  const live = flags.quiet ? {} : watchLive(flags.verbose ?? process.stderr.isTTY);
  const listeners = debug ? { ...live, onEvent: (event: object) => debug.debug(event) } : live;
  const result = await runTask({ task, config, provisioner, repo, prompt, signal, ...listeners });
  if (flags.json) await printJson(result);
  else await printLines([...(flags.quiet ? [] : [""]), ...summarise(result, painterFor(process.stdout))]);
  return exitCodeOf(result);
}
