import { randomInt } from "node:crypto";
import { existsSync } from "node:fs";
import { setImmediate as yieldToLoop } from "node:timers/promises";
import { crc32 } from "node:zlib";
import { MayflyError } from "../../base/errors.js";
import { statJournal } from "../../journal/chunks.js";
import { RunStarting, readLastState, readResult } from "../../journal/reader.js";
import { REOPENED } from "../../journal/reopened.js";
import { isLive, type RunResult, toResult } from "../../journal/result.js";
import type { RunFolder } from "../../journal/store.js";
import { UnusableSegment } from "./index-file.js";
import { ENDED_RUNS_CHECKED, MAX_BLOCKING_MS } from "./limits.js";
import { RunNames } from "./run-names.js";
import { Segment, type Slot, type Term } from "./segment.js";
import { SegmentSet } from "./segment-set.js";

export interface Derived {
  readonly value: unknown;
  readonly terms?: Iterable<Term>;
}

export interface Snapshot {
  /** Newest first. */
  readonly slots: readonly Slot[];
  /** The runs whose state cannot be read, each with a sentence that says why. */
  readonly unreadable: readonly (RunFolder & { readonly problem: string })[];
  folderOf(id: string): RunFolder;
}

/** A journal only grows, and one that is put in its place has another inode or time. */
function stampOf({ dir }: RunFolder): number | undefined {
  try {
    const stats = statJournal(dir);
    return stats && crc32(`${stats.ino} ${stats.size} ${stats.ctimeMs}`);
  } catch {
    // Reading it says what is wrong.
    return undefined;
  }
}

/** A violation can be waived, and the run resumed. */
const isFinal = ({ state, reason }: RunResult) =>
  state === "completed" || (state === "failed" && reason !== "policy_violation");

/** A value and some terms, worked out from each run. They are remembered for as long as its journal stays as it was. */
export class RunIndex {
  readonly #segments: SegmentSet;
  readonly #names: RunNames;
  readonly #reopened: RunNames;
  /** Where the next check of older runs begins. */
  #turn = randomInt(2 ** 32);
  #order: { ids: readonly string[]; moves: number; slots: (Slot | undefined)[] } | undefined;
  #running: Promise<unknown> = Promise.resolve();
  #waiting: Promise<Snapshot> | undefined;

  constructor(
    home: string,
    name: string,
    private readonly derive: (result: RunResult) => Derived | Promise<Derived>,
    folders: readonly string[] = ["runs"],
  ) {
    this.#segments = new SegmentSet(home, name);
    this.#names = new RunNames(home, folders);
    this.#reopened = new RunNames(home, [REOPENED]);
  }

  /** `look` sees all that was written before the call. It is called again if a segment fails it. */
  async read<Answer>(look: (snapshot: Snapshot) => Answer): Promise<Answer> {
    for (;;) {
      try {
        return look(await this.#nextScan());
      } catch (error) {
        if (!(error instanceof UnusableSegment)) throw error;
        // Between scans, as one that is under way counts on its slots.
        this.#running = this.#running.then(() => this.#segments.discard(error.path));
        await this.#running;
      }
    }
  }

  /** Those who call during one scan share the next. */
  #nextScan(): Promise<Snapshot> {
    if (this.#waiting) return this.#waiting;
    const scan = this.#running.then(() => {
      this.#waiting = undefined;
      return this.#scan();
    });
    this.#waiting = scan;
    this.#running = scan.catch(() => {});
    return scan;
  }

  async #scan(): Promise<Snapshot> {
    const [segments, names] = [this.#segments, this.#names];
    segments.reload();
    const ids = names.read();
    const reopened = new Set(this.#reopened.read());
    const inOrder = this.#slotsInOrder(ids);
    const live = new Map<number, Slot | undefined>();
    const unreadable: Snapshot["unreadable"][number][] = [];
    this.#turn += ENDED_RUNS_CHECKED;
    const olderCount = Math.max(1, ids.length - ENDED_RUNS_CHECKED);
    let pausedAt = performance.now();
    for (let at = 0; at < ids.length; at++) {
      const id = ids[at] ?? "";
      const known = inOrder[at];
      const isDue = at < ENDED_RUNS_CHECKED || (at + this.#turn) % olderCount < ENDED_RUNS_CHECKED;
      if (known && !isDue && (known.isFinal || !reopened.has(id))) continue;
      const run = names.folderOf(id);
      // Before the read, so that what is written meanwhile makes the entry stale.
      const stamp = stampOf(run);
      if (known === undefined || known.stamp !== stamp) {
        segments.slots.delete(id);
        inOrder[at] = undefined;
        try {
          const { segment, hasEnded } = await this.#readRun(run, stamp);
          // A controller's death leaves no mark on its journal, so a live state is never remembered.
          if (hasEnded && stamp !== undefined) segments.add(segment);
          else live.set(at, segment.slots[0]);
        } catch (error) {
          if (!(error instanceof MayflyError)) throw error;
          if (!(error instanceof RunStarting) && existsSync(run.dir))
            unreadable.push({ ...run, problem: error.message });
        }
        inOrder[at] = segments.slots.get(id);
      }
      if (performance.now() - pausedAt < MAX_BLOCKING_MS) continue;
      await yieldToLoop();
      pausedAt = performance.now();
    }
    if (segments.slots.size > ids.length - live.size - unreadable.length) {
      const present = new Set(ids);
      for (const id of segments.slots.keys()) if (!present.has(id)) segments.forget(id);
    }
    segments.tidy();
    const slots = this.#slotsInOrder(ids)
      .map((slot, at) => slot ?? live.get(at))
      .filter((slot) => slot !== undefined);
    return { slots, unreadable, folderOf: (id) => names.folderOf(id) };
  }

  /** Kept between scans, as looking up 100,000 ids would take most of one. */
  #slotsInOrder(ids: readonly string[]): (Slot | undefined)[] {
    const { moves, slots } = this.#segments;
    if (this.#order?.ids !== ids || this.#order.moves !== moves)
      this.#order = { ids, moves, slots: ids.map((id) => slots.get(id)) };
    return this.#order.slots;
  }

  async #readRun(run: RunFolder, stamp = 0) {
    const last = readLastState(run);
    const hasEnded = !isLive(last.state);
    const result = hasEnded ? toResult(run, last) : readResult(run);
    const { value, terms = [] } = await this.derive(result);
    const head = { id: run.id, stamp, isFinal: isFinal(result), startedMs: Date.parse(result.startedAt) || 0 };
    return { segment: Segment.ofRun(head, value, terms), hasEnded };
  }
}
