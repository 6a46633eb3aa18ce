import type { Clock } from "../../src/core/clock.js";
import type { CloudEvent } from "../../src/core/event-types/cloud.js";
import type { Recorder } from "../../src/core/events.js";
import type { OutboundSettings } from "../../src/core/outbound.js";
import type { SecretSource } from "../../src/task/secret-grant.js";
import type { SandboxSpec } from "../provisioner.js";
import type { LinkTimes } from "./limits.js";

export interface RemoteOptions {
  /** The source's text as it is, since a private key has several lines. */
  readSecret(wanted: { name: string; from: SecretSource; key: string }, signal: AbortSignal): Promise<string>;
  /** For the cloud's API. SSH is always dialled directly. */
  readonly upstream: OutboundSettings;
  readonly clock?: Clock;
  readonly times?: LinkTimes;
}

export type RemoteSpec = SandboxSpec & { readonly record?: Recorder<CloudEvent> | undefined };
