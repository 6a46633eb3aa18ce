import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { MayflyError, messageOf } from "../../base/errors.js";
import { undoBranch } from "../../journal/effects.js";
import type { RunResult } from "../../journal/result.js";
import { showRun } from "../../library/runs.js";
import { escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { indented, painterFor, printJson, printLines } from "../output.js";
import { optionsOf } from "../runner.js";
import { type Format, printCommits, printDiff, printKept, type WorkReader } from "../views/changes.js";
import { summarise } from "../views/summary.js";

export type DiffFlags = CommonFlags & { readonly raw?: boolean; readonly kept?: boolean; readonly commits?: boolean };

const storedWork = () => import("../../ops/stored-work.js");
const workIn = ({ dir }: RunResult): WorkReader => ({
  patchOf: async (base, commit) => (await storedWork()).streamDiff(dir, { base, commit }),
  logOf: async (base, commit) => (await storedWork()).readLog(dir, { base, commit }),
});

export async function printRun(result: RunResult, flags: Format, readPrompt: () => Promise<string>): Promise<void> {
  if (flags.json) return printJson(result);
  const paint = painterFor(process.stdout);
  const request = result.state === "awaiting_approval" ? result.approval : undefined;
  const showCommits = async () => {
    // A refused message may hold a credential.
    if (result.commit === null || result.violations.length > 0) return;
    const holdsMore = (commit: string) =>
      request !== undefined && (result.historyOnly ?? []).some((each) => each.commit === commit);
    await printLines(["", paint("bold", "Commits")]);
    await printCommits(result, flags, holdsMore).catch((error: unknown) =>
      printLines([`  ${escapeLine(messageOf(error))}`]),
    );
  };
  if (request === undefined) return printLines(summarise(result, paint, true)).then(showCommits);

  const purpose = (await readPrompt()).trim() || `The task ${result.name} has no prompt.`;
  await printLines([
    paint("bold", "Purpose"),
    `  ${indented(purpose)}`,
    paint("bold", "To undo it once approved"),
    `  ${escapeLine(undoBranch(result, request.branch))}`,
    paint("bold", "Change"),
  ]);
  await printDiff(result, flags);
  await showCommits();
  await printLines(summarise(result, paint, true));
}

export async function printChange(result: RunResult, flags: DiffFlags & Format): Promise<void> {
  if (flags.kept && flags.commits)
    throw new MayflyError("bad_arguments", "--kept and --commits conflict.", "Give only one.");
  if (flags.kept) return printKept(result, flags);
  if (flags.commits) return printCommits(result, flags, () => true);
  await printDiff(result, flags);
}

export async function show(id: string, flags: CommonFlags): Promise<void> {
  const result = await showRun(id, optionsOf(flags));
  await printRun(result, { ...flags, work: workIn(result) }, () => readFile(join(result.dir, "prompt.txt"), "utf8"));
}

export async function diff(id: string, flags: DiffFlags): Promise<void> {
  const result = await showRun(id, optionsOf(flags));
  await printChange(result, { ...flags, work: workIn(result) });
}
