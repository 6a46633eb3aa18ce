import { restoreTrackedFiles } from "../repo/workspace.js";
import { environmentOf, type Job, listPaths, openWorkspace, runSetup } from "./job.js";
import type { Outcome } from "./outcome.js";
import { runPhase } from "./phase.js";

/** Judges exactly this commit, in a sandbox that the agent never touched. Gives nothing when it passes. */
export async function runGate(job: Job, commit: string): Promise<Outcome | undefined> {
  const { run, plan, quarantine } = job;
  await using sandbox = await openWorkspace(job, "gate", commit);
  const setup = await runSetup(job, sandbox, "gate-setup");
  if (setup?.failure) return setup.failure;
  const restored = setup ? await restoreTrackedFiles(sandbox.guest, quarantine, commit, run.signal) : [];
  if (restored.length > 0) run.warn(`Changed by setup, and put back before the gate: ${listPaths(restored)}.`);

  const { steps, failure } = await runPhase(sandbox, {
    phase: "gate",
    commands: plan.task.value.gate,
    access: plan.grant.network.gate,
    env: environmentOf(job),
  });
  run.facts.gate = { passed: failure === undefined, steps: [...steps] };
  run.record({ type: "gate.result", commit, ...run.facts.gate }, { phase: "gate", sandboxId: sandbox.id });
  return failure;
}
