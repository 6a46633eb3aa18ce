import type { Readable, Writable } from "node:stream";
import type { JournalEvent } from "../journal/format.js";
import type { Identity } from "../journal/identity.js";
import type { LoggedPhase } from "../journal/logs.js";
import type { ProvisionerChoice } from "../spec/task/schema.js";
import type { TriggerEvent } from "../spec/trigger.js";
import type { OnQuestion } from "./grants/live.js";
import type { Replica } from "./replica.js";
import type { Spares } from "./spares/index.js";
import type { Trust } from "./trust/index.js";

/** Each defaults to its `MAYFLY_*` variable, and then to its XDG folder. */
export interface PlaceOptions {
  readonly home?: string | undefined;
  readonly cache?: string | undefined;
  readonly config?: string | undefined;
}

/** Text and bytes given to these may come from a sandbox. Escape them before showing them. */
export interface RunListeners {
  /** Each event, once it is in the journal. */
  onEvent?(event: JournalEvent): void;
  /** A stage such as `setup` began or, with `durationMs`, ended. */
  onStage?(stage: { readonly name: string; readonly durationMs?: number; readonly ok?: boolean }): void;
  /** A line for a person, such as the progress of an image build. */
  onProgress?(message: string): void;
  /** What a phase's log gets. */
  onOutput?(phase: LoggedPhase, bytes: Buffer): void;
  readonly onQuestion?: OnQuestion | undefined;
}

interface SandboxOptions extends PlaceOptions, RunListeners {
  /** Outranks the task's. */
  readonly provisioner?: ProvisionerChoice | undefined;
  /** Aborting it ends the run as `cancelled`, after the clean-up. */
  readonly signal?: AbortSignal | undefined;
}

interface ReplicaOptions extends SandboxOptions {
  /** Given by a fleet's worker, which also sees to the export. */
  readonly replica?: Replica | undefined;
  /** Given by `serve` and by a worker. */
  readonly spares?: Spares | undefined;
  /** Who asks or decides. Give only one that was verified, as the receipt vouches for it. */
  readonly identity?: Identity | undefined;
}

export interface TrustOptions extends PlaceOptions {
  /** The task file, or a folder that holds one. Default: the current folder. */
  readonly task?: string | undefined;
  /** A URL or path. Outranks the task's, and need not be in the config. */
  readonly repo?: string | undefined;
  /** Outranks the task's. */
  readonly prompt?: string | undefined;
  /** Asked when the task wants more than it is trusted with. A yes is remembered. */
  readonly confirmTrust?: ((trust: Trust) => boolean | Promise<boolean>) | undefined;
}

export interface RunOptions extends ReplicaOptions, TrustOptions {
  /** A shell command, a preset and the gate's commands. They outrank the task's, and with them it needs no file. */
  readonly agent?: string | undefined;
  readonly preset?: string | undefined;
  readonly gate?: readonly string[] | undefined;
  /** A draft then needs neither an agent nor a gate. */
  readonly isForShell?: boolean | undefined;
  /** Lets a pull request carry the checkout's own commits that were never pushed. */
  readonly unpushed?: boolean | undefined;
  /** The run to build on. Only `prompt` is given beside it. */
  readonly continues?: string | undefined;
  /** What `continues` is turned into, and what a loop gives: that run, and the last to publish its branch. */
  readonly followUp?: { readonly run: string; readonly lastPublished?: string | undefined } | undefined;
  /** Starts from the checkout's uncommitted work too. */
  readonly dirty?: boolean | undefined;
  /** Used instead of the contents of `task`, which then only says where the task was kept. */
  readonly taskBytes?: Uint8Array | undefined;
  /** For a machine with no checkout, so that the task's own file is still protected. */
  readonly taskPathInRepository?: string | undefined;
  /** For a caller that must note the id before the run starts. One that is taken is refused as `run_exists`. */
  readonly id?: string | undefined;
  /** The loop that this run is a turn of, and what its last turn left in `MAYFLY_MEMORY_FILE`. */
  readonly loop?:
    | {
        readonly name: string;
        readonly memory: string;
        /** Lowers `budget.usd`, to what is left of the loop's day. */
        readonly maxUsd?: number | undefined;
      }
    | undefined;
  /** What its starter may still spend today, and which repositories they may read. Both only narrow. */
  readonly bounds?: { readonly usd?: number | undefined; readonly repos: string[] } | undefined;
  /** Only in a fleet: however often a request is sent under this key, it makes one run. */
  readonly requestId?: string | undefined;
  /** Only in a fleet. Outranks the config's. */
  readonly queue?: string | undefined;
  /** Those who asked for the runs that this one continues. They cannot approve it either. */
  readonly alsoAskedBy?: readonly Identity[] | undefined;
  /** What woke it. */
  readonly event?: TriggerEvent | undefined;
}

export interface ResumeOptions extends ReplicaOptions {
  /** The run's own URL again, where it needs the token that was in it. */
  readonly repo?: string | undefined;
  /** New limits, as under a task's `budget`, such as `{ usd: 10, time: "2h" }`. They are journalled. */
  readonly budget?: Readonly<Record<string, string | number>> | undefined;
  /** Goes on even though the image has been rebuilt. */
  readonly newImage?: boolean | undefined;
}

export interface DecisionOptions extends Omit<ResumeOptions, "budget" | "newImage"> {
  /** Refuses unless the request is for this commit. At least seven digits. */
  readonly commit?: string | undefined;
  readonly reason?: string | undefined;
  /** Who decided, where that is not the user of this process. `identity` outranks it. */
  readonly by?: string | undefined;
}

export interface ExecOptions extends SandboxOptions {
  readonly command: readonly string[];
  /** Hosts, `http://HOST[:PORT]` URLs, or `preset:NAME`. */
  readonly allow: readonly string[];
  /** False lets a debugger work, unless the ceiling forbids it. */
  readonly trace?: boolean | undefined;
  /** Default: base. */
  readonly image?: string | undefined;
  readonly stdin: Readable | undefined;
  readonly stdout: Writable;
  readonly stderr: Writable;
}
