import { existsSync } from "node:fs";
import { join } from "node:path";
import { MayflyError } from "../../core/errors.js";
import { findPlaces } from "../../core/places.js";
import { formatDuration } from "../../core/units.js";
import { parsePeriod } from "../../evidence/audit/period.js";
import { readResult } from "../../evidence/journal-reader.js";
import { listResults, RunListing, type RunQuery, type RunSummary, STATE_WORDS } from "../../evidence/listing/index.js";
import { MAX_UNINDEXED_RESULTS } from "../../evidence/listing/limits.js";
import type { RunResult } from "../../evidence/result.js";
import type { CommonFlags } from "../flags.js";
import { note, printJson, printLines, table } from "../output.js";
import { runnerFor } from "../runner.js";

export interface ListFlags extends CommonFlags, Pick<RunQuery, "task" | "loop" | "agent"> {
  readonly state?: readonly string[];
  readonly since?: string;
  readonly limit?: string;
}

export function queryOf({ task, loop, agent, state, limit, ...period }: ListFlags): RunQuery {
  const states = state?.flatMap((words) => words.split(","));
  const unknown = states?.find((word) => !STATE_WORDS.includes(word));
  if (unknown !== undefined) {
    const remedy = `Choose from ${STATE_WORDS.join(", ")}.`;
    throw new MayflyError("bad_arguments", `--state ${unknown} is not a state or a reason.`, remedy);
  }
  if (limit !== undefined && !/^[1-9]\d*$/.test(limit))
    throw new MayflyError("bad_arguments", `--limit ${limit} is not a count.`, "Give a whole number, such as 20.");
  const { sinceMs } = parsePeriod(period, Date.now());
  return { task, loop, agent, states, sinceMs, limit: limit === undefined ? undefined : Number(limit) };
}

const isNarrowed = (query: RunQuery) => Object.values(query).some((value) => value !== undefined);

export const noRuns = (query: RunQuery): string =>
  isNarrowed(query) ? "No run matches." : "No runs yet. Start one with `mayfly run`.";

async function resultsOf(home: string, runs: readonly RunSummary[]): Promise<RunResult[]> {
  if (runs.length > MAX_UNINDEXED_RESULTS) {
    const ids = new Set(runs.map(({ id }) => id));
    return (await listResults(home)).runs.filter(({ id }) => ids.has(id));
  }
  return runs.flatMap(({ id }) => {
    const dir = join(home, "runs", id);
    try {
      return [readResult({ id, dir })];
    } catch (error) {
      if (existsSync(dir)) throw error;
      return [];
    }
  });
}

export async function ls(flags: ListFlags): Promise<void> {
  const query = queryOf(flags);
  const { home } = findPlaces();
  await (await runnerFor(flags)).refresh();
  if (flags.json && !isNarrowed(query)) {
    const { runs, unreadable } = await listResults(home);
    for (const problem of unreadable) note(problem);
    return printJson(runs);
  }
  const { runs, total, unreadable } = await new RunListing(home).list(query);
  for (const problem of unreadable) note(problem);
  if (flags.json) return printJson(await resultsOf(home, runs));
  if (runs.length === 0) return note(noRuns(query));
  const rows = runs.map(({ id, name, state, reason, startedAt, branch }) => {
    const age = formatDuration(Math.max(1, Math.round((Date.now() - Date.parse(startedAt)) / 1000)) * 1000);
    return [id, name, state, reason ?? "", `${age} ago`, branch ?? ""];
  });
  await printLines(table([["ID", "NAME", "STATE", "REASON", "STARTED", "BRANCH"], ...rows]));
  if (total > runs.length) note(`The newest ${runs.length} of ${total}.`);
}
