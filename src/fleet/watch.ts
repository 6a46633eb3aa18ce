import { setTimeout as sleep } from "node:timers/promises";
import { cancellation } from "../run/outcome.js";
import { EVERYTHING, FROZEN_MESSAGE, listStops } from "./stops.js";
import type { Store } from "./store.js";
import type { Dispatcher } from "./temporal.js";

const LOOK_EVERY_MS = 1000;

export interface Watched {
  readonly ticket: string;
  /** How long Temporal waits before it gives the run to another worker. */
  readonly patienceMs: number;
  stop(reason: unknown): void;
}

/** Stops a worker's runs when they are killed or frozen, or when it could no longer hear of that. */
export class Watch implements Disposable {
  readonly #watched = new Set<Watched>();
  readonly #closer = new AbortController();

  constructor(
    private readonly store: Store,
    dispatcher: Pick<Dispatcher, "ping">,
  ) {
    void this.#repeat(() => this.lookForStops());
    void this.#repeat(() => dispatcher.ping());
  }

  add(watched: Watched): Disposable {
    this.#watched.add(watched);
    return { [Symbol.dispose]: () => this.#watched.delete(watched) };
  }

  async lookForStops(): Promise<void> {
    const stops = await listStops(this.store);
    for (const { ticket, stop } of this.#watched) {
      if (stops.has(EVERYTHING)) stop(cancellation(FROZEN_MESSAGE));
      if (stops.has(ticket)) stop(cancellation());
    }
  }

  [Symbol.dispose](): void {
    this.#closer.abort();
  }

  async #repeat(look: () => Promise<void>): Promise<void> {
    const { signal } = this.#closer;
    for (let answeredAt = performance.now(); !signal.aborted; ) {
      try {
        if (this.#watched.size > 0) await look();
        answeredAt = performance.now();
      } catch (error) {
        for (const { patienceMs, stop } of this.#watched) if (performance.now() - answeredAt >= patienceMs) stop(error);
      }
      await sleep(LOOK_EVERY_MS, undefined, { signal }).catch(() => {});
    }
  }
}
