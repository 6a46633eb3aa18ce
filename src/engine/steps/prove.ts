import { compileGlob } from "../../policy/globs.js";
import { commitSomeChanges } from "../../repo/partial-commit.js";
import { isTestFile } from "../../repo/runner-files.js";
import { type Job, openWorkspace } from "../job.js";
import { type Outcome, retryable } from "../outcome.js";
import { runGateCommands, setUpForJudging } from "./gate.js";

/** A shell's codes for a command that it could not find or start. */
const NOT_RUN = [126, 127];

/** Gives nothing when the gate is red on this commit, and red for a reason of its own. */
async function findWeakness(job: Job, commit: string, where: string): Promise<string | undefined> {
  await using sandbox = await openWorkspace(job, "proof", commit);
  const brokenSetup = await setUpForJudging(job, sandbox, "proof", commit);
  if (brokenSetup) return `The set-up broke ${where}, which proves nothing about the gate. ${brokenSetup.message}`;
  const { steps, failure } = await runGateCommands(job, sandbox, "proof");
  if (failure === undefined) return `The gate also passes ${where}, so it does not show that the change works.`;
  const couldNotRun = failure.reason !== "gate_failed" || NOT_RUN.includes(steps.at(-1)?.exitCode ?? 0);
  return couldNotRun ? `The gate could not run ${where}, which proves nothing. ${failure.message}` : undefined;
}

async function prove(job: Job, kind: string, commit: string, where: string): Promise<Outcome | undefined> {
  const weakness = await findWeakness(job, commit, where);
  job.run.record({ type: "proof.result", commit, kind, held: weakness === undefined });
  return weakness === undefined ? undefined : { reason: "weak_gate", message: weakness };
}

/** Before the agent, so that a gate that cannot fail costs nothing. */
export const proveOnBase = (job: Job): Promise<Outcome | undefined> =>
  job.plan.continues && job.plan.event?.kind === "ci_failed"
    ? prove(job, "fails-on-base", job.quarantine.start, "on the branch whose CI failed")
    : prove(job, "fails-on-base", job.base, "on the base");

export async function proveWithoutFix(job: Job, commit: string): Promise<Outcome | undefined> {
  const globs = job.plan.task.value.prove?.tests?.map(compileGlob);
  const isTest = globs ? (path: string) => globs.some((matches) => matches(path.split("/"))) : isTestFile;
  const testsAlone = await commitSomeChanges(job.quarantine, commit, isTest, job.run.signal);
  const where = testsAlone === job.base ? "on the base, and no test was changed" : "with the test changes alone";
  const weakness = await prove(job, "fails-without-fix", testsAlone, where);
  return weakness && retryable({ ...weakness, output: "Add a test that fails without the fix and passes with it." });
}
