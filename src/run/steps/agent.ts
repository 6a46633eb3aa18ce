import { BudgetExhausted } from "../../budget/exhausted.js";
import { messageOf } from "../../core/errors.js";
import { MAX_RESULT_ITEMS } from "../../evidence/limits.js";
import { collectWork, noteSetupChanges, type SetupChanges, serveOrigin } from "../../repo/workspace.js";
import { agentFilesOf, collectFromAgent, offerToAgent } from "../agent-files.js";
import { commitMessage, preloadScan, refuseCommits } from "../commits.js";
import { guestPathOf, keep, readFromGuest, recall, writeToGuest } from "../handover.js";
import { type Job, listPaths, openWorkspace, runSetup, servicesOf } from "../job.js";
import type { OpenSandbox } from "../launcher.js";
import type { Outcome } from "../outcome.js";
import type { PhaseResult } from "../phase.js";
import { promptForAgent } from "../prompts.js";
import type { ServicesSpec } from "../services.js";
import { type TurnTaker, takeTurn } from "../turn.js";

/** How long a run that is out of budget may take to bring its work out. */
const SALVAGE_MS = 60_000;

interface Conditions {
  readonly take: TurnTaker;
  readonly brokenSetup: Outcome | undefined;
  readonly services: ServicesSpec | undefined;
}

async function runAgentPhase(
  job: Job,
  sandbox: OpenSandbox,
  { take, brokenSetup, services }: Conditions,
): Promise<PhaseResult> {
  const { run, plan, quarantine } = job;
  const role = plan.roles.agent;
  const notes = recall(run, "notes");
  if (notes !== "") await writeToGuest(sandbox.guest, "notes", notes, run.signal);
  const prompt = promptForAgent({
    prompt: plan.prompt,
    plan: recall(run, "plan"),
    feedback: [recall(run, "feedback"), brokenSetup?.message].filter(Boolean).join("\n\n"),
    notes,
    hasEarlierWork: run.position.commit !== null,
    files: role.preset && {
      names: agentFilesOf(plan),
      hasEvent: plan.event !== undefined,
      labels: plan.task.value.labels ?? [],
    },
    asksForNotes: role.preset !== undefined && run.position.attempt < plan.grant.budget.attempts,
  });
  await using _origin = job.plan.isReport
    ? undefined
    : await serveOrigin(sandbox.guest, quarantine, (event) =>
        run.record(event, { phase: "agent", sandboxId: sandbox.id }),
      );
  const env = { MAYFLY_NOTES_FILE: guestPathOf("notes"), ...(await offerToAgent(job, sandbox.guest)) };
  return await take(job, sandbox, role, { prompt, services, env });
}

async function collect(
  job: Job,
  { guest }: OpenSandbox,
  setupChanges: SetupChanges | undefined,
  signal: AbortSignal,
): Promise<Outcome | undefined> {
  const { run, quarantine, base } = job;
  const notes = await readFromGuest(guest, "notes", signal);
  if (notes.length > 0) keep(run, "notes", notes);
  const tooLong = await collectFromAgent(job, guest, signal);
  if (tooLong || job.plan.isReport) return tooLong;
  const work = await collectWork(guest, quarantine, { setupChanges, message: commitMessage(job), signal });
  if ("violation" in work) return refuseCommits(run, [{ reason: work.violation }]);

  const { commit, dropped, leftFromSetup } = work;
  run.position.commit = run.facts.commit = commit === base ? null : commit;
  run.facts.dropped = dropped.slice(0, MAX_RESULT_ITEMS);
  run.record({ type: "repo.collected", commit });
  for (const { path, reason } of dropped) run.record({ type: "repo.refused", verdict: "deny", path, reason });
  if (leftFromSetup.length > 0) run.warn(`Changed by setup, and so not collected: ${listPaths(leftFromSetup)}.`);
  return undefined;
}

/** Runs the set-up and the agent in a sandbox of their own, on top of any earlier work, and brings the work out. */
export async function runAgent(job: Job, take: TurnTaker = takeTurn): Promise<Outcome | undefined> {
  const { run, quarantine, base } = job;
  const start = run.position.commit ?? base;
  preloadScan();
  await quarantine.restartFrom(start);
  await using sandbox = await openWorkspace(job, "agent", start);
  const setup = await runSetup(job, sandbox, "setup", start);
  // The agent gets its chance to mend a set-up or a service that its own earlier work broke.
  if (setup?.failure && start === base) return { ...setup.failure, output: undefined };
  const setupChanges = setup && (await noteSetupChanges(sandbox.guest, run.signal));

  // Work that will not be published is still of use to the next attempt, to `resume` and to `mayfly diff`.
  const salvage = (signal: AbortSignal) =>
    collect(job, sandbox, setupChanges, signal).catch((error: unknown) => {
      run.warn(`The agent's last changes could not be collected: ${messageOf(error)}`);
      keepPushed();
    });
  const keepPushed = () => {
    run.position.commit = run.facts.commit = quarantine.lastPushed() ?? run.position.commit;
  };
  try {
    const services = setup?.failure ? undefined : servicesOf(job);
    let { failure, neverStarted } = await runAgentPhase(job, sandbox, { take, brokenSetup: setup?.failure, services });
    if (failure && neverStarted) {
      if (start === base) return { ...failure, output: undefined };
      ({ failure } = await runAgentPhase(job, sandbox, { take, brokenSetup: failure, services: undefined }));
    }
    keepPushed();
    if (failure === undefined) return await run.stage("collect", () => collect(job, sandbox, setupChanges, run.signal));
    await salvage(run.signal);
    return failure;
  } catch (error) {
    keepPushed();
    if (run.signal.reason instanceof BudgetExhausted) await salvage(AbortSignal.timeout(SALVAGE_MS));
    throw error;
  }
}
