import { MAX_RESULT_ITEMS } from "../../journal/limits.js";
import { lineBatches } from "../../journal/lines.js";
import type { RunResult } from "../../journal/result.js";
import { readEvent } from "../../journal/stored-event.js";
import { textOf } from "../audit/values.js";

type Copied =
  "id" | "name" | "state" | "reason" | "loop" | "repository" | "startedAt" | "endedAt" | "branch" | "pullRequest";

/** What a list and `stats` need of a run. Its text may come from a repository. */
export interface RunSummary extends Readonly<Pick<RunResult, Copied>> {
  /** A preset's name, `command`, or `unknown`. */
  readonly agent: string;
  /** The name that its starter logged in with, or else `user@machine`. */
  readonly startedBy: string;
  /** Of the request for approval that it waits on. */
  readonly expiresAt?: string | undefined;
  /** The kind of what woke it. */
  readonly trigger?: string | undefined;
  /** Without image builds, waits for approval, and the time that it lay blocked. */
  readonly workMs: number;
  readonly tokens: number;
  readonly usd: number;
  readonly attempts: number;
  readonly resumes: number;
  readonly denials: number;
  readonly violations: number;
}

const DENIAL_MARK = Buffer.from('"verdict":"deny"');

const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);

function starterNameOf({ dir, startedBy }: RunResult): string {
  if (startedBy) return startedBy.name;
  const [[line] = []] = lineBatches(dir);
  const first = line && readEvent(line);
  return first?.type === "run.started" ? `${textOf(first.user)}@${textOf(first.machine)}` : "unknown";
}

/** A result lists only so many, so past that they are counted in the journal. */
function countDenials({ dir, denials }: RunResult): number {
  const listed = sum(denials.map(({ count }) => count));
  if (denials.length < MAX_RESULT_ITEMS) return listed;
  let journalled = 0;
  for (const lines of lineBatches(dir))
    journalled += lines.filter((line) => line.includes(DENIAL_MARK) && readEvent(line)?.verdict === "deny").length;
  return Math.max(listed, journalled);
}

export function summariseRun(result: RunResult): RunSummary {
  const { id, name, state, reason, loop, startedAt, endedAt, branch, pullRequest, budgets, timings } = result;
  return {
    ...{ id, name, state, reason, loop, startedAt, endedAt, branch, pullRequest },
    repository: result.repository,
    startedBy: starterNameOf(result),
    expiresAt: state === "awaiting_approval" ? result.approval?.expiresAt : undefined,
    agent: result.agent ?? "unknown",
    trigger: result.trigger?.kind,
    workMs: Math.round(
      budgets.time?.used ?? sum(timings.filter(({ stage }) => stage !== "image").map(({ durationMs }) => durationMs)),
    ),
    tokens: result.spend.tokens,
    usd: result.spend.usd,
    attempts: result.attempt,
    resumes: result.resumes ?? 0,
    denials: countDenials(result),
    violations: result.violations.length,
  };
}
