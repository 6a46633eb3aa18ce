// What a launcher and an open sandbox offer.
import type { Provisioner } from "../../provisioners/provisioner.js";
import type { Image } from "../images/image.js";
import type { Observer } from "../sandbox/guest.js";
import type { UpstreamSettings } from "../spec/grant/access.js";
import type { SandboxGrant } from "../spec/grant/index.js";
import type { Limits } from "../spec/grant/numbers.js";
import type { Budgets } from "./budgets/index.js";
import type { TrafficBudget } from "./budgets/traffic.js";
import type { GrantWatch } from "./grants/watch.js";
import type { RunRecord } from "./record.js";
import type { Connected } from "./relay/guest.js";
import type { Tracing } from "./tracing.js";

/** All that a run's sandboxes have in common. */
export interface Launcher {
  readonly run: RunRecord;
  readonly provisioner: Provisioner;
  /** What the provisioner was opened with. */
  readonly settings: unknown;
  readonly image: Image;
  readonly limits: Limits;
  readonly isJailed: boolean;
  readonly wantsKernelObserver: boolean;
  readonly cache: string;
  readonly upstream: UpstreamSettings;
  readonly traffic: TrafficBudget;
  readonly loadMeter: Budgets["loadMeter"];
  readonly tracing: Tracing;
  readonly grants?: GrantWatch | undefined;
  /** Every sandbox so far, also one that never answered or is gone. */
  readonly opened: ({ readonly purpose: string } & Pick<OpenSandbox, "takeMemoryKills">)[];
}

/** Disposing destroys the sandbox, and journals that once it is known to be gone. */
export interface OpenSandbox extends Connected, AsyncDisposable {
  readonly id: string;
  readonly launcher: Launcher;
  /** Of its traced phases. It gets ready while the sandbox is furnished. */
  readonly observer: Promise<Observer>;
  /** How many processes the memory limit has killed since this was last asked. */
  takeMemoryKills(): Promise<number>;
}

export interface Launching extends Pick<Launcher, "provisioner" | "tracing" | "grants"> {
  readonly sandbox: SandboxGrant;
  readonly budgets: Budgets;
}

export interface LayerOptions {
  readonly layer?: { readonly folder: string; readonly commit: string; readonly madeBy: string } | undefined;
  readonly makesLayer?: string;
}
