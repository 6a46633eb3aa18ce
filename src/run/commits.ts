import { excessOf } from "../budget/diff.js";
import { MAX_RESULT_ITEMS } from "../evidence/limits.js";
import type { Violation } from "../evidence/result.js";
import { checkCommits, createPathMask, loadCredentialRules, type ScanOptions, scanText } from "../repo/quarantine.js";
import { steeringFiles } from "../repo/workspace.js";
import { recall } from "./handover.js";
import type { Job } from "./job.js";
import type { Outcome } from "./outcome.js";
import type { RunRecord } from "./record.js";

const MAX_SUBJECT_LENGTH = 72;
const BREAK_POLICY = "break the file policy";

export function refuseCommits(run: RunRecord, violations: readonly Violation[], fault = BREAK_POLICY): Outcome {
  for (const violation of violations) run.record({ type: "repo.refused", verdict: "deny", ...violation });
  run.facts.violations = violations.slice(0, MAX_RESULT_ITEMS);
  return { reason: "policy_violation", message: `The agent's commits ${fault}.` };
}

/** For while the agent works, so that the check need not wait for it. A failure shows when the check loads it again. */
export const preloadScan = (): void => void loadCredentialRules().catch(() => {});

const scanOptionsOf = ({ secrets, plan }: Job): ScanOptions => ({
  containsSecret: secrets.containsSecret,
  placeholders: secrets.placeholders,
  waivers: plan.config.scan?.waive ?? [],
});

export function commitMessage({ plan }: Job): string {
  const [firstLine = ""] = plan.prompt.trim().split(/\r?\n/);
  const fits = firstLine !== "" && firstLine.length <= MAX_SUBJECT_LENGTH;
  return `${fits ? firstLine : `Run the task ${plan.grant.name}`}\n\nMayfly-Run: ${plan.id}\n`;
}

/** Gives nothing when the report may go to the gate, or the task does without one. */
export async function judgeReport(job: Job): Promise<Outcome | undefined> {
  const { run, plan } = job;
  if (run.facts.report === undefined)
    return plan.isReport ? { reason: "no_changes", message: "The agent wrote no report." } : undefined;
  const violations = await scanText(recall(run, "report"), "the report", scanOptionsOf(job));
  if (violations.length === 0) return undefined;
  return {
    ...refuseCommits(run, violations.slice(0, MAX_RESULT_ITEMS)),
    message: "The agent's report holds a credential.",
  };
}

/** Gives nothing when the commits may go to the gate. */
export async function judgeCommits(job: Job, commit: string): Promise<Outcome | undefined> {
  const { run, plan, quarantine } = job;
  const scan = scanOptionsOf(job);
  const { violations, findings, changes, diff } = await checkCommits(quarantine, commit, run.signal, scan);
  const mask = await createPathMask(scan);
  // A reason or a suggestion may quote the path.
  const masked = async (violation: Violation): Promise<Violation> => {
    const { path = "", reason, suggestion } = violation;
    const safe = await mask(path);
    if (safe === path) return violation;
    return { ...violation, path: safe, reason: await mask(reason), suggestion: suggestion && (await mask(suggestion)) };
  };
  run.facts.diff = diff;
  run.facts.steeringFiles = await Promise.all(steeringFiles(changes).slice(0, MAX_RESULT_ITEMS).map(mask));
  const faults = [findings.length > 0 && "hold a credential", violations.length > 0 && BREAK_POLICY].filter(Boolean);
  if (faults.length > 0) {
    return refuseCommits(run, await Promise.all([...findings, ...violations].map(masked)), faults.join(" and "));
  }
  if (changes.length === 0)
    return { reason: "no_changes", message: "The agent changed nothing that could be collected." };
  const excess = excessOf(diff, plan.grant.budget);
  return excess === undefined ? undefined : { reason: "budget_exhausted", message: excess };
}
