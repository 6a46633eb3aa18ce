// A follow-up's dealings with the pull request that its branch already has.
import { MayflyError, messageOf } from "../../base/errors.js";
import type { Lookups, PullRequest, Remark } from "../../forges/forge.js";
import type { RunResult } from "../../journal/result.js";
import { hasMarker } from "../forge/body.js";
import { withLookups } from "../forge/lookups.js";
import type { Plan } from "../plan.js";

const MAX_REVIEW_CHARS = 24_000;
const MAX_REMARK_CHARS = 4000;
const MAX_AUTHORS = 30;

function ask<Value>(plan: Plan, signal: AbortSignal, work: (lookups: Lookups) => Promise<Value>): Promise<Value> {
  if (plan.forge?.forge.apiUrl) return withLookups({ ...plan, target: plan.forge, signal }, "lookup", work);
  const message = "The earlier run opened a pull request, and the task or the config no longer has its forge.";
  throw new MayflyError("world_changed", message, "Put publish.pullRequest and the forge back.");
}

async function requireOpen(lookups: Lookups, { number, url }: PullRequest, code: "world_changed" | "publish_refused") {
  const pull = await lookups.pull(number);
  if (pull?.isOpen) return pull;
  const state = pull === undefined ? "has been deleted" : pull.isMerged ? "has been merged" : "is closed";
  const reopen = `Reopen it${code === "publish_refused" ? " and run `mayfly resume`" : ""}, or start a new run.`;
  throw new MayflyError(
    code,
    `The pull request ${url} ${state}.`,
    pull && !pull.isMerged ? reopen : "Start a new run.",
  );
}

/** Just before the push, as a run can take hours and an approval days. */
export const refuseUnlessOpen = (plan: Plan, pull: PullRequest, signal: AbortSignal) =>
  ask(plan, signal, (lookups) => requireOpen(lookups, pull, "publish_refused"));

/** Quoted, so that no remark can pass for a heading of the prompt. The newest are kept where not all fit. */
function quote(remarks: readonly Remark[]): { review: string; leftOut: number } {
  const quoted: string[] = [];
  let room = MAX_REVIEW_CHARS;
  for (const { author, path, line, body } of remarks.toReversed()) {
    const place = path === undefined ? "" : `, on ${JSON.stringify(path)}${line ? ` line ${line}` : ""}`;
    const text = `${author.login}${place}:\n${body.trim().slice(0, MAX_REMARK_CHARS).replace(/^/gm, "> ")}`;
    room -= text.length;
    if (room < 0) break;
    quoted.unshift(text);
  }
  return { review: quoted.join("\n\n"), leftOut: remarks.length - quoted.length };
}

/** Its base, and what was said since the last round began. Anyone may comment, so only those who may write count. */
export const readPullRequest = (plan: Plan, pull: PullRequest, last: RunResult, signal: AbortSignal) =>
  ask(plan, signal, async (lookups) => {
    const { base } = await requireOpen(lookups, pull, "world_changed");
    // A forge's times are in whole seconds.
    const sinceMs = Date.parse(last.startedAt) - 1000;
    const remarks = (await lookups.remarks(pull.number))
      .filter(({ atMs, body }) => atMs >= sinceMs && body.trim() !== "" && !hasMarker(body))
      .sort((a, b) => a.atMs - b.atMs);
    const warnings = new Set<string>();
    const writers = new Map<string, boolean>();
    for (const { author } of remarks) {
      if (writers.has(author.login) || writers.size >= MAX_AUTHORS) continue;
      const mayWrite = await lookups.mayWrite(author).catch((error: unknown) => {
        signal.throwIfAborted();
        warnings.add(`The forge would not say who may write: ${messageOf(error)}`);
        return false;
      });
      writers.set(author.login, mayWrite);
    }
    const counted = remarks.filter(({ author }) => writers.get(author.login));
    const { review, leftOut } = quote(counted);
    if (counted.length < remarks.length)
      warnings.add(
        `Comments that the agent did not get, as their authors may not write to the repository: ${remarks.length - counted.length}.`,
      );
    if (leftOut > 0) warnings.add(`Older comments that the agent did not get, as they did not fit: ${leftOut}.`);
    return { base, review, warnings: [...warnings] };
  });
