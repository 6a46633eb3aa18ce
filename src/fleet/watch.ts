import { monotonicClock } from "../base/clock.js";
import { cancellation } from "../engine/outcome.js";
import type { Spares } from "../engine/spares/index.js";
import { EVERYTHING, FROZEN_MESSAGE, listStops, readFreeze } from "./stops.js";
import type { Store } from "./store.js";
import type { Dispatcher } from "./temporal.js";

const LOOK_EVERY_MS = 1000;
/** A store may charge for each look, and no frozen run takes a spare. */
const IDLE_LOOK_EVERY_MS = 10_000;

export interface Watched {
  readonly ticket: string;
  /** How long Temporal waits before it gives the run to another worker. */
  readonly patienceMs: number;
  stop(reason: unknown): void;
  /** Takes the run's grants and answers from among the names under `stops/`. */
  deliver?(names: ReadonlySet<string>): Promise<void>;
}

/** Stops a worker's runs when they are killed or frozen, or when it could no longer hear of that. */
export class Watch implements Disposable {
  /** Each with the time when it came, as both services had just answered for it. */
  readonly #watched = new Map<Watched, number>();
  readonly #closer = new AbortController();

  constructor(
    private readonly store: Store,
    dispatcher: Pick<Dispatcher, "ping">,
    private readonly clock = monotonicClock,
  ) {
    void this.#repeat(() => this.lookForStops());
    void this.#repeat(() => dispatcher.ping());
  }

  add(watched: Watched): Disposable {
    this.#watched.set(watched, this.clock.nowMs());
    return { [Symbol.dispose]: () => this.#watched.delete(watched) };
  }

  async lookForStops(): Promise<void> {
    const stops = await listStops(this.store);
    for (const { ticket, stop } of this.#watched.keys()) {
      if (stops.has(EVERYTHING)) stop(cancellation(FROZEN_MESSAGE));
      if (stops.has(ticket)) stop(cancellation());
    }
    await Promise.all([...this.#watched.keys()].map(({ deliver }) => deliver?.(stops)));
  }

  [Symbol.dispose](): void {
    this.#closer.abort();
  }

  async #repeat(look: () => Promise<void>): Promise<void> {
    const { signal } = this.#closer;
    for (let answeredAt = this.clock.nowMs(); !signal.aborted; ) {
      try {
        if (this.#watched.size > 0) await look();
        answeredAt = this.clock.nowMs();
      } catch (error) {
        // The client that asks here can reconnect later than the one that brought a new run.
        for (const [{ patienceMs, stop }, cameAt] of this.#watched)
          if (this.clock.nowMs() - Math.max(answeredAt, cameAt) >= patienceMs) stop(error);
      }
      await this.clock.sleep(LOOK_EVERY_MS, signal).catch(() => {});
    }
  }
}

/** A worker that has no run does not otherwise hear of a freeze. */
export function dropSparesOnFreeze(store: Store, spares: Pick<Spares, "isExpectingRuns" | "clear">): Disposable {
  const look = async () => {
    if (spares.isExpectingRuns && (await readFreeze(store)) !== undefined) await spares.clear();
  };
  const timer = setInterval(() => look().catch(() => {}), IDLE_LOOK_EVERY_MS).unref();
  return { [Symbol.dispose]: () => clearInterval(timer) };
}
