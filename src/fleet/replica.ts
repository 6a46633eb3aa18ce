import { existsSync } from "node:fs";
import { join } from "node:path";
import type { PublicKey, SigningKey } from "../attest/receipt/keys.js";
import { FLEET_CONTROLLER } from "../base/process-id.js";
import type { Operator } from "../engine/operator.js";
import type { RunListeners } from "../engine/options.js";
import type { Replica, ReplicatedRun } from "../engine/replica.js";
import { quarantinePath, type RunFolder } from "../journal/store.js";
import { packDiffContext } from "./diff-context.js";
import type { Notice, Ownership } from "./entry.js";
import { escrowTokens } from "./escrow.js";
import { FolderReader } from "./folder-reader.js";
import { MAX_ENTRY_NOTICES, MAX_NOTICE_CHARS, MAX_QUIET_MS, MIRROR_EVERY_MS } from "./limits.js";
import { appendEntry, type Position } from "./log.js";
import type { Landmark } from "./rollback.js";
import type { Store } from "./store.js";
import { SummaryWriter } from "./summaries.js";

interface Settings {
  readonly store: Store;
  readonly operator: Operator;
  /** It holds what the log does up to `position`. */
  readonly folder: RunFolder;
  readonly position: Position;
  readonly ownership: Ownership;
  readonly key: SigningKey;
  readonly keys: readonly PublicKey[];
  lookForStop(): Promise<void>;
  onWritten?(landmark: Landmark): void;
}

/** Writes a run's folder to its log while this worker owns the run. The first `save` claims the run. */
export class StoreReplica implements Replica, Disposable {
  readonly folder: RunFolder;
  readonly controller: string;
  readonly controllerCount: number;
  readonly keys: readonly PublicKey[];
  readonly lookForStop: () => Promise<void>;
  past: Replica["past"];
  /** What the journal does not hold, for whoever watches from another machine. */
  readonly listeners: RunListeners = {
    onStage: (stage) => this.#notice(stage),
    onProgress: (line) => this.#notice({ progress: (this.#run?.redact(line) ?? line).slice(0, MAX_NOTICE_CHARS) }),
  };
  readonly #reader: FolderReader;
  readonly #summary: SummaryWriter;
  readonly #stopper = new AbortController();
  readonly #timer: NodeJS.Timeout;
  readonly #notices: Notice[] = [];
  #ownership: Ownership;
  #position: Position;
  #run: ReplicatedRun | undefined;
  #writtenAt = performance.now();
  /** Once it rejects, so does every later write: a log with a gap in it could not be replayed. */
  #writes = Promise.resolve();
  #unstarted: Promise<void> | undefined;
  #context = { tips: "", packed: Promise.resolve() };

  constructor(private readonly settings: Settings) {
    this.folder = settings.folder;
    this.controller = FLEET_CONTROLLER + settings.ownership.worker;
    this.controllerCount = settings.ownership.number;
    this.keys = settings.keys;
    this.lookForStop = settings.lookForStop;
    this.#ownership = settings.ownership;
    this.#position = settings.position;
    this.#reader = new FolderReader(this.folder.dir);
    this.#summary = new SummaryWriter(settings);
    let isTicking = false;
    this.#timer = setInterval(() => {
      if (isTicking) return;
      isTicking = true;
      void this.#enqueue(() => {
        isTicking = false;
        return this.#write(performance.now() - this.#writtenAt >= MAX_QUIET_MS);
      });
    }, MIRROR_EVERY_MS);
  }

  get signal(): AbortSignal {
    return this.#stopper.signal;
  }

  /** The first reason stands. */
  stop(reason: unknown): void {
    this.#run?.stop(reason);
    this.#stopper.abort(reason);
  }

  attach(run: ReplicatedRun): void {
    this.#run = run;
    this.#ownership = { ...this.#ownership, hasBegun: true };
    if (this.signal.aborted) run.stop(this.signal.reason);
  }

  /** Callers share a write that has not yet looked at the folder. It always writes, as only a write meets the fence. */
  save(): Promise<void> {
    this.#unstarted ??= this.#enqueue(() => {
      this.#unstarted = undefined;
      return this.#write(true);
    });
    return this.#unstarted;
  }

  async end(ending: Pick<Ownership, "state" | "refusal">): Promise<void> {
    clearInterval(this.#timer);
    await this.#packContext();
    await this.#enqueue(() => this.#write(true, ending));
  }

  [Symbol.dispose](): void {
    clearInterval(this.#timer);
  }

  #notice(notice: Notice): void {
    if (this.#notices.length < MAX_ENTRY_NOTICES) this.#notices.push(notice);
  }

  #enqueue(write: () => Promise<void>): Promise<void> {
    this.#writes = this.#writes.then(write);
    this.#writes.catch((error: unknown) => this.stop(error));
    return this.#writes;
  }

  #packContext(): Promise<void> {
    const { base, commit, kept = [] } = this.#run?.facts ?? {};
    const { dir } = this.folder;
    // Refused work too, which `diff --kept` shows. Its own objects are copied anyway; this adds only the base's side.
    const tips = [commit, ...kept.map((item) => item.commit)].filter((id) => typeof id === "string");
    if (
      base &&
      tips.length > 0 &&
      tips.join() !== this.#context.tips &&
      existsSync(join(quarantinePath(dir), "packed-refs"))
    ) {
      // Only `diff` needs it, and that refuses a commit whose trees are broken or too large in any case.
      const packed = this.#context.packed.then(() => packDiffContext(dir, base, tips)).catch(() => {});
      this.#context = { tips: tips.join(), packed };
    }
    return this.#context.packed;
  }

  async #write(evenIfQuiet: boolean, ending?: Pick<Ownership, "state" | "refusal">): Promise<void> {
    const { store, operator, key } = this.settings;
    const held = this.#ownership.escrow ?? {};
    const escrow = this.#run?.facts.forge ? await escrowTokens(operator, this.folder.id, held) : held;
    if (escrow !== held) this.#ownership = { ...this.#ownership, escrow };
    void this.#packContext();
    const [before, now] = [this.#position.turn, this.#ownership];
    const notices = this.#notices.splice(0);
    for (const { changes, isLast } of this.#reader.changes()) {
      if (!evenIfQuiet && changes.length === 0 && notices.length === 0 && escrow === held) return;
      // The ownership's news is true only of the whole change.
      const turn = isLast ? { ...now, ...ending } : before?.number === now.number ? before : this.settings.ownership;
      const entry = { time: new Date().toISOString(), turn, changes, notices: isLast ? notices : [] };
      this.#position = await appendEntry(store, this.folder.id, this.#position, entry, key);
      this.settings.onWritten?.({ seq: this.#position.seq, hash: this.#position.hash });
      await this.#summary.note(entry, this.#position);
    }
    this.#writtenAt = performance.now();
  }
}
