import { countOf, formatUsd } from "../../base/units.js";
import { loadOperator } from "../../engine/operator.js";
import { planTask } from "../../engine/plan.js";
import { findSharedPast, liftStrikeOf, type Struck, strikeRun } from "../../fleet/strikes.js";
import { whoAmI } from "../../journal/writer.js";
import { findRun } from "../../library/internal/find-run.js";
import type { SearchResult } from "../../ops/search.js";
import { DEFAULT_HITS } from "../../recall/limits.js";
import { STAND_IN_PROMPT } from "../../recall/query.js";
import { describeAnswer } from "../../recall/wording.js";
import { escapeText } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { abortOnInterrupt } from "../interrupt.js";
import { note, printJson, printLines } from "../output.js";
import { optionsOf } from "../runner.js";

export interface SearchFlags extends CommonFlags {
  readonly limit?: string;
  readonly task?: string;
  readonly repo?: string;
}

export const askedFor = (words: readonly string[], { limit }: SearchFlags) => ({
  query: words.join(" "),
  count: limit === undefined ? DEFAULT_HITS : Number(limit),
});

export async function printFound(result: SearchResult, { json }: CommonFlags): Promise<void> {
  if (json) return printJson(result);
  await printLines(describeAnswer(result).map(escapeText));
  const { tokens, usd } = result.spend;
  if (usd >= 0.0001) note(`The embeddings took ${countOf(tokens, "token")}, for ${formatUsd(usd)}.`);
}

export async function search(words: readonly string[], flags: SearchFlags): Promise<void> {
  const { task, repo, config } = flags;
  // As for a shell, a repository needs no task.
  const plan = await planTask({ task, repo, config, prompt: STAND_IN_PROMPT, isForShell: true });
  const options = {
    ...askedFor(words, flags),
    shared: await findSharedPast(plan),
    signal: abortOnInterrupt(),
    say: note,
  };
  await printFound(await (await import("../../ops/search.js")).searchAsTask(plan, options), flags);
}

export function printStruck({ id, struck }: Struck, { json }: CommonFlags, where = ""): Promise<void> {
  const line = struck
    ? `Struck run ${id}. No search finds it${where}. Its evidence is kept, and --lift undoes this.`
    : `Run ${id} is not struck.`;
  return json ? printJson({ id, struck }) : printLines([line]);
}

export async function strike(reference: string, flags: CommonFlags & { lift?: boolean }): Promise<void> {
  const operator = await loadOperator(flags);
  const { id } = await findRun(reference, optionsOf(flags));
  const { user, machine } = whoAmI();
  const done = await (flags.lift ? liftStrikeOf(operator, id) : strikeRun(operator, id, `${user}@${machine}`));
  await printStruck(done, flags, operator.config.fleet && " on any of the fleet's machines");
}
