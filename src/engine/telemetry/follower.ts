import { rmSync, statSync } from "node:fs";
import { journalPath } from "../../journal/format.js";
import { lineBatches } from "../../journal/lines.js";
import { readEvent, type StoredEvent } from "../../journal/stored-event.js";
import { MAX_BATCH_BYTES, MAX_BATCH_EVENTS } from "./limits.js";
import { type Cursor, type Item, isEnding, readCursor, writeCursor } from "./outbox.js";

/** Sees each event of an item once, in order. */
export type Translate<Record> = (event: StoredEvent, line: Buffer) => Record[];

/** Reads one item's journal a batch at a time, and notes what the collector has taken. */
export class Follower<Record> {
  /** When the last look that found nothing new began, on the monotonic clock. */
  caughtUpAt = Number.NEGATIVE_INFINITY;
  #cursor: Cursor;
  /** From the item's start even where some was sent before, as a span needs the event that began it. */
  #offset: number;
  #batch: Record[] = [];
  #hasEnded = false;

  constructor(
    readonly item: Item,
    private readonly translate: Translate<Record>,
  ) {
    this.#cursor = readCursor(item.dir);
    this.#offset = item.start;
  }

  /** Says whether there may be more at once. If `send` rejects, the next step has the same batch. */
  async step(send: (batch: Record[]) => Promise<void>): Promise<boolean> {
    const [lookedAt, before] = [performance.now(), this.#offset];
    const { size, nlink } = statSync(journalPath(this.item.dir));
    if (this.#batch.length === 0) this.#read(size);
    const hasNews = this.#batch.length > 0 || this.#offset > before;
    if (this.#batch.length > 0) {
      await send(this.#batch);
      this.#batch = [];
      this.#cursor = { ...this.#cursor, sent: this.#offset };
      if (!this.#hasEnded) writeCursor(this.item.dir, this.#cursor);
    }
    // With no other link, nobody will add to the journal.
    if (this.#hasEnded || (!hasNews && nlink === 1)) rmSync(this.item.dir, { recursive: true, force: true });
    else if (!hasNews) this.caughtUpAt = lookedAt;
    return hasNews;
  }

  #read(size: number): void {
    const limit = this.#offset + MAX_BATCH_BYTES;
    for (const lines of lineBatches(this.item.dir, undefined, this.#offset)) {
      for (const line of lines) {
        const end = this.#offset + line.length + 1;
        if (end > size || this.#hasEnded || this.#offset > limit || this.#batch.length >= MAX_BATCH_EVENTS) return;
        const event = readEvent(line);
        const records = event ? this.translate(event, line) : [];
        if (end > this.#cursor.sent) this.#batch.push(...records);
        this.#offset = end;
        this.#hasEnded = isEnding(event);
      }
    }
  }
}
