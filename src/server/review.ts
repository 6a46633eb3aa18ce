import { readFileSync } from "node:fs";
import { join } from "node:path";
import { hasExpired } from "../engine/resume/claim.js";
import { undoBranch } from "../journal/effects.js";
import type { RunResult } from "../journal/result.js";
import { openStoredWork } from "../ops/stored-work.js";
import { type DenialRow, type Digest, digestRun } from "../reports/audit/digest.js";
import { wasReached } from "../reports/audit/hosts.js";
import type { Listed } from "../reports/audit/tally.js";
import { clip, counted, describeKept, grouped } from "../reports/audit/values.js";
import { omissionOf } from "../reports/audit/wording.js";
import { readCommits, type ShownCommits, unseenIn } from "../reports/report/commits.js";
import { type ReportModel, readAgentReport } from "../reports/report/model.js";
import { readDiff } from "../reports/report/patch.js";
import { TRACE_BLIND_SPOTS } from "../sandbox/blind-spots.js";
import { REVIEW_DIFF_LIMITS } from "./limits.js";

const MAX_PURPOSE_CHARACTERS = 4000;

export interface Risk {
  readonly tone: "bad" | "warn";
  readonly title: string;
  readonly items: readonly string[];
}

/** All that a person needs to decide on one commit. */
export interface Review {
  readonly commit: string;
  readonly branch: string;
  readonly expiresAt: string;
  readonly isExpired: boolean;
  readonly purpose: string;
  readonly undo: string;
  readonly diff: ReportModel["diff"];
  readonly commits: ShownCommits;
  /** With the task's `outputs`, approving also posts these two. */
  readonly report: ReportModel["agentReport"];
  readonly labels: readonly string[];
  /** False where the page cannot show all of the change. */
  readonly isWhole: boolean;
  readonly risks: readonly Risk[];
}

function unseenOf(diff: Review["diff"]): string[] {
  if (diff === undefined || "error" in diff) return [diff?.error ?? "The run has no commits."];
  return [
    ...diff.files
      .filter(({ notes }) => notes.some((note) => note.startsWith("Binary")))
      .map(({ name }) => `${name} is binary`),
    ...diff.files
      .filter(({ cutLines }) => cutLines > 0)
      .map(({ name, cutLines }) => `${counted(cutLines, "line")} of ${name}`),
    ...(diff.isCut ? ["all that comes after the last file here"] : []),
  ];
}

const describeDenial = ({ attempt, hasOtherPaths, count }: DenialRow) =>
  `${attempt}${hasOtherPaths ? " and other paths" : ""}${count > 1 ? ` (${grouped(count)}×)` : ""}`;

function itemsOf<Row>(list: Listed<Row>, describe: (row: Row) => string): string[] {
  const omission = omissionOf(list, list.rows.length);
  return [...list.rows.map(describe), ...(omission ? [omission] : [])];
}

/** Denials and hosts come from the journal, as a result lists only the first of them. */
function risksOf(result: RunResult, digest: Digest, diff: Review["diff"], unseen: readonly string[]): Risk[] {
  const files = diff && "files" in diff ? diff.files : [];
  const withMode = (mode: RegExp) =>
    files.filter(({ notes }) => notes.some((note) => mode.test(note))).map(({ name }) => name);
  const unobserved = result.unobserved.filter((gap) => !TRACE_BLIND_SPOTS.includes(gap));
  const risks: Risk[] = [
    { tone: "bad", title: "Not shown in the diff", items: unseen },
    { tone: "bad", title: "Why it waits", items: result.approval?.causes ?? [] },
    {
      tone: "bad",
      title: "Only in history, and published too",
      items: (result.historyOnly ?? []).map(({ path, commit }) => `${path} in ${commit.slice(0, 12)}`),
    },
    { tone: "bad", title: "Tried, and denied", items: itemsOf(digest.denials, describeDenial) },
    { tone: "warn", title: "Files that call for approval", items: result.approval?.paths ?? [] },
    { tone: "warn", title: "Changed files that steer the gate", items: result.steeringFiles },
    { tone: "warn", title: "Newly executable", items: withMode(/^new (file )?mode 100755/) },
    { tone: "warn", title: "New symbolic links", items: withMode(/^new (file )?mode 120000/) },
    {
      tone: "warn",
      title: "Hosts that it reached",
      items: digest.hosts.rows.filter(wasReached).map(({ host }) => host),
    },
    { tone: "warn", title: "Changes that were dropped", items: result.dropped.map(({ path }) => path) },
    { tone: "warn", title: "Kept, but not in the commit", items: (result.kept ?? []).map(describeKept) },
    { tone: "warn", title: "The evaluator found", items: result.evaluation?.findings ?? [] },
    { tone: "warn", title: "Failed attempts", items: result.failedAttempts.map(({ message }) => message) },
    { tone: "warn", title: "Warnings", items: result.warnings },
    { tone: "warn", title: "Not enforced or observed", items: [...result.unenforced, ...unobserved] },
  ];
  return risks.filter(({ items }) => items.length > 0);
}

/** Nothing unless the run awaits approval. The diff is of the very commit that a decision must name. */
export async function readReview(result: RunResult): Promise<Review | undefined> {
  if (result.state !== "awaiting_approval" || result.approval === undefined) return undefined;
  const { commit, branch, expiresAt } = result.approval;
  await using work = openStoredWork(result.dir);
  const [digest, diff, commits] = await Promise.all([
    digestRun(result),
    readDiff({ base: result.base, commit }, work.patchOf, REVIEW_DIFF_LIMITS),
    readCommits({ ...result, commit }, work.logOf, work.patchOf),
  ]);
  const unseen = [...unseenOf(diff), ...unseenIn(commits)];
  return {
    commit,
    branch,
    expiresAt,
    isExpired: hasExpired(result),
    purpose: clip(readFileSync(join(result.dir, "prompt.txt"), "utf8").trim(), MAX_PURPOSE_CHARACTERS),
    undo: undoBranch(result, branch),
    diff,
    commits,
    report: readAgentReport(result.dir, result),
    labels: result.labels ?? [],
    isWhole: unseen.length === 0,
    risks: risksOf(result, digest, diff, unseen),
  };
}
