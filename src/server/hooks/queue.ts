import type { Clock } from "../../base/clock.js";
import { toMayflyError } from "../../base/errors.js";
import type { Operator } from "../../engine/operator.js";
import type { PlaceOptions, RunListeners } from "../../engine/options.js";
import type { Runner } from "../../engine/runner.js";
import { ForgeError } from "../../forges/http.js";
import { isFrozen } from "../../journal/freeze.js";
import { newRunId } from "../../journal/store.js";
import { isMayflysBranch, type Loop, mendsOwnBranches, readLoop, runTurn, type TurnResult } from "../../loops/index.js";
import { ForgeChecks, type Verdict } from "./forge-checks.js";
import { CHECK_PATIENCE_MS, CHECK_PAUSE_MS, MAX_NOTE_CHARS } from "./limits.js";
import { type LoopFinder, pinOf } from "./loop-finder.js";
import { applyTrigger, topicOf } from "./matching.js";
import type { Sender } from "./senders.js";
import type { DeliveryStore, Entry, StoredTurn } from "./store.js";

export interface QueueParts {
  /** As given, since a loop may have a config of its own. */
  readonly places: PlaceOptions;
  readonly operator: Operator;
  readonly store: DeliveryStore;
  readonly finder: LoopFinder;
  readonly runner: Runner;
  readonly clock: Clock;
  onWaiting(loop: string): void;
  onError(error: unknown): void;
}

export interface NextOptions {
  readonly signal: AbortSignal;
  readonly listeners?: RunListeners | undefined;
}

type Ending = Pick<StoredTurn, "runId"> & {
  state: "ran" | "coalesced" | "refused" | "skipped" | "failed";
  note: string;
};

const REPLACED = { state: "skipped", note: "The loop was changed while this waited." } as const;

const isOutage = (error: unknown) => error instanceof ForgeError && (!error.isRefusal || error.status === 429);

function describeFailure(error: unknown): Ending {
  const { message, remedy } = toMayflyError(error);
  return { state: "failed", note: `${message} ${remedy}` };
}

function endingOf({ outcome, reason, message, result, error }: TurnResult): Ending {
  if (reason === "duplicate" || error?.code === "run_exists") {
    return { state: "ran", note: "Its run had started before a restart. If it was cut off, resume it." };
  }
  const note = message ?? error?.message ?? reason ?? outcome;
  if (result) return { state: "ran", note };
  return { state: outcome === "skipped" ? "skipped" : "failed", note, runId: undefined };
}

/** Takes stored turns from `checking` through `waiting` and `running` to their end. */
export class DeliveryQueue implements AsyncDisposable {
  readonly counts = { refused: 0, coalesced: 0, started: 0, skipped: 0, failed: 0 };
  readonly #stopper = new AbortController();
  /** By route, so that one forge's outage holds up no other. */
  readonly #checkers = new Map<string, Promise<void>>();
  readonly #forgeChecks: ForgeChecks;

  constructor(private readonly parts: QueueParts) {
    const { operator, store, clock } = parts;
    const { signal } = this.#stopper;
    this.#forgeChecks = new ForgeChecks({ ...operator, signal, clock }, () => clock.nowMs());
    // Such a turn keeps its run's id, which cannot be run twice.
    for (const entry of this.#turns("running")) store.update(entry, { state: "waiting" });
  }

  #turns(state: StoredTurn["state"]): Entry[] {
    return this.parts.store.openTurns().filter(({ turn }) => turn.state === state);
  }

