// Records why an agent's commits or report are refused, and words that for the next attempt.
import { MAX_RESULT_ITEMS } from "../journal/limits.js";
import type { Violation } from "../journal/result.js";
import { faultsOf } from "../repo/answers.js";
import { type CommitCheck, createPathMask, isRealSecret, scanText } from "../repo/quarantine.js";
import { readHandover } from "./handover.js";
import type { Job } from "./job.js";
import { type Outcome, retryable } from "./outcome.js";
import type { RunRecord } from "./record.js";
import { scanOptionsOf } from "./scanning.js";

const BREAK_POLICY = "break the file policy";

export const listViolations = (violations: readonly Violation[]): string =>
  violations.map(({ path, reason }) => `- ${path ?? "a commit"}: ${reason}\n`).join("");

/** Another attempt may mend it, unless a real secret has been in the sandbox. */
export function refuseCommits(run: RunRecord, violations: readonly Violation[], fault = BREAK_POLICY): Outcome {
  for (const violation of violations) run.record({ type: "repo.refused", verdict: "deny", ...violation });
  const listed = violations.slice(0, MAX_RESULT_ITEMS);
  run.record({ type: "check.result", commit: run.position.commit, passed: false, violations: listed });
  const refusal = { reason: "policy_violation", message: `The agent's commits ${fault}.` } as const;
  return violations.some(isRealSecret) ? refusal : retryable({ ...refusal, output: listViolations(listed) });
}

/** A name can itself be a credential, and a reason or a suggestion may quote it. */
export async function maskedFaults(job: Job, check: CommitCheck): Promise<Violation[]> {
  const mask = await createPathMask(scanOptionsOf(job));
  const masked = async (violation: Violation): Promise<Violation> => {
    const { path = "", reason, suggestion } = violation;
    const safe = await mask(path);
    if (safe === path) return violation;
    return { ...violation, path: safe, reason: await mask(reason), suggestion: suggestion && (await mask(suggestion)) };
  };
  return Promise.all(faultsOf(check).map(masked));
}

export async function refuseFaults(job: Job, check: CommitCheck): Promise<Outcome> {
  const { violations, findings } = check;
  const faults = [findings.length > 0 && "hold a credential", violations.length > 0 && BREAK_POLICY].filter(Boolean);
  return refuseCommits(job.run, await maskedFaults(job, check), faults.join(" and "));
}

/** Gives nothing unless it holds a credential. */
export async function scanReport(job: Job): Promise<Outcome | undefined> {
  const { run } = job;
  const violations = await scanText(readHandover(run, "report"), "the report", scanOptionsOf(job));
  if (violations.length === 0) return undefined;
  return {
    ...refuseCommits(run, violations.slice(0, MAX_RESULT_ITEMS)),
    message: "The agent's report holds a credential.",
  };
}
