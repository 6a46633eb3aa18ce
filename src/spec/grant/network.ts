import type { HostPattern } from "../../policy/hosts.js";
import type { DenyRule, NetworkPolicy } from "../../policy/network.js";
import type { Environment, GuestFile } from "../../sandbox/guest.js";
import type { Config } from "../config/index.js";
import type { Located } from "../document.js";
import type { NetworkEntry } from "../network-entry.js";
import { allBounds, type Bounds } from "./bounds.js";

export type NetworkList = "allow" | "setup" | "gate";
export type NetworkAsker = Located<{
  network?:
    | (Partial<Record<NetworkList, NetworkEntry[] | undefined>> & { deny?: HostPattern[] | undefined })
    | undefined;
}>;

/** What one phase may reach, and what its package clients need in order to get there. */
export interface PhaseAccess {
  readonly policy: NetworkPolicy;
  readonly env: Environment;
  readonly files: readonly GuestFile[];
}

const denials = ({ value, originOf }: NetworkAsker): DenyRule[] =>
  (value.network?.deny ?? []).map((host, index) => ({ host, origin: originOf("network", "deny", index) }));

export async function grantNetwork(
  asker: NetworkAsker,
  list: NetworkList,
  bounds: Bounds,
  config: Config,
): Promise<PhaseAccess> {
  const { rules, env, files } = asker.value.network?.[list]?.length
    ? await (await import("./network-rules.js")).grantList(asker, list, bounds, config)
    : { rules: { allow: [] }, env: {}, files: [] };
  const deny = [asker, ...allBounds(bounds)].flatMap(denials);
  return { policy: { key: `network.${list}`, ...rules, deny }, env, files };
}
