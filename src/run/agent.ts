import { BudgetExhausted } from "../budget/exhausted.js";
import { messageOf } from "../core/errors.js";
import { GUEST_FILES } from "../core/guest.js";
import { MAX_RESULT_ITEMS } from "../evidence/limits.js";
import { collectWork, noteSetupChanges, type SetupChanges, serveOrigin } from "../repo/workspace.js";
import { refuseCommits } from "./commits.js";
import { environmentOf, type Job, listPaths, openWorkspace, runSetup } from "./job.js";
import type { OpenSandbox } from "./launcher.js";
import type { Outcome } from "./outcome.js";
import { type PhaseResult, runPhase } from "./phase.js";
import { readPresetOutput } from "./preset-output.js";

const PROMPT_FILE = `${GUEST_FILES}/prompt.txt`;
const MAX_SUBJECT_LENGTH = 72;
/** How long a run that is out of budget may take to bring its work out. */
const SALVAGE_MS = 60_000;

export function commitMessage({ plan }: Job): string {
  const [firstLine = ""] = plan.prompt.trim().split(/\r?\n/);
  const fits = firstLine !== "" && firstLine.length <= MAX_SUBJECT_LENGTH;
  return `${fits ? firstLine : `Run the task ${plan.grant.name}`}\n\nMayfly-Run: ${plan.id}\n`;
}

async function runAgentPhase(job: Job, sandbox: OpenSandbox): Promise<PhaseResult> {
  const { run, plan, quarantine, broker } = job;
  await using _forgeToken = await job.forge?.lendToAgent(broker);
  await sandbox.guest.writeFiles([{ path: PROMPT_FILE, content: plan.prompt }], run.signal);
  await using _origin = await serveOrigin(sandbox.guest, quarantine, (event) =>
    run.record(event, { phase: "agent", sandboxId: sandbox.id }),
  );
  const { preset } = plan;
  using reader = preset && readPresetOutput(run, preset);
  return await runPhase(sandbox, {
    phase: "agent",
    commands: [preset?.command ?? plan.task.value.agent.run ?? ""],
    access: plan.grant.network.agent,
    env: { ...preset?.env, ...environmentOf(job), MAYFLY_PROMPT_FILE: PROMPT_FILE },
    broker,
    reader,
  });
}

async function collect(
  job: Job,
  sandbox: OpenSandbox,
  setupChanges: SetupChanges | undefined,
  signal: AbortSignal,
): Promise<Outcome | string> {
  const { run, quarantine, base } = job;
  const work = await collectWork(sandbox.guest, quarantine, { setupChanges, message: commitMessage(job), signal });
  if ("violation" in work) return refuseCommits(run, [{ reason: work.violation }]);

  const { commit, dropped, leftFromSetup } = work;
  run.facts.commit = commit === base ? null : commit;
  run.facts.dropped = dropped.slice(0, MAX_RESULT_ITEMS);
  run.record({ type: "repo.collected", commit });
  for (const { path, reason } of dropped) run.record({ type: "repo.refused", verdict: "deny", path, reason });
  if (leftFromSetup.length > 0) run.warn(`Changed by setup, and so not collected: ${listPaths(leftFromSetup)}.`);
  return commit;
}

/** Runs the set-up and the agent in a sandbox of their own. Gives the commit, or how the run ends instead. */
export async function runAgent(job: Job): Promise<Outcome | string> {
  const { run, quarantine, base } = job;
  await using sandbox = await openWorkspace(job, "agent", base);
  const setup = await runSetup(job, sandbox, "setup");
  if (setup?.failure) return setup.failure;
  const setupChanges = setup && (await noteSetupChanges(sandbox.guest, run.signal));

  // Work that will not be published is still worth a look with `mayfly diff`.
  const salvage = (signal: AbortSignal) =>
    collect(job, sandbox, setupChanges, signal).catch((error: unknown) =>
      run.warn(`The agent's last changes could not be collected: ${messageOf(error)}`),
    );
  try {
    const { failure } = await runAgentPhase(job, sandbox);
    if (failure === undefined) return await run.stage("collect", () => collect(job, sandbox, setupChanges, run.signal));
    await salvage(run.signal);
    return failure;
  } catch (error) {
    if (run.signal.reason instanceof BudgetExhausted) await salvage(AbortSignal.timeout(SALVAGE_MS));
    throw error;
  } finally {
    run.facts.commit ??= quarantine.lastPushed() ?? null;
  }
}
