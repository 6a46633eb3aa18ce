import { MayflyError } from "../base/errors.js";
import { countOf } from "../base/units.js";
import type { Operator } from "../engine/operator.js";
import { attempt, type Finding } from "../ops/doctor.js";
import type { FleetSettings } from "../spec/config/fleet.js";
import { listedKeys, openFleet } from "./fleet.js";
import { listedSenders } from "./senders.js";
import { refuseIfFleetFrozen } from "./stops.js";
import { Dispatcher } from "./temporal.js";

async function describeTemporal({ temporal }: FleetSettings): Promise<string> {
  await using dispatcher = await Dispatcher.open(temporal);
  await dispatcher.ping();
  return `Temporal at ${temporal.address} has the namespace ${temporal.namespace}`;
}

async function describeStore({ places, config }: Operator): Promise<string> {
  await refuseIfFleetFrozen(openFleet(places, config).store);
  return "the store answers, and holds no freeze";
}

function describeKeys(settings: FleetSettings): string {
  const { keys, senders } = settings;
  const ofSenders = senders ? `, and ${senders} has ${countOf(listedSenders(settings).length, "key")}` : "";
  if (keys !== undefined) return `${keys} has ${countOf(listedKeys(settings).length, "key")}${ofSenders}`;
  const remedy = "Put what `mayfly key show` prints on each worker in one file, and name it there.";
  throw new MayflyError("bad_key", "fleet.keys is not set, so only a worker with this home is trusted", remedy);
}

/** Whether this machine could send a run, and read its record. It writes nothing. */
export const examineFleet = (operator: Operator, settings: FleetSettings): Promise<Finding[]> =>
  Promise.all([
    attempt("fleet", () => describeTemporal(settings)),
    attempt("fleet", () => describeStore(operator)),
    attempt("fleet", () => describeKeys(settings), settings.keys === undefined ? "warn" : "fail"),
  ]);
