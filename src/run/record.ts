import { existsSync } from "node:fs";
import type { Selection } from "../../provisioners/select.js";
import { toMayflyError } from "../core/errors.js";
import { ownProcessId } from "../core/process-id.js";
import { type Progress, signCheckpoint, startingProgress } from "../evidence/checkpoint.js";
import { tallyDenial, tallyReach } from "../evidence/denials.js";
import { isFrozen } from "../evidence/freeze.js";
import { Journal } from "../evidence/journal.js";
import type { EventBody, EventScope, JournalEvent } from "../evidence/journal-format.js";
import { MAX_RESULT_ITEMS } from "../evidence/limits.js";
import type { SigningKey } from "../evidence/receipt/keys.js";
import { writeReceipt } from "../evidence/receipt/sign.js";
import type { Stage } from "../evidence/receipt/statement.js";
import {
  type LiveState,
  type RunFacts,
  type RunResult,
  type StateEvent,
  startingFacts,
  stateAfter,
  toResult,
} from "../evidence/result.js";
import { cancelPath, type RunFolder } from "../evidence/store.js";
import type { RunListeners } from "./options.js";
import { cancellation, type Outcome } from "./outcome.js";

const CANCEL_POLL_MS = 100;

interface Opening {
  readonly home: string;
  readonly key: SigningKey;
  readonly listeners: RunListeners;
  readonly signal: AbortSignal | undefined;
}

/** All that carries over from one controller of a run to the next. */
interface Standing {
  readonly facts: RunFacts;
  readonly position: Progress;
  /** The types of the events that earlier controllers wrote. */
  readonly seen: ReadonlySet<string>;
  readonly sandboxIds: ReadonlySet<string>;
}

/** A live run: its journal, what is known of it so far, and the switch that stops it. */
export class RunRecord implements Disposable {
  readonly facts: RunFacts;
  readonly position: Progress;
  readonly seenBefore: ReadonlySet<string>;
  readonly listeners: RunListeners;
  /** Takes the run's real secrets out of a message. */
  redact = (text: string): string => text;
  /** Brings the budgets in `facts` up to date. */
  refreshFacts = (): void => {};
  /** Whether the journal holds more than the run's own states. */
  hadEffects = false;
  #state: LiveState | undefined;
  #tell = (event: JournalEvent): void => this.listeners.onEvent?.(event);
  readonly #journal: Journal;
  readonly #key: SigningKey;
  readonly #sandboxIds: Set<string>;
  readonly #stopper = new AbortController();
  readonly #stopPoll: NodeJS.Timeout;
  readonly #callerSignal: AbortSignal | undefined;
  readonly #cancel = () => this.stop(cancellation());

