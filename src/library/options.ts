// What the library takes. Any other key is refused as `bad_arguments`.
import type { Readable, Writable } from "node:stream";
import type {
  JournalEvent,
  MayflyError,
  Phase,
  ProvisionerChoice,
  Reason,
  State,
  TriggerEvent,
  Trust,
} from "./results.js";

type Optional<Options> = { readonly [Key in keyof Options]?: Options[Key] | undefined };

/** Each defaults to its `MAYFLY_*` variable, and then to its XDG folder. */
export type PlaceOptions = Optional<{ home: string; cache: string; config: string }>;

/** Text and bytes given to these may come from a sandbox. Escape them before showing them. */
export type RunListeners = Optional<{
  /** Each event, once it is in the journal. */
  onEvent(event: JournalEvent): void;
  /** A stage such as `setup` began or, with `durationMs`, ended. */
  onStage(stage: { readonly name: string; readonly durationMs?: number; readonly ok?: boolean }): void;
  /** A line for a person, such as the progress of an image build. */
  onProgress(message: string): void;
  /** What a phase's log gets. */
  onOutput(phase: Exclude<Phase, "controller">, bytes: Buffer): void;
}>;

export type ReadOptions = PlaceOptions & Pick<RunListeners, "onProgress">;

export type SandboxOptions = PlaceOptions &
  RunListeners &
  Optional<{
    /** Outranks the task's. */
    provisioner: ProvisionerChoice;
    /** Aborting it ends the run as `cancelled`, after the clean-up. */
    signal: AbortSignal;
  }>;

export type TrustOptions = SandboxOptions &
  Optional<{
    /** The task file, or a folder that holds one. Default: the current folder. */
    task: string;
    /** A URL or path. Outranks the task's, and need not be in the config. */
    repo: string;
    /** Outranks the task's. */
    prompt: string;
    /** Asked when the task wants more than it is trusted with. A yes is remembered. */
    confirmTrust(trust: Trust): boolean | Promise<boolean>;
  }>;

export type RunOptions = TrustOptions &
  Optional<{
    /** A shell command, a preset, and the gate's commands. They outrank the task's, and with them it needs no file. */
    agent: string;
    preset: string;
    gate: readonly string[];
    /** Lets a pull request carry the checkout's own commits that were never pushed. */
    unpushed: boolean;
    /** Starts from the checkout's uncommitted work too. */
    dirty: boolean;
    /** 15 digits and lower-case letters. One that is taken is refused as `run_exists`. */
    id: string;
    /** What woke it. The task's `outputs` are posted on its subject. */
    event: TriggerEvent;
    /** Used instead of the contents of `task`, which then only says where the task was kept. */
    taskBytes: Uint8Array;
    /** For a machine with no checkout, so that the task's own file is still protected. */
    taskPathInRepository: string;
    /** For a scheduler of your own. `memory` is what the last turn left, and `maxUsd` lowers `budget.usd`. */
    loop: { readonly name: string; readonly memory: string; readonly maxUsd?: number | undefined };
  }>;

export type ResumeOptions = SandboxOptions &
  Optional<{
    /** The run's own URL again, where it needs the token that was in it. */
    repo: string;
    /** New limits, as under a task's `budget`, such as `{ usd: 10, time: "2h" }`. They are journalled. */
    budget: Readonly<Record<string, string | number>>;
    /** Goes on even though the image has been rebuilt. */
    newImage: boolean;
  }>;

export type ContinueOptions = Omit<TrustOptions, "task" | "prompt"> & {
  /** What the agent is to do next. It also gets the earlier prompts. */
  readonly prompt: string;
} & Optional<{
    /** Lets the pull request carry the checkout's own commits that were never pushed. */
    unpushed: boolean;
  }>;

export type DecisionOptions = Omit<ResumeOptions, "budget" | "newImage"> &
  Optional<{
    /** Refuses unless the request is for this commit. At least seven digits. */
    commit: string;
    reason: string;
    /** Who decided, where that is not the user of this process. */
    by: string;
  }>;

