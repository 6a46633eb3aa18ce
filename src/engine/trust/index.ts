import { MayflyError, toMayflyError } from "../../base/errors.js";
import { loadTask } from "../../spec/task/file.js";
import { loadOperator } from "../operator.js";
import type { TrustOptions } from "../options.js";
import { type Plan, planTask } from "../plan.js";
import { addressOf, chooseRepository } from "../repository.js";
import { listAsks } from "./asks.js";
import { listAcceptances, removeAcceptances, saveAcceptance } from "./store.js";

export interface Trust {
  readonly task: string;
  readonly repository: string;
  /** What it asks for that needs your word. Empty if that is nothing, or if the config gives it. */
  readonly asks: readonly string[];
  /** Those that are not in the nearest grant that you have accepted for this repository. */
  readonly unaccepted: readonly string[];
}

/** Grants are never added together: one task's secret and another's host were not accepted as a pair. */
export function describeTrust(plan: Plan): Trust {
  const asks = listAsks(plan);
  const accepted = asks.length > 0 ? listAcceptances(plan.places.home, plan.repository.addresses) : [];
  const unaccepted = accepted
    .map((grant) => asks.filter((ask) => !grant.asks.includes(ask)))
    .reduce((fewest, each) => (each.length < fewest.length ? each : fewest), asks);
  return { task: plan.task.path, repository: addressOf(plan.repository.location), asks, unaccepted };
}

function accept({ places, repository }: Plan, { task, asks }: Trust): void {
  const acceptedAt = new Date().toISOString();
  saveAcceptance(places.home, { version: 1, repository: [...repository.addresses], task, asks: [...asks], acceptedAt });
}

function untrusted({ config }: Plan, { task, repository, asks, unaccepted }: Trust): MayflyError {
  const lead = unaccepted.length < asks.length ? "now asks for more than you trusted it with" : "is not trusted";
  return new MayflyError(
    "untrusted_task",
    [`${task} ${lead}. It asks to:`, ...unaccepted.map((ask) => `- ${ask}`)].join("\n"),
    `Accept that with \`mayfly trust\`, given the same task and --repo, or add ${repository} under "repos" in ${config.pathOf("repos")}.`,
  );
}

/** A loop's turn has the word that `loop add` gave. */
export async function requireTrust(plan: Plan, { confirmTrust }: TrustOptions): Promise<void> {
  if (plan.loop !== undefined) return;
  const trust = describeTrust(plan);
  if (trust.unaccepted.length === 0) return;
  if (!(await confirmTrust?.(trust))) throw untrusted(plan, trust);
  accept(plan, trust);
}

/** Accepts what a task asks for, for its repository, unless `confirmTrust` says no. Gives what was asked. */
export async function trustTask(options: TrustOptions = {}): Promise<Trust> {
  try {
    const plan = await planTask(options);
    await requireTrust(plan, { confirmTrust: options.confirmTrust ?? (() => true) });
    return describeTrust(plan);
  } catch (error) {
    throw toMayflyError(error);
  }
}

/** Of every task of this one's repository. It works even where the task would now be refused a grant. */
export async function revokeTrust(options: TrustOptions): Promise<{ repository: string; revoked: number }> {
  const { places, config } = await loadOperator(options);
  const { location, addresses } = await chooseRepository(await loadTask(options.task), config, options.repo);
  return { repository: addressOf(location), revoked: removeAcceptances(places.home, addresses) };
}
