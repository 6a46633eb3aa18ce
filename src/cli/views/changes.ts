import { text } from "node:stream/consumers";
import type { RunResult } from "../../journal/result.js";
import { describeKept } from "../../reports/audit/values.js";
import { createEscaper, escapeLine } from "../escape.js";
import { indented, note, print, printJson, printLines } from "../output.js";

/** Where a run's commits are read: in its folder, or from a team's server. */
export interface WorkReader {
  patchOf(base: string, commit: string): Promise<AsyncIterable<Buffer>>;
  logOf(base: string, commit: string): Promise<readonly Record<"id" | "parent" | "author" | "message", string>[]>;
}

export interface Format {
  readonly work: WorkReader;
  readonly json?: boolean | undefined;
  readonly raw?: boolean | undefined;
}

async function printPatch(base: string, commit: string, { work, raw }: Format): Promise<void> {
  const escapeOutput = createEscaper("review");
  for await (const bytes of await work.patchOf(base, commit)) await print(raw ? bytes : escapeOutput(bytes));
}

export async function printDiff({ id, base, commit }: RunResult, format: Format): Promise<void> {
  const hasWork = base !== null && commit !== null;
  if (format.json)
    return printJson({ id, base, commit, diff: hasWork ? await text(await format.work.patchOf(base, commit)) : "" });
  return hasWork ? printPatch(base, commit, format) : note(`Run ${id} has no commits.`);
}

export async function printCommits(
  { id, base, commit }: RunResult,
  format: Format,
  showsPatch: (commit: string) => boolean,
) {
  const log = base === null || commit === null ? [] : await format.work.logOf(base, commit);
  if (format.json) {
    const commits = [];
    for (const each of log)
      commits.push({ ...each, diff: await text(await format.work.patchOf(each.parent, each.id)) });
    return printJson({ id, base, commit, commits });
  }
  if (log.length === 0) return note(`Run ${id} has no commits.`);
  for (const each of log) {
    await printLines([`commit ${each.id} by ${escapeLine(each.author)}`, `  ${indented(each.message)}`, ""]);
    if (showsPatch(each.id)) await printPatch(each.parent, each.id, format);
  }
}

export async function printKept({ id, base, kept = [] }: RunResult, format: Format): Promise<void> {
  if (format.json) {
    const items = [];
    for (const item of kept)
      items.push({
        ...item,
        diff: base && item.commit ? await text(await format.work.patchOf(base, item.commit)) : "",
      });
    return printJson({ id, base, kept: items });
  }
  if (base === null || kept.length === 0) return note(`Run ${id} has no work beside its commit.`);
  for (const item of kept) {
    await printLines([`# Attempt ${item.attempt}, ${escapeLine(describeKept(item))}`]);
    if (item.commit !== null) await printPatch(base, item.commit, format);
  }
}
