import { serveOrigin } from "../../repo/agent-work.js";
import { keptRef } from "../../repo/load.js";
import { guestPathOf, hasAgentFiles, readHandover } from "../handover.js";
import { type Job, keptOnOffer, openWorkspace, runSetup, servicesOf } from "../job.js";
import type { OpenSandbox } from "../launcher.js";
import { type Outcome, retryable } from "../outcome.js";
import type { PhaseResult } from "../phase.js";
import { promptForAgent } from "../prompts.js";
import { type RoleRunner, runRole } from "../run-role.js";
import { WorkSaver } from "../saving.js";
import type { ServicesSpec } from "../services.js";

interface Conditions {
  readonly runAs: RoleRunner;
  readonly saver: WorkSaver;
  readonly brokenSetup: Outcome | undefined;
  readonly services: ServicesSpec | undefined;
}

async function runAgentPhase(
  job: Job,
  sandbox: OpenSandbox,
  { runAs, saver, brokenSetup, services }: Conditions,
): Promise<PhaseResult> {
  const { run, plan, quarantine } = job;
  const role = plan.roles.agent;
  const agentFiles = hasAgentFiles(plan) ? await import("../agent-files.js") : undefined;
  const notes = readHandover(run, "notes");
  if (notes !== "") await (await import("../agent-files.js")).writeToGuest(sandbox.guest, "notes", notes, run.signal);
  const prompt = promptForAgent({
    prompt: [plan.prompt, readHandover(run, "brief")].filter(Boolean).join("\n\n"),
    plan: readHandover(run, "plan"),
    feedback: [readHandover(run, "feedback"), brokenSetup?.message].filter(Boolean).join("\n\n"),
    notes,
    hasEarlierWork: run.position.commit !== null,
    kept: keptOnOffer(job).map(({ kind, name }, index) => `- ${keptRef(index)}: ${kind} ${JSON.stringify(name)}`),
    files: role.preset && agentFiles?.describeFiles(plan),
    asksForNotes: role.preset !== undefined && run.position.attempt < plan.grant.budget.attempts,
  });
  await using saving = saver.keepSaving();
  await using _origin = job.plan.isReport
    ? undefined
    : await serveOrigin(sandbox.guest, quarantine, (event) => {
        run.record(event, { phase: "agent", sandboxId: sandbox.id });
        if ("verdict" in event && event.verdict === "allow") saving.soon();
      });
  const env = { MAYFLY_NOTES_FILE: guestPathOf("notes"), ...(await agentFiles?.offerToAgent(job, sandbox.guest)) };
  return await runAs(job, sandbox, role, { prompt, services, env });
}

/** Runs the set-up and the agent in a sandbox of their own, on top of any earlier work, and brings the work out. */
export async function runAgent(job: Job, runAs: RoleRunner = runRole): Promise<Outcome | undefined> {
  const { run, quarantine, base } = job;
  const start = run.position.commit ?? base;
  await quarantine.restartFrom(start);
  await using sandbox = await openWorkspace(job, "agent", start);
  const setup = await runSetup(job, sandbox, "setup", start);
  // The agent gets its chance to mend a set-up or a service that its own earlier work broke.
  if (setup?.failure && start === base) return setup.failure;
  const setupChanges =
    setup &&
    (await (await import("../../repo/setup-changes.js")).noteSetupChanges(sandbox.guest, job.quarantine, run.signal));

  const saver = new WorkSaver(job, sandbox, setupChanges);
  try {
    const services = setup?.failure ? undefined : servicesOf(job);
    let { failure, neverStarted } = await runAgentPhase(job, sandbox, {
      runAs,
      saver,
      brokenSetup: setup?.failure,
      services,
    });
    if (failure && neverStarted) {
      if (start === base) return failure;
      ({ failure } = await runAgentPhase(job, sandbox, { runAs, saver, brokenSetup: failure, services: undefined }));
    }
    const outcome =
      (failure && retryable(failure)) ??
      (await run.stage(
        "collect",
        () => saver.collect(run.signal),
        (each) => each === undefined,
      ));
    if (outcome) await saver.salvage({ isCollected: failure === undefined });
    return outcome;
  } catch (error) {
    await saver.salvage();
    throw error;
  }
}
