import { faultsOf } from "../repo/answers.js";
import { type CommitCheck, checkCommits, createPathMask } from "../repo/quarantine.js";
import { steeringFiles } from "../repo/steering.js";
import { excessOf } from "./budgets/diff.js";
import type { Job } from "./job.js";
import type { Outcome } from "./outcome.js";
import { maskForResult, scanOptionsOf, withoutCredentials } from "./scanning.js";

const MAX_SUBJECT_LENGTH = 72;

/** A follow-up's prompt is the earlier run's, then this, and then the new request. */
export const FOLLOW_UP_HEADING = "\n\n## Follow-up\n\n";

export const latestRequest = ({ prompt, continues }: Job["plan"]): string =>
  (continues && `\n\n${prompt}`.split(FOLLOW_UP_HEADING).at(-1)) ?? prompt;

export function commitMessage({ plan }: Job): string {
  const [firstLine = ""] = latestRequest(plan).trim().split(/\r?\n/);
  const fits = firstLine !== "" && firstLine.length <= MAX_SUBJECT_LENGTH;
  return `${fits ? firstLine : `Run the task ${plan.grant.name}`}\n\nMayfly-Run: ${plan.id}\n`;
}

/** Gives nothing when the report may go to the gate, or the task does without one. */
export async function judgeReport(job: Job): Promise<Outcome | undefined> {
  const { run, plan } = job;
  if (run.facts.report === undefined)
    return plan.isReport ? { reason: "no_changes", message: "The agent wrote no report." } : undefined;
  return (await import("./refusals.js")).scanReport(job);
}

/** Makes this commit the run's work, and has the run's facts describe it. */
export async function examine(job: Job, commit: string, signal = job.run.signal): Promise<CommitCheck> {
  const { run, quarantine } = job;
  const scan = scanOptionsOf(job);
  const check = await checkCommits(quarantine, commit, signal, scan);
  if (quarantine.lineage && check.hasMerged !== undefined)
    (await import("./follow-up/base.js")).pinBase(job, check.hasMerged);
  const mask = await createPathMask(scan);
  run.record({
    type: "repo.examined",
    commit,
    diff: check.diff,
    steeringFiles: await maskForResult(steeringFiles(check.changes), mask),
    commits: await maskForResult(check.log, async ({ id, subject }) => ({
      id,
      subject: (await withoutCredentials(job, subject)).trim(),
    })),
    historyOnly: await maskForResult(check.historyOnly, async (file) => ({ ...file, path: await mask(file.path) })),
  });
  return check;
}

/** Gives nothing when the commits may go to the gate. */
export async function judgeCommits(job: Job, check: CommitCheck): Promise<Outcome | undefined> {
  const { run, plan } = job;
  const { changes, diff } = check;
  if (faultsOf(check).length > 0) return (await import("./refusals.js")).refuseFaults(job, check);
  if (changes.length === 0 || check.commits === 0) {
    const kept = run.facts.kept?.length ? " What it left elsewhere is kept." : "";
    return { reason: "no_changes", message: `The agent changed nothing that could be collected.${kept}` };
  }
  const excess = excessOf(diff, plan.grant.budget);
  return excess === undefined ? undefined : { reason: "budget_exhausted", message: excess };
}
