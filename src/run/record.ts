import { existsSync } from "node:fs";
import type { Selection } from "../../provisioners/select.js";
import { toMayflyError } from "../core/errors.js";
import { ownProcessId } from "../core/process-id.js";
import { tallyDenial, tallyReach } from "../evidence/denials.js";
import { Journal } from "../evidence/journal.js";
import type { EventBody, EventScope } from "../evidence/journal-format.js";
import { MAX_RESULT_ITEMS } from "../evidence/limits.js";
import type { SigningKey } from "../evidence/receipt/keys.js";
import { writeReceipt } from "../evidence/receipt/sign.js";
import type { Stage } from "../evidence/receipt/statement.js";
import {
  type LiveState,
  type RunFacts,
  type RunResult,
  type StateEvent,
  stateAfter,
  toResult,
} from "../evidence/result.js";
import { cancelPath, type RunFolder } from "../evidence/store.js";
import type { RunListeners } from "./options.js";
import { cancellation, type Outcome } from "./outcome.js";

const CANCEL_POLL_MS = 100;

interface Opening {
  readonly name: string;
  readonly repository: string | null;
  readonly selection: Selection;
  readonly key: SigningKey;
  readonly listeners: RunListeners;
  readonly signal: AbortSignal | undefined;
}

/** A live run: its journal, what is known of it so far, and the switch that stops it. */
export class RunRecord implements Disposable {
  readonly facts: RunFacts;
  readonly listeners: RunListeners;
  /** Takes the run's real secrets out of a message. */
  redact = (text: string): string => text;
  /** Whether the journal holds more than the run's own states. */
  hadEffects = false;
  readonly #journal: Journal;
  readonly #key: SigningKey;
  readonly #stopper = new AbortController();
  readonly #cancelPoll: NodeJS.Timeout;
  readonly #callerSignal: AbortSignal | undefined;
  readonly #cancel = () => this.stop(cancellation());

  constructor(
    readonly folder: RunFolder,
    { name, repository, selection, key, listeners, signal }: Opening,
  ) {
    this.listeners = listeners;
    this.facts = {
      base: null,
      commit: null,
      branch: null,
      isolation: selection.isolation,
      spend: { tokens: 0, usd: 0 },
      name,
      startedAt: new Date().toISOString(),
      repository,
      provisioner: selection.provisioner.name,
      steeringFiles: [],
      violations: [],
      dropped: [],
      denials: [],
      reached: [],
      unobserved: [],
      warnings: [],
      unenforced: [],
      timings: [],
    };
    this.#key = key;
    this.#journal = Journal.create(folder);
    this.#journal.onFailure = (error) => this.failEvidence(error);
    if (this.#journal.firstEvent) listeners.onEvent?.(this.#journal.firstEvent);
    this.enter("planned");
    // A file, not a signal, because the controller may be a program that drives many runs.
    this.#cancelPoll = setInterval(() => existsSync(cancelPath(folder.dir)) && this.#cancel(), CANCEL_POLL_MS);
    this.#callerSignal = signal;
    signal?.addEventListener("abort", this.#cancel);
    if (signal?.aborted) this.#cancel();
    if (selection.explanation) this.progress(selection.explanation);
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
      const event = this.#journal.append(body, scope);
      this.hadEffects ||= !body.type.startsWith("run.");
      tallyDenial(this.facts.denials, body);
      tallyReach(this.facts.reached, body);
      this.listeners.onEvent?.(event);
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

  enter(state: LiveState): void {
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
    clearInterval(this.#cancelPoll);
    this.#callerSignal?.removeEventListener("abort", this.#cancel);
    this.#journal[Symbol.dispose]();
  }
}
