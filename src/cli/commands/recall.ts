import { countOf, formatUsd } from "../../base/units.js";
import { loadOperator, type Operator } from "../../engine/operator.js";
import { planTask } from "../../engine/plan.js";
import { whoAmI } from "../../journal/writer.js";
import { findRun } from "../../library/internal/find-run.js";
import { DEFAULT_HITS } from "../../recall/limits.js";
import { liftStrike, strike as strikeHere } from "../../recall/strikes.js";
import { describeAnswer } from "../../recall/wording.js";
import { escapeText } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { abortOnInterrupt } from "../interrupt.js";
import { note, printJson, printLines } from "../output.js";
import { optionsOf } from "../runner.js";

interface SearchFlags extends CommonFlags {
  readonly limit?: string;
  readonly task?: string;
  readonly repo?: string;
}

async function reachFleet({ places, config }: Operator) {
  if (config.fleet === undefined) return undefined;
  const [{ openFleet }, past] = await Promise.all([import("../../fleet/fleet.js"), import("../../fleet/past.js")]);
  return { fleet: openFleet(places, config), ...past };
}

export async function search(
  words: readonly string[],
  { limit, task, repo, config, json }: SearchFlags,
): Promise<void> {
  // As for a shell, a repository needs no task.
  const plan = await planTask({ task, repo, config, isForShell: true });
  const inFleet = await reachFleet(plan);
  const result = await (await import("../../ops/search.js")).searchAsTask(plan, {
    query: words.join(" "),
    count: limit === undefined ? DEFAULT_HITS : Number(limit),
    shared: inFleet?.sharedPastOf(inFleet.fleet),
    signal: abortOnInterrupt(),
    say: note,
  });
  if (json) return printJson(result);
  await printLines(describeAnswer(result).map(escapeText));
  const { tokens, usd } = result.spend;
  if (usd >= 0.0001) note(`The embeddings took ${countOf(tokens, "token")}, for ${formatUsd(usd)}.`);
}

export async function strike(reference: string, flags: CommonFlags & { lift?: boolean }): Promise<void> {
  const operator = await loadOperator(flags);
  const { home } = operator.places;
  const { id } = await findRun(reference, optionsOf(flags));
  const inFleet = await reachFleet(operator);
  const { user, machine } = whoAmI();
  const said = `Struck by ${user}@${machine} at ${new Date().toISOString()}.`;
  if (flags.lift) {
    await inFleet?.liftStrikeInFleet(inFleet.fleet.store, id);
    liftStrike(home, id);
  } else if (inFleet) await inFleet.strikeInFleet(inFleet.fleet.store, id, said);
  else strikeHere(home, id, said);
  const where = inFleet ? " on any of the fleet's machines" : "";
  const line = flags.lift
    ? `Run ${id} is not struck.`
    : `Struck run ${id}. No search finds it${where}. Its evidence is kept, and --lift undoes this.`;
  await (flags.json ? printJson({ id, struck: !flags.lift }) : printLines([line]));
}
