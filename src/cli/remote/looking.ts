import { text } from "node:stream/consumers";
import { formatDuration } from "../../base/units.js";
import type { RunResult } from "../../journal/result.js";
import { toRunQuery } from "../../library/internal/queries.js";
import type { computeStats } from "../../reports/stats/index.js";
import * as replies from "../../server/api-replies.js";
import { MAX_RUNS_IN_A_REPLY, RUNS_IN_A_PAGE } from "../../server/limits.js";
import { type DiffFlags, printChange, printRun } from "../commands/inspect.js";
import { type ListFlags, noRuns, queryOf } from "../commands/ls.js";
import type { CommonFlags } from "../flags.js";
import { note, painterFor, printJson, printLines } from "../output.js";
import type { WorkReader } from "../views/changes.js";
import { table } from "../views/layout.js";
import { describeStats } from "../views/stats.js";
import { Client, runPath } from "./client.js";
import { withPage } from "./running.js";

const secondsSince = (timeMs: number) => Math.max(1, Math.round((Date.now() - timeMs) / 1000));

function filterOf(flags: ListFlags) {
  const { task, loop, agent, states = [], sinceMs, limit } = toRunQuery(queryOf(flags));
  const since = sinceMs === undefined ? undefined : `${secondsSince(sinceMs)}s`;
  return { filter: { task, loop, agent, since }, states, sinceMs, limit };
}

export async function ls(flags: ListFlags): Promise<void> {
  const { filter, states, limit = RUNS_IN_A_PAGE } = filterOf(flags);
  const client = await Client.open();
  const found = new Map<string, (typeof replies.runPage._output.runs)[number]>();
  const problems = new Set<string>();
  let hasMore = false;
  for (const state of states.length > 0 ? states : [undefined]) {
    for (let offset = 0; offset < limit; offset += MAX_RUNS_IN_A_REPLY) {
      const query = { ...filter, state, offset, limit: Math.min(limit - offset, MAX_RUNS_IN_A_REPLY) };
      const { runs, total, unreadable } = await client.ask("/api/runs", replies.runPage, { query });
      for (const run of runs) found.set(run.id, run);
      for (const problem of unreadable) problems.add(problem);
      hasMore ||= total > limit;
      if (offset + runs.length >= total) break;
    }
  }
  const runs = [...found.values()].sort((one, other) => (one.id < other.id ? 1 : -1)).slice(0, limit);
  for (const problem of problems) note(problem);
  if (flags.json) {
    const results = [];
    for (const { id } of runs) results.push(await client.readRun(id));
    await printJson(results);
  } else if (runs.length === 0) note(noRuns(queryOf(flags)));
  else {
    const rows = runs.map(({ id, name, state, reason, startedAt, startedBy, repository }) => [
      ...[id, name, state, reason ?? "", `${formatDuration(secondsSince(Date.parse(startedAt)) * 1000)} ago`],
      ...[startedBy, repository ?? ""],
    ]);
    await printLines(table([["ID", "NAME", "STATE", "REASON", "STARTED", "BY", "REPOSITORY"], ...rows]));
  }
  if (hasMore || found.size > limit) note(`These are the newest ${runs.length}; --limit gives more.`);
}

export async function stats(flags: ListFlags): Promise<void> {
  const { filter: query, sinceMs } = filterOf(flags);
  const client = await Client.open();
  const figures = await client.ask("/api/stats", replies.anyObject, { query });
  const { total, unreadable } = await client.ask("/api/runs", replies.runPage, { query: { ...query, limit: 1 } });
  const since = sinceMs === undefined ? null : new Date(sinceMs);
  if (flags.json) return printJson({ version: 1, since, unreadable: unreadable.length, ...figures });
  if (total === 0) return note(noRuns(queryOf(flags)));
  await printLines(describeStats(figures as unknown as ReturnType<typeof computeStats>, painterFor(process.stdout)));
}

const workOn = (client: Client, result: RunResult): WorkReader => ({
  async patchOf(base, commit) {
    const isWhole = base === result.base && commit === result.commit;
    return client.stream(runPath(result.id, "/diff"), isWhole ? {} : { commit });
  },
  logOf: () => client.ask(runPath(result.id, "/commits"), replies.commits),
});

export async function show(id: string, flags: CommonFlags): Promise<void> {
  const client = await Client.open();
  const result = await client.readRun(id);
  const readPrompt = () => text(client.stream(runPath(result.id, "/evidence/file"), { name: "prompt.txt" }));
  await printRun(
    flags.json ? result : withPage(client, result),
    { ...flags, work: workOn(client, result) },
    readPrompt,
  );
}

export async function diff(id: string, flags: DiffFlags): Promise<void> {
  const client = await Client.open();
  const result = await client.readRun(id);
  await printChange(result, { ...flags, work: workOn(client, result) });
}
