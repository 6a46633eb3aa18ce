import { excessOf } from "../budget/diff.js";
import { MAX_RESULT_ITEMS } from "../evidence/limits.js";
import type { Violation } from "../evidence/result.js";
import { checkCommits } from "../repo/quarantine.js";
import { steeringFiles } from "../repo/workspace.js";
import type { Job } from "./job.js";
import type { Outcome } from "./outcome.js";
import type { RunRecord } from "./record.js";

export function refuseCommits(run: RunRecord, violations: readonly Violation[]): Outcome {
  for (const violation of violations) run.record({ type: "repo.refused", verdict: "deny", ...violation });
  run.facts.violations = violations.slice(0, MAX_RESULT_ITEMS);
  return { reason: "policy_violation", message: "The agent's commits break the file policy." };
}

/** Gives nothing when the commits may go to the gate. */
export async function judgeCommits({ run, plan, quarantine }: Job, commit: string): Promise<Outcome | undefined> {
  const { violations, changes, diff } = await checkCommits(quarantine, commit, run.signal);
  run.facts.diff = diff;
  run.facts.steeringFiles = steeringFiles(changes).slice(0, MAX_RESULT_ITEMS);
  if (violations.length > 0) return refuseCommits(run, violations);
  if (changes.length === 0)
    return { reason: "no_changes", message: "The agent changed nothing that could be collected." };
  const excess = excessOf(diff, plan.grant.budget);
  return excess === undefined ? undefined : { reason: "budget_exhausted", message: excess };
}
