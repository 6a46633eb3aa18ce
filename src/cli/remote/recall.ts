import { MayflyError } from "../../base/errors.js";
import type { SearchResult } from "../../ops/search.js";
import { queryProblem } from "../../recall/query.js";
import * as replies from "../../server/api-replies.js";
import { askedFor, printFound, printStruck, type SearchFlags } from "../commands/recall.js";
import type { CommonFlags } from "../flags.js";
import { Client, runPath } from "./client.js";
import { describeTask } from "./task.js";

export async function search(words: readonly string[], flags: SearchFlags): Promise<void> {
  const asked = askedFor(words, flags);
  // JSON cannot carry a count that is no number.
  const refusal = queryProblem(asked.query, asked.count);
  if (refusal) throw new MayflyError("bad_arguments", refusal.problem, refusal.remedy);
  const body = { ...(await describeTask(flags.task, { repo: flags.repo, isForShell: true })), ...asked };
  const result = await (await Client.open()).ask("/api/search", replies.found, { body });
  await printFound(result as unknown as SearchResult, flags);
}

export async function strike(id: string, flags: CommonFlags & { lift?: boolean }): Promise<void> {
  const path = runPath(id, flags.lift ? "/strike/lift" : "/strike");
  await printStruck(await (await Client.open()).ask(path, replies.struck, { body: {} }), flags);
}
