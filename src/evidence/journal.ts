import {
  appendFileSync,
  closeSync,
  fdatasyncSync,
  fstatSync,
  ftruncateSync,
  openSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { hostname, userInfo } from "node:os";
import { join } from "node:path";
import { errnoOf, MayflyError, messageOf, toMayflyError } from "../core/errors.js";
import { mayflyVersion } from "../core/version.js";
import {
  CHAIN_START,
  type EventBody,
  type EventScope,
  JOURNAL_VERSION,
  type JournalEvent,
  journalPath,
  parseEvent,
  sha256,
} from "./journal-format.js";
import { MAX_JOURNAL_BYTES, MAX_JOURNAL_EVENTS } from "./limits.js";
import { linesBackward } from "./lines.js";
import type { RunFolder } from "./store.js";

/** Held back while a run lives, so that on a full disk it can still write how it ended. */
const RESERVE_BYTES = 256 * 1024;
const CLOSING_TYPES: ReadonlySet<string> = new Set(["run.state", "sandbox.destroyed", "sandbox.leaked"]);
const CONTROLLER: EventScope = { phase: "controller" };

function userName(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under an id that has no name.
    return `uid ${process.getuid?.()}`;
  }
}

export const evidenceError = (cause: unknown): MayflyError =>
  cause instanceof MayflyError || errnoOf(cause) === "ENOSPC"
    ? toMayflyError(cause)
    : new MayflyError(
        "evidence_failed",
        `The run's evidence could not be written: ${messageOf(cause)}`,
        "Check that MAYFLY_HOME is writable and has room.",
        { cause },
      );

/** The one writer of a run's append-only, hash-chained journal. */
export class Journal implements Disposable {
  /** Absent in a journal that was reopened. */
  firstEvent: JournalEvent | undefined;
  readonly #file: number;
  readonly #reserve: string;
  #bytes: number;
  #seq = 0;
  #prev = CHAIN_START;

  private constructor(
    private readonly run: RunFolder,
    flags: string,
    private readonly maxEvents: number,
  ) {
    this.#file = openSync(journalPath(run.dir), flags, 0o600);
    this.#bytes = fstatSync(this.#file).size;
    this.#reserve = join(run.dir, ".reserve");
  }

  static create(run: RunFolder, maxEvents = MAX_JOURNAL_EVENTS): Journal {
    const journal = new Journal(run, "ax", maxEvents);
    try {
      const starter = { user: userName(), uid: process.getuid?.() ?? -1, machine: hostname() };
      journal.firstEvent = journal.append({
        type: "run.started",
        version: JOURNAL_VERSION,
        mayfly: mayflyVersion(),
        ...starter,
      });
      writeFileSync(journal.#reserve, Buffer.alloc(RESERVE_BYTES));
      return journal;
    } catch (error) {
      journal[Symbol.dispose]();
      throw evidenceError(error);
    }
  }

  /** Carries on a dead controller's journal. A torn last line stays, and the chain runs through it. */
  static reopen(run: RunFolder): Journal {
    const journal = new Journal(run, "a", MAX_JOURNAL_EVENTS);
    const lines = linesBackward(journalPath(run.dir));
    const unfinished: Buffer = lines.next().value;
    const last: Buffer = unfinished.length > 0 ? unfinished : (lines.next().value ?? unfinished);
    let lastEvent = parseEvent(last);
    const isTorn = lastEvent === undefined;
    for (const line of lines) {
      lastEvent ??= parseEvent(line);
      if (lastEvent) break;
    }
    journal.#seq = lastEvent?.seq ?? 0;
    journal.#prev = sha256(last);
    if (unfinished.length > 0) journal.#write("\n");
    if (isTorn) journal.append({ type: "journal.torn" });
    return journal;
  }

  /** The event is in the file when this returns. Otherwise it throws, and the file is as it was. */
  append(body: EventBody, scope = CONTROLLER): JournalEvent {
    if ((this.#seq >= this.maxEvents || this.#bytes >= MAX_JOURNAL_BYTES) && !CLOSING_TYPES.has(body.type)) {
      const message = `The journal reached its limit of ${this.maxEvents} events or ${MAX_JOURNAL_BYTES / 2 ** 30} GiB.`;
      throw new MayflyError("limit_exceeded", message, "See what flooded it with `mayfly audit last`.");
    }
    const header = { seq: this.#seq + 1, time: new Date().toISOString(), type: body.type, runId: this.run.id };
    const event: JournalEvent = { ...header, source: "controller", ...scope, ...body, prev: this.#prev };
    const line = JSON.stringify(event);
    this.#write(`${line}\n`);
    this.#seq = event.seq;
    this.#prev = sha256(line);
    return event;
  }

  /** Makes what was appended survive a power cut. */
  flush(): void {
    fdatasyncSync(this.#file);
  }

  releaseReserve(): void {
    rmSync(this.#reserve, { force: true });
  }

  [Symbol.dispose](): void {
    closeSync(this.#file);
    this.releaseReserve();
  }

  #write(text: string): void {
    try {
      appendFileSync(this.#file, text);
      this.#bytes += Buffer.byteLength(text);
    } catch (error) {
      ftruncateSync(this.#file, this.#bytes);
      throw evidenceError(error);
    }
  }
}