export type ExecOptions = SandboxOptions & {
  /** The program and its arguments. No shell reads them. */
  readonly command: readonly string[];
} & Optional<{
    /** Hosts, `http://HOST[:PORT]` URLs, or `preset:NAME`. Default: no network. */
    allow: readonly string[];
    /** Default: base. */
    image: string;
    /** False lets a debugger work, unless the ceiling forbids it. */
    trace: boolean;
    stdin: string | Uint8Array | Readable;
    /** Without a stream, the output is returned as text. A stream is never ended. */
    stdout: Writable;
    stderr: Writable;
  }>;

/** A date, or text such as `7d` or `2026-01-31`. */
export type Moment = Date | string;

export type ListOptions = ReadOptions &
  Optional<{
    /** Any of these. `live` stands for `planned`, `executing` and `verifying`. */
    states: readonly (State | Reason | "live")[];
    /** The name of a task, of a loop, and of an agent's preset or `command`. */
    task: string;
    loop: string;
    agent: string;
    since: Moment;
    offset: number;
    /** Default: all. */
    limit: number;
  }>;

export type FollowOptions = ReadOptions &
  Optional<{
    /** Starts after the event with this `seq`. */
    after: number;
    /** Aborting it rejects as `cancelled`, and leaves the run alone. */
    signal: AbortSignal;
  }>;

/** An event must pass every filter that is given. */
export type SearchOptions = ReadOptions &
  Optional<{
    /** Default: every run and `exec`. */
    run: string;
    denied: boolean;
    /** Whole types, such as `net.http`, or families, such as `net`. */
    types: readonly string[];
    phase: Phase;
    /** A glob for a file or a URL's path. A bare name matches at any depth. */
    path: string;
    /** A host, a `*.pattern` or an address. */
    host: string;
    /** `NAME` or `NAME@VERSION`. */
    package: string;
    secret: string;
    /** Only the runs of this repository, such as `acme/app`, or those that this person started. */
    repository: string;
    startedBy: string;
    since: Moment;
    until: Moment;
    signal: AbortSignal;
    /** Told of a damaged journal, after which the search goes on. Without it, the search rejects. */
    onProblem(runId: string, problem: string): void;
  }>;

export type VerifyOptions = SandboxOptions &
  Optional<{
    /** A run's id or folder. Without it, the receipts of `commit` are looked up in the repository. */
    run: string;
    /** Requires a run that passed on this commit. */
    commit: string;
    /** Requires a run that started from this commit or one of its ancestors. */
    base: string;
    /** Requires a run of exactly this task file. */
    task: string;
    /** Requires every name among these, and one of the hashes if there are any. */
    policies: readonly string[];
    /** Requires that each of these commands ran in a gate that passed. */
    gates: readonly string[];
    /** Requires that a known person approved the commit, and had not asked for it. */
    approved: boolean;
    /** As `approved`, by one of these names or `ISSUER#SUBJECT`. */
    approvers: readonly string[];
    /** The least that will do. Emulation is not a `vm`. */
    isolation: "vm" | "container";
    /** Files of PEM public keys, or such text. Default: this machine's own keys. */
    keys: readonly string[];
    /** Where revisions and receipts are looked up. Default: the current folder. */
    repository: string;
  }>;

export type AddOptions = SandboxOptions &
  Pick<TrustOptions, "task" | "repo"> &
  Optional<{
    /** Lets it take the place of a loop of the same name, whose history, memory and caps used carry on. */
    replace: boolean;
  }>;

export type ShowLoopOptions = Optional<{
  /** How many to give. Default: 20. */
  turns: number;
  memoryVersion: number;
}>;

export type TurnOptions = Optional<{
  event: TriggerEvent;
  /** A turn is skipped as `duplicate` if a run has this id already. */
  runId: string;
  /** Makes it a scheduled turn, which takes the newest slot that is due, and is `not_due` if that is taken. */
  slot: string;
  /** Default: skip. With `wait`, it rejects if the signal aborts meanwhile. */
  whenBusy: "skip" | "wait";
  signal: AbortSignal;
  listeners: RunListeners;
}>;

export interface SchedulerOptions {
  readonly signal: AbortSignal;
  /** Should queue `runTurn` with this slot. One that is dropped is recorded as missed by the next. */
  onDue(name: string, slot: string): void;
  /** Once for each time that a loop pauses itself, whichever process ran the turn. */
  onPaused?(name: string, reason: string): void;
  /** Once for as long as the fault stays the same. */
  onError(name: string, error: MayflyError): void;
}
