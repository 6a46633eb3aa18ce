import { rmSync } from "node:fs";
import { join } from "node:path";
import { REOPENED } from "../../journal/reopened.js";
import type { RunFolder } from "../../journal/store.js";
import { resultIfReadable } from "../audit/digest.js";
import { keepOnly, namesIn } from "./index-file.js";
import { FLEET_SUMMARIES, LISTED_FOLDERS } from "./run-names.js";

/** Takes removed runs out of the index now, and with them the summaries of a fleet's runs that ended before the cutoff. */
export function forgetRemovedRuns(home: string, removed: readonly string[], cutoffMs: number): void {
  const gone = new Set(removed);
  for (const id of namesIn(join(home, FLEET_SUMMARIES))) {
    const dir = join(home, FLEET_SUMMARIES, id);
    if (gone.has(id) || hasEndedBefore({ id, dir }, cutoffMs)) rmSync(dir, { recursive: true, force: true });
  }
  const stored = new Set([...LISTED_FOLDERS, "execs"].flatMap((folder) => namesIn(join(home, folder))));
  for (const id of namesIn(join(home, REOPENED)))
    if (!stored.has(id)) rmSync(join(home, REOPENED, id), { force: true });
  keepOnly(home, stored);
}

function hasEndedBefore(run: RunFolder, cutoffMs: number): boolean {
  const result = resultIfReadable(run);
  return result?.state !== "awaiting_approval" && Date.parse(result?.endedAt ?? "") < cutoffMs;
}
