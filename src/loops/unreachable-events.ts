import { locateRepository } from "../engine/forge/lookups.js";
import type { Config } from "../spec/config/index.js";
import { didYouMean } from "../spec/fields.js";
import type { Loop } from "./store.js";

/** Says which of a loop's events could never come. Only warnings, as `serve` may be given another config. */
export async function findUnreachableEvents(
  { trigger: { event }, repository }: Loop,
  config: Config,
): Promise<string[]> {
  if (event === undefined) return [];
  const warnings: string[] = [];
  const known = [...config.alerts.keys()];
  if (event.on.includes("alert") && known.length === 0) {
    warnings.push(`No alert can wake it until ${config.path} names a sender under "alerts".`);
  } else {
    for (const sender of (event.senders ?? []).filter((each) => !known.includes(each)))
      warnings.push(`${config.path} has no sender ${sender} under "alerts". ${didYouMean(sender, known)}`);
  }
  const kinds = event.on.filter((kind) => kind !== "alert");
  if (kinds.length > 0 && (await locateRepository(config, repository))?.forge.webhookSecret === undefined) {
    const lack = `the host of ${repository} has a webhookSecret under "forges" in ${config.pathOf("forges")}`;
    warnings.push(`No ${kinds.join(" or ")} event can wake it until ${lack}.`);
  }
  return warnings;
}
