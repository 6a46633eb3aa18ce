import { join } from "node:path";
import { readResult } from "../journal/reader.js";
import type { RunResult } from "../journal/result.js";
import { unlessUnreadable } from "./run-texts.js";

/** Nothing if this home lacks it, or cannot read it. */
export const readRun = (home: string, id: string): RunResult | undefined =>
  unlessUnreadable(() => readResult({ id, dir: join(home, "runs", id) }));

/** The runs that this one follows up on, newest first. Gives nothing unless each can be read. */
export function listContinued(
  home: string,
  { id, continues }: Pick<RunResult, "id" | "continues">,
): RunResult[] | undefined {
  if (!continues) return [];
  // Ids grow with time, so the chain has an end.
  const earlier = continues.run < id ? readRun(home, continues.run) : undefined;
  const rest = earlier && listContinued(home, earlier);
  return earlier && rest && [earlier, ...rest];
}

/**
 * The evaluator judges the whole branch. It must not read its agents' words by way of a run on that branch, or of one that
 * may have recalled such a run. If it is not known when the work began, no run is safe.
 */
export function safeForEvaluator(
  home: string,
  judged: Pick<RunResult, "id" | "continues" | "startedAt" | "workBranch">,
) {
  const findBeginning = () => {
    const before = listContinued(home, judged);
    return before ? (before.at(-1) ?? judged).startedAt : "";
  };
  let beganAt: string | undefined;
  return ({ endedAt, workBranch }: { readonly endedAt: string; readonly workBranch: string | undefined }): boolean => {
    // Not before the first query, at which a fleet's worker copies the earlier runs.
    beganAt ??= findBeginning();
    return endedAt < beganAt && workBranch !== judged.workBranch;
  };
}
