import type { PlaceOptions } from "../run/options.js";
import { localRunner, type Runner } from "../run/runner.js";

/** Who drives runs under this config. */
export const runnerFor = async (_places: PlaceOptions): Promise<Runner> => localRunner;
