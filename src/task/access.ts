import type { Environment, GuestFile } from "../core/guest.js";
import type { OutboundSettings } from "../core/outbound.js";
import type { HostPattern } from "../policy/hosts.js";
import type { NetworkRule } from "../policy/network.js";

export type { SecretGrant, SecretSource } from "./secret-grant.js";

export interface UpstreamSettings extends OutboundSettings {
  readonly allowPrivate: readonly HostPattern[];
}

/** What a network preset comes to on this machine. */
export interface PresetGrant {
  readonly rules: readonly NetworkRule[];
  /** Points the sandbox's client at the same mirrors. Holds no credential. */
  readonly env: Environment;
  readonly files: readonly GuestFile[];
}
