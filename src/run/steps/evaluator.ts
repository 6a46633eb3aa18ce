import * as z from "zod";
import { MAX_RESULT_ITEMS } from "../../evidence/limits.js";
import { EVIDENCE_FOLDER, keepArtifacts, resetArtifacts } from "../artifacts.js";
import { guestPathOf, readFromGuest, recall, writeToGuest } from "../handover.js";
import { type Job, openWorkspace, servicesOf } from "../job.js";
import type { Outcome } from "../outcome.js";
import { promptForEvaluator } from "../prompts.js";
import type { Role } from "../roles.js";
import { takeTurn } from "../turn.js";
import { setUpForJudging } from "./gate.js";

const MAX_FINDING_LENGTH = 2000;
const UNREADABLE =
  'The evaluator left no readable verdict: $MAYFLY_VERDICT_FILE must hold {"verdict": "pass"} or {"verdict": "fail", "findings": […]}.';

const verdictSchema = z.object({
  verdict: z.enum(["pass", "fail"]),
  findings: z.union([z.array(z.string()), z.string().transform((only) => [only])]).default([]),
});

function readVerdict(bytes: Buffer) {
  try {
    return verdictSchema.parse(JSON.parse(new TextDecoder().decode(bytes)));
  } catch {
    return undefined;
  }
}

/** Runs after a green gate, with neither the agent's transcript nor its notes. No commit leaves its sandbox. */
export async function runEvaluator(job: Job, evaluator: Role, commit: string): Promise<Outcome | undefined> {
  const { run, plan } = job;
  await using sandbox = await openWorkspace(job, "evaluator", commit);
  const { guest } = sandbox;
  const brokenSetup = await setUpForJudging(job, sandbox, "evaluator", commit);
  if (brokenSetup) return brokenSetup;
  const criteria = recall(run, "plan");
  // The set-up may have run the commit's code, which must not get to write the verdict first.
  await writeToGuest(guest, "verdict", "", run.signal);
  await writeToGuest(guest, "plan", criteria, run.signal);
  await resetArtifacts(guest, run.signal);

  const { steps, failure } = await takeTurn(job, sandbox, evaluator, {
    prompt: promptForEvaluator(plan.prompt, criteria, evaluator.prompt),
    env: {
      MAYFLY_PLAN_FILE: guestPathOf("plan"),
      MAYFLY_VERDICT_FILE: guestPathOf("verdict"),
      MAYFLY_EVIDENCE_DIR: EVIDENCE_FOLDER,
    },
    services: servicesOf(job),
  });
  if (failure && steps.length === 0) return failure;
  const said = readVerdict(await readFromGuest(guest, "verdict", run.signal));
  const findings = (said?.findings ?? []).slice(0, MAX_RESULT_ITEMS).map((each) => each.slice(0, MAX_FINDING_LENGTH));
  const passed = failure === undefined && said?.verdict === "pass";
  run.facts.evaluation = { passed, findings, artifacts: await keepArtifacts(run, sandbox) };
  run.record(
    { type: "evaluation.result", commit, ...run.facts.evaluation },
    { phase: "evaluator", sandboxId: sandbox.id },
  );
  if (passed) return undefined;
  const message = said?.verdict === "fail" ? "The evaluator failed the change." : (failure?.message ?? UNREADABLE);
  return { reason: "rejected", message, output: findings.map((each) => `- ${each}\n`).join("") };
}
