// Strikes and the past are the fleet's where the config has one, and otherwise this machine's.
import type { Operator } from "../engine/operator.js";
import type { SharedPast } from "../recall/index.js";
import { liftStrike, strike } from "../recall/strikes.js";

async function reachFleet({ places, config }: Operator) {
  if (config.fleet === undefined) return undefined;
  const [{ openFleet }, past] = await Promise.all([import("./fleet.js"), import("./past.js")]);
  return { fleet: openFleet(places, config), ...past };
}

export async function findSharedPast(operator: Operator): Promise<SharedPast | undefined> {
  const inFleet = await reachFleet(operator);
  return inFleet?.sharedPastOf(inFleet.fleet);
}

export interface Struck {
  readonly id: string;
  readonly struck: boolean;
}

export async function strikeRun(operator: Operator, id: string, by: string): Promise<Struck> {
  const inFleet = await reachFleet(operator);
  const said = `Struck by ${by} at ${new Date().toISOString()}.`;
  if (inFleet) await inFleet.strikeInFleet(inFleet.fleet.store, id, said);
  else strike(operator.places.home, id, said);
  return { id, struck: true };
}

export async function liftStrikeOf(operator: Operator, id: string): Promise<Struck> {
  const inFleet = await reachFleet(operator);
  await inFleet?.liftStrikeInFleet(inFleet.fleet.store, id);
  liftStrike(operator.places.home, id);
  return { id, struck: false };
}
