import type { Environment, GuestFile } from "../core/guest.js";
import type { HostPattern } from "../policy/hosts.js";
import type { NetworkRule } from "../policy/network.js";

export type { SecretGrant, SecretSource } from "./secret-grant.js";

export interface UpstreamSettings {
  /** From `host:port`, with a canonical host, to where it is dialled instead, which may be private. */
  readonly connectTo: ReadonlyMap<string, { readonly host: string; readonly port: number }>;
  readonly allowPrivate: readonly HostPattern[];
  /** PEM, trusted beside the roots that Node trusts. */
  readonly ca?: string | undefined;
}

/** What a network preset comes to on this machine. */
export interface PresetGrant {
  readonly rules: readonly NetworkRule[];
  /** Points the sandbox's client at the same mirrors. Holds no credential. */
  readonly env: Environment;
  readonly files: readonly GuestFile[];
}
