import type { PublicKey } from "../attest/receipt/keys.js";
import { listOwnKeys, parsePublicKeys } from "../attest/receipt/public-keys.js";
import { MayflyError } from "../base/errors.js";
import type { Places } from "../base/places.js";
import type { FleetSettings } from "../spec/config/fleet.js";
import type { Config } from "../spec/config/index.js";
import { readSmallFile } from "../spec/document.js";
import { Store } from "./store.js";

/** One machine's view of a fleet. */
export interface Fleet {
  readonly places: Places;
  readonly config: Config;
  readonly settings: FleetSettings;
  readonly store: Store;
}

export function openFleet(places: Places, config: Config): Fleet {
  const settings = config.fleet;
  if (settings?.store) return { places, config, settings, store: new Store(settings.store) };
  const message = `A fleet needs fleet.${settings ? "store" : "temporal"}, which ${config.pathOf("fleet")} lacks.`;
  throw new MayflyError("bad_config", message, "Add it; docs/fleet.md has an example.");
}

/** Read at each use, so that a worker can be added or struck off with no restart. */
export function listedKeys({ keys }: FleetSettings): PublicKey[] {
  if (keys === undefined) return [];
  const remedy = "Put what `mayfly key show` prints on each worker in the file that fleet.keys names.";
  return parsePublicKeys(readSmallFile(keys, "bad_key", remedy).toString(), keys);
}

/** Only the operator's word counts. No key is ever taken from the store or from a run's folder. */
export const trustedKeys = ({ places, settings }: Pick<Fleet, "places" | "settings">): PublicKey[] => [
  ...listOwnKeys(places.home),
  ...listedKeys(settings),
];
