import { createReadStream, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { withoutColours } from "../../base/colours.js";
import { messageOf } from "../../base/errors.js";
import { readKeptText } from "../../journal/kept-text.js";
import { listSpans } from "../../journal/log-spans.js";
import { LOGGED_PHASES, type LoggedPhase, logPath } from "../../journal/logs.js";
import type { RunResult } from "../../journal/result.js";
import type { RunFolder } from "../../journal/store.js";
import { type Digest, digestRun } from "../audit/digest.js";
import { type LogSource, readCommits, type ShownCommits } from "./commits.js";
import { findFailureLines } from "./failure-lines.js";
import { MAX_AGENT_REPORT_CHARACTERS, MAX_FAILURE_LINES, MAX_LOG_BYTES, MAX_SEARCHED_LOG_BYTES } from "./limits.js";
import { type Diff, type PatchSource, readDiff } from "./patch.js";
import { readArtifacts, type ShownArtifact } from "./review.js";

export interface LogEnd {
  readonly phase: LoggedPhase;
  readonly text: string;
  readonly cutBytes: number;
  /** This phase is why the run failed. */
  readonly hasFailed: boolean;
  /** Empty unless it has failed, and its output is too long to take in at once. */
  readonly failureLines: string;
}

/** All that the page shows, as plain data of bounded size. */
export interface ReportModel {
  readonly digest: Digest;
  /** Absent when the run has no commits. */
  readonly diff: Diff | { readonly error: string } | undefined;
  readonly commits: ShownCommits;
  /** What the agent left in `MAYFLY_REPORT_FILE`. */
  readonly agentReport: { readonly text: string; readonly isCut: boolean } | { readonly error: string } | undefined;
  readonly artifacts: readonly ShownArtifact[];
  /** Of the gate, or else of the phase that failed or stopped the run. */
  readonly log: LogEnd | undefined;
  /** What the tracer misses in any run. */
  readonly usualBlindSpots: readonly string[];
}

const FAILED_PHASES = ["agent_failed", "setup_failed", "out_of_memory"];

/** Best first. With several attempts, the last phase in order need not be the last that ran. */
function tellingPhases(result: RunResult | undefined): LoggedPhase[] {
  const ran = (result?.timings ?? []).flatMap(({ stage }) => LOGGED_PHASES.filter((phase) => phase === stage));
  const isGateTelling = result?.gate && result.reason !== "weak_gate" && result.evaluation?.passed !== false;
  const hasAllTimings = result?.endedAt !== undefined;
  return [...(isGateTelling ? (["gate"] as const) : hasAllTimings ? ran.slice(-1) : []), ...LOGGED_PHASES.toReversed()];
}

async function readLogEnd(dir: string, result: RunResult | undefined): Promise<LogEnd | undefined> {
  for (const phase of tellingPhases(result)) {
    const stats = statSync(logPath(dir, phase), { throwIfNoEntry: false });
    if (!stats?.isFile()) continue;
    // What an earlier attempt printed could be taken for this one's failure.
    const attemptStart =
      listSpans({ dir }).findLast((span) => span.phase === phase && span.end !== undefined)?.end ?? 0;
    const readEnd = async (bytes: number) => {
      const start = Math.max(attemptStart, stats.size - bytes);
      const read = await text(createReadStream(logPath(dir, phase), { start, end: start + bytes }));
      return { text: withoutColours(read).replaceAll("\r\n", "\n"), cutBytes: start };
    };
    const end = await readEnd(MAX_LOG_BYTES);
    const hasFailed = phase === "gate" ? result?.gate?.passed === false : FAILED_PHASES.includes(result?.reason ?? "");
    const isLong = end.cutBytes > attemptStart || end.text.split("\n").length > MAX_FAILURE_LINES;
    const failureLines = hasFailed && isLong ? findFailureLines((await readEnd(MAX_SEARCHED_LOG_BYTES)).text) : "";
    return { phase, ...end, hasFailed, failureLines };
  }
  return undefined;
}

export function readAgentReport(dir: string, result: RunResult | undefined): ReportModel["agentReport"] {
  if (!result?.report) return undefined;
  try {
    const whole = readKeptText(dir, result.report);
    return { text: whole.slice(0, MAX_AGENT_REPORT_CHARACTERS), isCut: whole.length > MAX_AGENT_REPORT_CHARACTERS };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

export async function buildModel(
  run: RunFolder,
  { patchOf, logOf }: { readonly patchOf: PatchSource; readonly logOf: LogSource },
  usualBlindSpots: readonly string[] = [],
): Promise<ReportModel> {
  const digest = await digestRun(run);
  const { result } = digest;
  const artifacts = readArtifacts(run.dir, result?.evaluation?.artifacts ?? []);
  const [diff, commits] = await Promise.all([readDiff(result, patchOf), readCommits(result, logOf, patchOf)]);
  return {
    digest,
    diff,
    commits,
    agentReport: readAgentReport(run.dir, result),
    artifacts,
    log: await readLogEnd(run.dir, result),
    usualBlindSpots,
  };
}
