import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf, messageOf } from "../../base/errors.js";
import { ownProcessId } from "../../base/process-id.js";
import type { Signal } from "../../spec/config/telemetry.js";
import { Follower, type Translate } from "./follower.js";
import { BACKOFF_MS, MAX_FOLLOWED, POLL_MS, STALLED_AFTER_MS } from "./limits.js";
import { claimItem, type Item, listItems } from "./outbox.js";

export interface Channel<Record> {
  readonly home: string;
  readonly config: string;
  readonly signal: Signal;
  translatorFor(item: Item): Translate<Record>;
  send(batch: Record[]): Promise<void>;
}

/** An HTTP status. The collector is up then, and may well take another run's batch. */
const statusOf = (error: unknown) => (typeof Object(error).code === "number" ? Number(Object(error).code) : undefined);
const describe = (error: unknown) =>
  statusOf(error) ? `it answers with status ${statusOf(error)}` : messageOf(error) || (errnoOf(error) ?? "no answer");

/** Sends one signal of every run that this process has, or that a dead one left. It never gives a batch up. */
export class Sender<Record> {
  readonly #self = ownProcessId();
  readonly #followers = new Map<string, Follower<Record>>();
  /** By an item's folder. */
  readonly #faults = new Map<string, { readonly why: string; readonly at: number }>();
  #outage: string | undefined;
  #sendingSince: number | undefined;
  #waker = new AbortController();

  constructor(private readonly channel: Channel<Record>) {}

  wake(): void {
    this.#waker.abort();
  }

  async run(): Promise<never> {
    for (let backoffMs = BACKOFF_MS.first; ; ) {
      this.#waker = new AbortController();
      const hasMore = await this.#pass().catch((error: unknown) => {
        this.#outage = describe(error);
        return false;
      });
      const waitMs = this.#followers.size === 0 ? BACKOFF_MS.most : this.#outage ? backoffMs : POLL_MS;
      backoffMs = this.#outage ? Math.min(backoffMs * 2, BACKOFF_MS.most) : BACKOFF_MS.first;
      await sleep(hasMore ? 0 : waitMs, undefined, { signal: this.#waker.signal }).catch(() => {});
    }
  }

  /** Resolves when all that one run, or every run, has recorded by now is sent, or gives why it is not. */
  async flush(id: string | undefined, isPatient: boolean): Promise<string | undefined> {
    const askedAt = performance.now();
    this.wake();
    for (; ; await sleep(10)) {
      const waiting = this.#claim(id).filter(({ dir }) => (this.#followers.get(dir)?.caughtUpAt ?? 0) < askedAt);
      if (waiting.length === 0) return undefined;
      const faults = waiting.flatMap(({ dir }) => this.#faults.get(dir)?.why ?? []);
      const isStalled = !isPatient && performance.now() - (this.#sendingSince ?? Number.NaN) > STALLED_AFTER_MS;
      const problem = this.#outage ?? (faults.length === waiting.length ? faults[0] : undefined);
      if (problem || isStalled) return problem ?? "it does not answer, or cannot be reached";
    }
  }

  #claim(id?: string): Item[] {
    const { home, config, signal } = this.channel;
    const claimed: Item[] = [];
    for (const item of listItems(home)) {
      if (item.signal !== signal || (id !== undefined && item.id !== id)) continue;
      const ours = this.#followers.has(item.dir) ? item : claimItem(home, item, config, this.#self);
      if (ours && claimed.push(ours) === MAX_FOLLOWED) break;
    }
    return claimed;
  }

  readonly #send = async (batch: Record[]): Promise<void> => {
    this.#sendingSince = performance.now();
    try {
      await this.channel.send(batch);
      this.#outage = undefined;
    } catch (error) {
      this.#outage = statusOf(error) === undefined ? describe(error) : undefined;
      throw error;
    } finally {
      this.#sendingSince = undefined;
    }
  };

  async #pass(): Promise<boolean> {
    const items = this.#claim();
    const folders = new Set(items.map(({ dir }) => dir));
    for (const known of [this.#followers, this.#faults])
      for (const dir of known.keys()) if (!folders.has(dir)) known.delete(dir);
    let hasMore = false;
    for (const item of items) {
      if (performance.now() - (this.#faults.get(item.dir)?.at ?? Number.NaN) < BACKOFF_MS.most) continue;
      try {
        const follower = this.#followers.get(item.dir) ?? new Follower(item, this.channel.translatorFor(item));
        this.#followers.set(item.dir, follower);
        hasMore = (await follower.step(this.#send)) || hasMore;
        this.#faults.delete(item.dir);
      } catch (error) {
        if (this.#outage) return false;
        this.#faults.set(item.dir, { why: describe(error), at: performance.now() });
      }
    }
    return hasMore;
  }
}
