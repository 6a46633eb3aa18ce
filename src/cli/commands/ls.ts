import { existsSync } from "node:fs";
import { join } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { findPlaces } from "../../base/places.js";
import { formatDuration } from "../../base/units.js";
import { readResult } from "../../journal/reader.js";
import type { RunResult } from "../../journal/result.js";
import type { ListOptions } from "../../library/options.js";
import { listRuns } from "../../library/runs.js";
import { listResults, type RunSummary } from "../../reports/listing/index.js";
import { MAX_UNINDEXED_RESULTS } from "../../reports/listing/limits.js";
import { toSafeJson } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { note, print, printLines } from "../output.js";
import { optionsOf, runnerFor } from "../runner.js";
import { table } from "../views/layout.js";

const ELEMENTS_PER_WRITE = 20;

export interface ListFlags extends CommonFlags, Pick<ListOptions, "task" | "loop" | "agent"> {
  readonly state?: readonly string[];
  readonly since?: string;
  readonly limit?: string;
}

export function queryOf({ task, loop, agent, state, since, limit }: ListFlags): ListOptions {
  if (limit !== undefined && !/^[1-9]\d*$/.test(limit))
    throw new MayflyError("bad_arguments", `--limit ${limit} is not a count.`, "Give a whole number, such as 20.");
  const states = state?.flatMap((words) => words.split(",")) as ListOptions["states"];
  const count = limit === undefined ? undefined : Math.min(Number(limit), Number.MAX_SAFE_INTEGER);
  return { task, loop, agent, states, since, limit: count };
}

const isNarrowed = (query: ListOptions) => Object.values(query).some((value) => value !== undefined);

export const noRuns = (query: ListOptions): string =>
  isNarrowed(query) ? "No run matches." : "No runs yet. Start one with `mayfly run`.";

/** As it stands in a printed array. */
const asElement = (result: RunResult) => toSafeJson([result], 2).slice("[\n".length, -"\n]".length);

async function printElements(elements: readonly string[]): Promise<void> {
  for (let at = 0; at < elements.length; at += ELEMENTS_PER_WRITE)
    await print(`${at === 0 ? "[" : ","}\n${elements.slice(at, at + ELEMENTS_PER_WRITE).join(",\n")}`);
  await print(elements.length > 0 ? "\n]\n" : "[]\n");
}

async function elementsOf(home: string, runs: readonly RunSummary[]): Promise<string[]> {
  if (runs.length > MAX_UNINDEXED_RESULTS) {
    const ids = new Set(runs.map(({ id }) => id));
    return (await listResults(home, asElement)).runs.filter(({ id }) => ids.has(id)).map(({ text }) => text);
  }
  return runs.flatMap(({ id }) => {
    const dir = join(home, "runs", id);
    try {
      return [asElement(readResult({ id, dir }))];
    } catch (error) {
      if (existsSync(dir)) throw error;
      return [];
    }
  });
}

export async function ls(flags: ListFlags): Promise<void> {
  const query = queryOf(flags);
  const { home } = findPlaces();
  // A whole result names its run's folder, so a fleet's runs are copied for it.
  if (flags.json) await (await runnerFor(flags)).refresh();
  if (flags.json && !isNarrowed(query)) {
    const { runs, unreadable } = await listResults(home, asElement);
    for (const problem of unreadable) note(problem);
    return printElements(runs.map(({ text }) => text));
  }
  const { runs, total, unreadable } = await listRuns({ ...optionsOf(flags), ...query });
  for (const problem of unreadable) note(problem);
  if (flags.json) return printElements(await elementsOf(home, runs));
  if (runs.length === 0) return note(noRuns(query));
  const rows = runs.map(({ id, name, state, reason, startedAt, branch }) => {
    const age = formatDuration(Math.max(1, Math.round((Date.now() - Date.parse(startedAt)) / 1000)) * 1000);
    return [id, name, state, reason ?? "", `${age} ago`, branch ?? ""];
  });
  await printLines(table([["ID", "NAME", "STATE", "REASON", "STARTED", "BRANCH"], ...rows]));
  if (total > runs.length) note(`The newest ${runs.length} of ${total}.`);
}
