import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { MayflyError } from "../../core/errors.js";
import { findPlaces } from "../../core/places.js";
import { formatDuration } from "../../core/units.js";
import { undoBranch } from "../../evidence/effects.js";
import { readResult } from "../../evidence/journal-reader.js";
import { readCurrentResult } from "../../evidence/recovery.js";
import type { RunResult } from "../../evidence/result.js";
import { findRunFolder, listRunFolders, quarantinePath } from "../../evidence/store.js";
import { createEscaper, escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { indented, note, painterFor, print, printJson, printLines, table } from "../output.js";
import { summarise } from "../views/summary.js";

export async function ls(flags: CommonFlags): Promise<void> {
  const results = listRunFolders(findPlaces().home).flatMap((run): RunResult[] => {
    try {
      return [readResult(run)];
    } catch (error) {
      if (!(error instanceof MayflyError)) throw error;
      note(error.message);
      return [];
    }
  });
  if (flags.json) return printJson(results);
  if (results.length === 0) return note("No runs yet. Start one with `mayfly run`.");
  const rows = results.map(({ id, name, state, reason, startedAt, branch }) => {
    const age = formatDuration(Math.max(1, Math.round((Date.now() - Date.parse(startedAt)) / 1000)) * 1000);
    return [id, name, state, reason ?? "", `${age} ago`, branch ?? ""];
  });
  await printLines(table([["ID", "NAME", "STATE", "REASON", "STARTED", "BRANCH"], ...rows]));
}

export async function show(id: string, flags: CommonFlags): Promise<void> {
  const result = await readCurrentResult(findRunFolder(findPlaces().home, id));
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
    await diff(result.id, flags);
    await print("\n");
  }
  await printLines(summarise(result, paint, true));
}

export async function diff(id: string, flags: CommonFlags & { raw?: boolean }): Promise<void> {
  const { dir, base, commit, ...run } = await readCurrentResult(findRunFolder(findPlaces().home, id));
  if (base === null || commit === null) {
    return flags.json ? printJson({ id: run.id, base, commit, diff: "" }) : note(`Run ${run.id} has no commits.`);
  }
  const { streamDiff } = await import("../../repo/quarantine.js");
  const patch = streamDiff({ folder: quarantinePath(dir), base, commit });
  if (flags.json) return printJson({ id: run.id, base, commit, diff: await text(patch) });
  const escapeOutput = createEscaper();
  for await (const bytes of patch) await print(flags.raw ? bytes : escapeOutput(bytes));
}