  #end(entry: Entry, ending: Ending): void {
    this.parts.store.update(entry, { ...ending, note: ending.note.slice(0, MAX_NOTE_CHARS) });
    if (ending.state !== "ran") this.counts[ending.state]++;
  }

  #loopOf({ turn }: Entry): Loop | undefined {
    const loop = readLoop(this.parts.operator.places, turn.loop);
    return pinOf(loop) === turn.pin ? loop : undefined;
  }

  async #findVerdict(entry: Entry, sender: Sender | undefined): Promise<Verdict> {
    const { operator, store, finder } = this.parts;
    const loop = this.#loopOf(entry);
    const trigger = loop?.trigger.event;
    if (loop === undefined || trigger === undefined) return REPLACED;
    if (sender === undefined) return { state: "refused", note: "The config no longer has its sender." };
    if (isFrozen(operator.places.home)) return { state: "skipped", note: "Mayfly is frozen." };
    const received = store.workOf(entry);
    if (sender.forge === undefined) return { received };
    const isUsed = (cause: string) => store.hasCause(entry.turn.loop, cause);
    const { receivedAt } = entry.delivery;
    const isMended = (branch: string) =>
      mendsOwnBranches(loop) && isMayflysBranch(branch, operator.config, finder.loops());
    const verdict = await this.#forgeChecks.check({
      forge: sender.forge,
      trigger,
      received,
      receivedAt,
      isUsed,
      isMended,
    });
    if ("state" in verdict || received.lacks === undefined) return verdict;
    const selfTrigger = finder.selfTriggerIn(verdict.received, finder.loops(), loop);
    if (selfTrigger) return { state: "refused", note: selfTrigger };
    return applyTrigger(trigger, verdict.received)
      ? verdict
      : { state: "skipped", note: "It is about another branch." };
  }

  /** Only a turn that has passed its check replaces another, so a stranger cannot displace a maintainer. */
  #enqueue(entry: Entry, { received, cause }: Exclude<Verdict, { state: string }>): void {
    const { loop } = entry.turn;
    const topic = topicOf(received.event);
    const isAlike = ({ turn }: Entry) => turn.loop === loop && turn.topic === topic && turn.runId === undefined;
    const replaced = topic === undefined ? [] : this.#turns("waiting").filter(isAlike);
    this.parts.store.update(entry, { state: "waiting", topic, cause }, received);
    for (const each of replaced)
      this.#end(each, { state: "coalesced", note: "A later event on the same subject took its place." });
    this.parts.onWaiting(loop);
  }

  async #checkOne(entry: Entry, sender: Sender | undefined): Promise<void> {
    const { clock } = this.parts;
    const { signal } = this.#stopper;
    const verdict = await this.#findVerdict(entry, sender).catch(async (error: unknown) => {
      signal.throwIfAborted();
      const isRecent = clock.nowMs() - Date.parse(entry.delivery.receivedAt) < CHECK_PATIENCE_MS;
      this.parts.onError(error);
      if (!isOutage(error) || !isRecent) return describeFailure(error);
      await clock.sleep(CHECK_PAUSE_MS, signal);
      return undefined;
    });
    if (verdict === undefined) return;
    if ("state" in verdict) this.#end(entry, verdict);
    else this.#enqueue(entry, verdict);
  }

  /** Checks a route's new turns in the background, in the order of their coming. */
  check(route: string, sender: Sender | undefined): void {
    const { signal } = this.#stopper;
    const next = () => this.#turns("checking").find(({ delivery }) => delivery.route === route);
    const checkAll = async () => {
      try {
        // The sender gets its answer first.
        await new Promise(setImmediate);
        for (let entry = next(); entry && !signal.aborted; entry = next()) await this.#checkOne(entry, sender);
      } catch (error) {
        if (!signal.aborted) this.parts.onError(error);
      } finally {
        this.#checkers.delete(route);
      }
    };
    if (!this.#checkers.has(route)) this.#checkers.set(route, checkAll());
  }

  waitingLoops(): string[] {
    return [...new Set(this.#turns("waiting").map(({ turn }) => turn.loop))];
  }

  async runNext(name: string, { signal, listeners }: NextOptions): Promise<TurnResult | undefined> {
    const { places, store, runner, clock } = this.parts;
    const entry = this.#turns("waiting").find(({ turn }) => turn.loop === name);
    if (entry === undefined || signal.aborted) return undefined;
    const earlierId = entry.turn.runId;
    const runId = earlierId ?? newRunId();
    let result: TurnResult;
    try {
      if (this.#loopOf(entry) === undefined) return void this.#end(entry, REPLACED);
      const { event } = store.workOf(entry);
      store.update(entry, { state: "running", runId });
      const options = { runner, event, runId, signal, clock, ...(listeners && { listeners }) };
      result = await runTurn(places, name, { ...options, whenBusy: "wait" });
    } catch (error) {
      if (signal.aborted) return void store.update(entry, { state: "waiting" });
      this.parts.onError(error);
      return void this.#end(entry, describeFailure(error));
    }
    if (result.result) this.counts.started++;
    // One that was stopped before it had a run is still owed. One that is skipped now may have run before a restart.
    const ending = endingOf(result);
    if (signal.aborted && ending.state === "failed") store.update(entry, { state: "waiting", runId: earlierId });
    else this.#end(entry, { ...ending, ...(earlierId && { runId: earlierId }) });
    return result;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#stopper.abort();
    await Promise.all(this.#checkers.values());
  }
}
