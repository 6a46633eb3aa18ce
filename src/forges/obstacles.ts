// What the forges' rules for a new branch have in common.
import { runInNewContext } from "node:vm";
import type { NewBranch, Obstacle } from "./forge.js";
import { MAX_QUOTED_CHARS, PATTERN_TIMEOUT_MS } from "./limits.js";

export const RENAME = "Choose another name with publish.branch";

export const SIGN = "Set commits.signingKey in the config";

export const certain = (problem: string, remedy: string): Obstacle => ({ certainty: "certain", problem, remedy });
export const possible = (problem: string, remedy: string): Obstacle => ({ certainty: "possible", problem, remedy });
export const unseen = (problem: string, remedy: string): Obstacle => ({ certainty: "unseen", problem, remedy });

export const quoted = (text: string): string => JSON.stringify(text.slice(0, MAX_QUOTED_CHARS));

/** Gives nothing for syntax that RE2 and JavaScript read differently, or for a pattern that backtracks too long. */
export function matchesRe2(pattern: string, text: string): boolean | undefined {
  if (/\[:|\\[pPQC]|\\x\{/.test(pattern)) return undefined;
  const [lead = "", flags = ""] = /^\(\?([ims]+)\)/.exec(pattern) ?? [];
  const anchors: Record<string, string> = { "\\A": "^", "\\z": "$" };
  const source = pattern
    .slice(lead.length)
    .replace(/\\./g, (escaped) => anchors[escaped] ?? escaped)
    .replaceAll("(?P<", "(?<");
  try {
    const given = { expression: new RegExp(source, flags), text };
    return runInNewContext("expression.test(text)", given, { timeout: PATTERN_TIMEOUT_MS }) === true;
  } catch {
    return undefined;
  }
}

/** Of a rule that each of these texts may have to pass. `passes` gives nothing where it cannot tell. */
export function judgeTexts(
  texts: readonly string[],
  passes: (text: string) => boolean | undefined,
  demand: string,
  remedy: string,
): Obstacle[] {
  const verdicts = texts.map(passes);
  if (verdicts.includes(undefined)) return [possible(`${demand}, a pattern that Mayfly cannot evaluate.`, remedy)];
  const failing = texts.filter((_, index) => !verdicts[index]);
  if (failing.length === 0) return [];
  return [
    (failing.length === texts.length ? certain : possible)(`${demand}, unlike ${failing.join(" and ")}.`, remedy),
  ];
}

export const takenBy = (other: string, branch: string): Obstacle =>
  other === branch
    ? certain(
        `The branch ${branch} exists, and a new run never moves one.`,
        "Put {id} in publish.branch, or remove it.",
      )
    : certain(`The branch ${other} is in the way of ${branch}.`, `${RENAME}, or remove ${other}.`);

/** Git cannot have both `a` and `a/b`. */
export async function findTaken({ name }: NewBranch, exists: (branch: string) => Promise<boolean>) {
  const parts = name.split("/");
  const names = parts.map((_, index) => parts.slice(0, index + 1).join("/"));
  const found = await Promise.all(names.map(exists));
  return names.filter((_, index) => found[index]).map((other) => takenBy(other, name));
}

/** What stops a run in the repository's own settings. `pulls` is the forge's word for pull requests. */
export function judgeRepository(path: string, isArchived: boolean | undefined, refusesPulls: boolean, pulls: string) {
  if (isArchived) return certain(`${path} is archived.`, "Unarchive it, or set publish: false.");
  if (!refusesPulls) return undefined;
  return certain(`${path} has ${pulls} turned off.`, "Turn them on, or remove publish.pullRequest.");
}
