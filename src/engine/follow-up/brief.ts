// What a follow-up's agent is told, beside its prompts.
import { createReadStream, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { stripVTControlCharacters } from "node:util";
import { type LogName, logPath } from "../../journal/logs.js";
import type { Reason, RunResult } from "../../journal/result.js";
import { pathText } from "../../repo/trees.js";
import { type Job, listPaths } from "../job.js";
import { compose } from "../prompts.js";
import { listViolations } from "../refusals.js";
import type { Earlier } from "./plan.js";

const LOG_END_BYTES = 8 * 1024;
const MAX_FIRST_PROMPT_CHARS = 16_000;
const LOGS: Readonly<Record<string, LogName>> = { gate_failed: "gate", agent_failed: "agent", setup_failed: "setup" };
const GOOD_ENDINGS: readonly (Reason | null)[] = ["published", "verified", "no_changes", "approval_required"];

async function endOfLog(dir: string, name: LogName | undefined): Promise<string> {
  const size = name && statSync(logPath(dir, name), { throwIfNoEntry: false })?.size;
  if (!size) return "";
  return stripVTControlCharacters(
    await text(createReadStream(logPath(dir, name), { start: Math.max(0, size - LOG_END_BYTES) })),
  );
}

/** Nothing for a run that did not fail. */
export async function describeEnding(run: RunResult): Promise<string> {
  const { dir, reason, message, violations, evaluation, failedAttempts } = run;
  if (GOOD_ENDINGS.includes(reason)) return "";
  const cause = reason === "repeated_failure" ? failedAttempts.at(-1)?.reason : reason;
  const findings = evaluation?.passed === false ? evaluation.findings.map((finding) => `- ${finding}`) : [];
  return [message, listViolations(violations), findings.join("\n"), await endOfLog(dir, LOGS[cause ?? ""])]
    .filter(Boolean)
    .join("\n\n");
}

function describeBaseBranch({ quarantine: { lineage, baseBranch } }: Job): string | false {
  if (!lineage || lineage.target === lineage.fork) return false;
  const incoming = new Set(lineage.incoming.map(({ path }) => path));
  const shared = lineage.inherited.filter(({ path }) => incoming.has(path)).map(({ path }) => pathText(path));
  const both = shared.length > 0 ? ` Both change ${listPaths(shared)}.` : "";
  const name = baseBranch ? `origin/${baseBranch}` : lineage.target;
  return `${name} has moved on since this branch left it.${both} If the two conflict, run \`git merge ${name}\`, resolve that and commit.`;
}

export function writeBrief(job: Job, { history, review }: Earlier, leftOut: readonly string[]): string {
  const { plan } = job;
  const lead =
    "This run follows up on an earlier one. Add commits on top of those that are there; do not amend or rebase them.";
  return compose(lead, {
    "What the branch was made for": plan.loop !== undefined && history.prompt.slice(0, MAX_FIRST_PROMPT_CHARS),
    "The base branch": describeBaseBranch(job),
    "Earlier changes that conflicted with a person's, and were left out": listPaths(leftOut),
    "Review comments on the pull request": review,
  });
}
