// How a loop treats the branches that Mayfly made: it adds to them, for a limited number of rounds.
import type { PlaceOptions, RunOptions } from "../engine/options.js";
import type { Runner } from "../engine/runner.js";
import type { RunResult } from "../journal/result.js";
import { sameRepository } from "../policy/repositories.js";
import type { Config } from "../spec/config/index.js";
import { TRIGGER_DEFAULTS } from "../spec/task/trigger-keys.js";
import type { TriggerEvent } from "../spec/trigger.js";
import { type Loop, placesFor } from "./store.js";

const RUN_ID = "[0-9a-z]{15}";

/** Judged by name alone, so that it holds before the run that pushed the branch has ended. */
export function isMayflysBranch(branch: string, config: Config, loops: readonly Loop[]): boolean {
  const prefixes = ["mayfly/", ...config.ceilings.flatMap(({ value }) => value.publish?.prefix || [])];
  return (
    prefixes.some((prefix) => branch.startsWith(prefix)) ||
    loops.some(({ name, task }) => {
      const { publish } = task.value;
      const named = typeof publish === "object" ? publish.branch : undefined;
      const parts = (named ?? "{name}/{id}").replaceAll("{name}", name).split("{id}");
      const pattern = parts.map((part) => part.replace(/[^\w]/g, "\\$&")).join(RUN_ID);
      return new RegExp(`${named ? "^" : ""}${pattern}$`).test(branch);
    })
  );
}

const proposes = ({ task: { value } }: Loop) => typeof value.publish === "object" && value.publish.pullRequest === true;

/** Failed CI on Mayfly's own work starts a turn only where the trigger's `branches` ask for it. */
export const mendsOwnBranches = (loop: Loop): boolean => proposes(loop) && loop.trigger.event?.branches !== undefined;

/** Gives the run to build on, or why there is no turn. Nothing, for an event that is not about a pull request of Mayfly's. */
export async function findFollowUp(
  loop: Loop,
  event: TriggerEvent | undefined,
  { places, runner }: { readonly places: PlaceOptions; readonly runner?: Runner | undefined },
): Promise<{ followUp?: RunOptions["followUp"]; refusal?: string }> {
  if (event?.branch === undefined || event.kind === "merge" || !proposes(loop)) return {};
  const { branch } = event;
  const { config } = await (await import("../engine/operator.js")).loadOperator(placesFor(loop, places));
  const target = await (await import("../engine/forge/lookups.js")).locateRepository(config, loop.repository);
  const { findLastPublished, roundOf } = await import("../engine/follow-up/request.js");
  const isWanted = ({ forge, repository, pullRequest }: RunResult) =>
    pullRequest !== undefined &&
    (target
      ? forge?.host === target.forge.host && forge.repository === target.path
      : sameRepository(repository ?? "", loop.repository));
  const last = await findLastPublished(loop.home, branch, isWanted, runner);
  if (last === undefined) {
    // A pull request on top of it would fail its CI in turn, without end.
    const isOwn = event.kind === "ci_failed" && isMayflysBranch(branch, config, [loop]);
    return isOwn ? { refusal: `No run that is kept here opened a pull request from ${branch}.` } : {};
  }
  const { rounds = TRIGGER_DEFAULTS.rounds } = loop.trigger;
  if (roundOf(last) < rounds) return { followUp: { run: last.id, lastPublished: last.id } };
  return {
    refusal: `${last.pullRequest?.url} has had its follow-ups: rounds is ${rounds}. A person can use \`mayfly continue ${last.id}\`.`,
  };
}
