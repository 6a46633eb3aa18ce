import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { findPlaces } from "../../core/places.js";
import { undoBranch } from "../../evidence/effects.js";
import { readCurrentResult } from "../../evidence/recovery.js";
import type { RunResult } from "../../evidence/result.js";
import { findRunFolder, quarantinePath } from "../../evidence/store.js";
import { createEscaper, escapeForReview, escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { indented, note, painterFor, print, printJson, printLines } from "../output.js";
import { runnerFor } from "../runner.js";
import { summarise } from "../views/summary.js";

type DiffFlags = CommonFlags & { readonly raw?: boolean };

async function readRefreshed(id: string, flags: CommonFlags): Promise<RunResult> {
  await (await runnerFor(flags)).refresh(id);
  return readCurrentResult(findRunFolder(findPlaces().home, id));
}

export async function show(id: string, flags: CommonFlags): Promise<void> {
  const result = await readRefreshed(id, flags);
  if (flags.json) return printJson(result);
  const paint = painterFor(process.stdout);
  if (result.state === "awaiting_approval" && result.approval) {
    const purpose =
      readFileSync(join(result.dir, "prompt.txt"), "utf8").trim() || `The task ${result.name} has no prompt.`;
    await printLines([
      paint("bold", "Purpose"),
      `  ${indented(purpose)}`,
      paint("bold", "To undo it once approved"),
      `  ${escapeLine(undoBranch(result, result.approval.branch))}`,
      paint("bold", "Change"),
    ]);
    await printDiff(result, flags);
    await print("\n");
  }
  await printLines(summarise(result, paint, true));
}

export async function diff(id: string, flags: DiffFlags): Promise<void> {
  await printDiff(await readRefreshed(id, flags), flags);
}

async function printDiff({ dir, base, commit, ...run }: RunResult, flags: DiffFlags): Promise<void> {
  if (base === null || commit === null) {
    return flags.json ? printJson({ id: run.id, base, commit, diff: "" }) : note(`Run ${run.id} has no commits.`);
  }
  const { streamDiff } = await import("../../repo/quarantine.js");
  const patch = streamDiff({ folder: quarantinePath(dir), base, commit });
  if (flags.json) return printJson({ id: run.id, base, commit, diff: await text(patch) });
  const escapeOutput = createEscaper(escapeForReview);
  for await (const bytes of patch) await print(flags.raw ? bytes : escapeOutput(bytes));
}