  private constructor(
    readonly folder: RunFolder,
    journal: Journal,
    { home, key, listeners, signal }: Opening,
    { facts, position, seen, sandboxIds }: Standing,
  ) {
    this.facts = facts;
    this.position = position;
    this.seenBefore = seen;
    this.listeners = listeners;
    this.#key = key;
    this.#sandboxIds = new Set(sandboxIds);
    this.#journal = journal;
    journal.onFailure = (error) => this.failEvidence(error);
    // Files, not signals, because the controller may be a program that drives many runs.
    this.#stopPoll = setInterval(() => {
      if (isFrozen(home)) this.stop(cancellation("The run was stopped by `mayfly freeze`."));
      if (existsSync(cancelPath(folder.dir))) this.#cancel();
    }, CANCEL_POLL_MS).unref();
    this.#callerSignal = signal;
    signal?.addEventListener("abort", this.#cancel);
    if (signal?.aborted) this.#cancel();
  }

  /** With `recordInputs`, a run can be resumed from the moment that anyone can see it. */
  static start(
    folder: RunFolder,
    opening: Opening,
    about: { name: string; repository: string | null; selection: Selection },
    recordInputs?: (run: RunRecord) => void,
  ): RunRecord {
    const { name, repository, selection } = about;
    const facts = startingFacts({
      name,
      repository,
      isolation: selection.isolation,
      provisioner: selection.provisioner.name,
    });
    const journal = Journal.create(folder);
    const run = new RunRecord(folder, journal, opening, {
      facts,
      position: startingProgress(),
      seen: new Set(),
      sandboxIds: new Set(),
    });
    const untold = journal.firstEvent ? [journal.firstEvent] : [];
    run.#tell = (event) => void untold.push(event);
    try {
      recordInputs?.(run);
      if (recordInputs) run.checkpoint("planned");
      else run.enter("planned");
      run.#tell = (event) => run.listeners.onEvent?.(event);
      for (const event of untold) run.#tell(event);
    } catch (error) {
      run[Symbol.dispose]();
      throw error;
    }
    if (selection.explanation) run.progress(selection.explanation);
    return run;
  }

  /** The caller has checked the record, and holds the run's lock. */
  static reopen(folder: RunFolder, opening: Opening, standing: Standing): RunRecord {
    const { endedAt: _, message: __, error: ___, ...facts } = standing.facts;
    const journal = Journal.reopen(folder);
    journal.holdReserve();
    return new RunRecord(folder, journal, opening, { ...standing, facts });
  }

  get signal(): AbortSignal {
    return this.#stopper.signal;
  }

  /** The first reason stands. */
  stop(reason: unknown): void {
    this.#stopper.abort(reason);
  }

  /** Stops the run, and throws, when the event cannot be kept. */
  record(body: EventBody, scope?: EventScope): void {
    try {
      const inAttempt = scope?.sandboxId === undefined ? scope : { ...scope, attempt: this.position.attempt };
      const event = this.#journal.append(body, inAttempt);
      this.hadEffects ||= !body.type.startsWith("run.");
      tallyDenial(this.facts.denials, body);
      tallyReach(this.facts.reached, body);
      this.#tell(event);
    } catch (error) {
      this.failEvidence(error);
      throw error;
    }
  }

  failEvidence(error: unknown): void {
    this.#journal.releaseReserve();
    this.stop(error);
  }

  /** For the moment before an outside effect, whose record must outlive a power cut. */
  flush(): void {
    this.#journal.flush();
  }

  /** Gives the envelope. After the run's end, the journal takes no more events. */
  sign(stage: Stage): string {
    return writeReceipt(this.#journal, this.#key, stage);
  }

  /** No two of a run's sandboxes share an id, across attempts and resumes too. */
  nameSandbox(purpose: string): string {
    let id = `${this.folder.id}-${purpose}`;
    for (let serial = 2; this.#sandboxIds.has(id); serial++) id = `${this.folder.id}-${purpose}-${serial}`;
    this.#sandboxIds.add(id);
    return id;
  }

  /** Signs where the run stands, so that `resume` can go on from here. */
  checkpoint(state = this.#state): void {
    const { facts, position: progress } = this;
    this.refreshFacts();
    const signature = signCheckpoint({ prev: this.#journal.position.head, progress, facts }, this.#key);
    this.record({ type: "run.checkpoint", progress, facts, signature });
    if (state !== undefined && state !== this.#state) this.enter(state);
  }

  enter(state: LiveState): void {
    this.#state = state;
    this.record({ type: "run.state", state, reason: null, controller: ownProcessId(), facts: this.facts });
  }

  progress(message: string): void {
    this.listeners.onProgress?.(message);
  }

  warn(...warnings: readonly string[]): void {
    this.facts.warnings = [...new Set([...this.facts.warnings, ...warnings.map(this.redact)])].slice(
      0,
      MAX_RESULT_ITEMS,
    );
  }

  /** Times one stage of the run, and tells whoever is watching. */
  async stage<Value>(name: string, work: () => Promise<Value>, isGood = (_: Value) => true): Promise<Value> {
    this.signal.throwIfAborted();
    const startedAt = performance.now();
    let ok = false;
    this.listeners.onStage?.({ name });
    try {
      const value = await work();
      ok = isGood(value);
      return value;
    } finally {
      const durationMs = Math.round(performance.now() - startedAt);
      this.facts.timings.push({ stage: name, durationMs });
      this.listeners.onStage?.({ name, durationMs, ok });
    }
  }

  finish({ reason, message: said, error: fault }: Outcome): RunResult {
    this.refreshFacts();
    const words = {
      message: this.redact(said),
      ...(fault && { error: { ...fault, message: this.redact(fault.message) } }),
    };
    const facts = { ...this.facts, ...words, endedAt: new Date().toISOString() };
    const last: StateEvent = { state: stateAfter(reason), reason, controller: ownProcessId(), facts };
    try {
      this.#journal.releaseReserve();
      this.record({ type: "run.state", ...last });
      this.sign("ended");
      return toResult(this.folder, last);
    } catch (thrown) {
      const error = toMayflyError(thrown).toJSON();
      const message = `${words.message} Its end could not be recorded: ${error.message}`;
      return toResult(this.folder, { ...last, state: "blocked", reason: "error", facts: { ...facts, message, error } });
    }
  }

  [Symbol.dispose](): void {
    clearInterval(this.#stopPoll);
    this.#callerSignal?.removeEventListener("abort", this.#cancel);
    this.#journal[Symbol.dispose]();
  }
}
