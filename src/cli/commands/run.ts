import type { RunListeners } from "../../engine/options.js";
import type { Runner } from "../../engine/runner.js";
import { exitCodeOf, type RunResult } from "../../journal/result.js";
import { confirmAtTerminal } from "../confirm-trust.js";
import { openDebugLog } from "../debug.js";
import { type SandboxFlags, type TaskFlags, taskOptionsOf } from "../flags.js";
import { abortOnInterrupt } from "../interrupt.js";
import { painterFor, printJson, printLines } from "../output.js";
import { runnerFor } from "../runner.js";
import { watchLive } from "../views/live.js";

export interface Flags extends SandboxFlags {
  readonly repo?: string;
  readonly verbose?: boolean;
  readonly quiet?: boolean;
}

type Shared = RunListeners & Pick<Flags, "config" | "provisioner" | "repo"> & { readonly signal: AbortSignal };

export async function watch(
  flags: Flags,
  work: (runner: Runner, options: Shared) => Promise<RunResult>,
): Promise<number> {
  const { config, provisioner, repo } = flags;
  const signal = abortOnInterrupt();
  const debug = await openDebugLog();
  const view = flags.quiet ? {} : watchLive(flags.verbose ?? process.stderr.isTTY);
  const isAttended = !flags.quiet && !process.env.CI && confirmAtTerminal();
  const live = isAttended ? (await import("../questions.js")).withQuestions(view) : view;
  const listeners = debug ? { ...live, onEvent: (event: object) => debug.debug(event) } : live;
  const result = await work(await runnerFor(flags), { config, provisioner, repo, signal, ...listeners });
  if (flags.json) await printJson(result);
  else {
    const { summarise } = await import("../views/summary.js");
    await printLines([...(flags.quiet ? [] : [""]), ...summarise(result, painterFor(process.stdout))]);
  }
  return exitCodeOf(result);
}

type RunFlags = Flags & TaskFlags & { dirty?: boolean; unpushed?: boolean; requestId?: string; queue?: string };

export function run(task: string | undefined, flags: RunFlags) {
  const { dirty, unpushed, requestId, queue } = flags;
  const given = { task, ...taskOptionsOf(flags), dirty, unpushed, requestId, queue, confirmTrust: confirmAtTerminal() };
  return watch(flags, (runner, options) => runner.run({ ...options, ...given }));
}
