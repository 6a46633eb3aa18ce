import { Writable } from "node:stream";
import { parseJson } from "../../base/json.js";
import { formatBytes } from "../../base/units.js";
import type { OutputRule } from "../../spec/output-rules.js";
import { MAX_CLOSING_LENGTH, MAX_LINE_BYTES } from "./limits.js";
import { readLine, stepOf } from "./rules.js";

const NEWLINE = 0x0a;

export interface TranscriptSinks {
  /** Gets every byte as it came. */
  readonly raw: { write(bytes: Buffer): unknown };
  /** Gets the steps in words, and lines that are not JSON as they are. */
  readonly log: { write(text: string): unknown };
  /** Calls back when both can take more. */
  whenRoom?(resume: () => void): void;
}

/** Reads an agent's JSON lines as they come, holding at most one. Disposing reads a last line that has no newline. */
export class TranscriptReader extends Writable implements Disposable {
  /** The first that the agent reported. */
  error: string | undefined;
  result: string | undefined;
  closing: string | undefined;
  readonly #line = Buffer.allocUnsafe(MAX_LINE_BYTES);
  #lineBytes = 0;
  #fragments = "";

  constructor(
    private readonly rules: readonly OutputRule[],
    private readonly sinks: TranscriptSinks,
  ) {
    // No chunk waits in here, so all have been read when the source ends.
    super({ highWaterMark: 1 });
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this.sinks.raw.write(chunk);
    let words = "";
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      this.#hold(chunk, start, end);
      words += this.#endLine();
      start = end + 1;
    }
    this.#hold(chunk, start, chunk.length);
    if (words !== "") this.sinks.log.write(words);
    if (this.sinks.whenRoom) this.sinks.whenRoom(done);
    else done();
  }

  [Symbol.dispose](): void {
    const words = (this.#lineBytes > 0 ? this.#endLine() : "") + this.#endMessage();
    if (words !== "") this.sinks.log.write(words);
  }

  #endMessage(): string {
    const message = this.#fragments.trim();
    this.#fragments = "";
    if (message === "") return "";
    this.closing = message;
    return `${stepOf(message)}\n`;
  }

  #hold(chunk: Buffer, start: number, end: number): void {
    if (this.#lineBytes + end - start <= MAX_LINE_BYTES) chunk.copy(this.#line, this.#lineBytes, start, end);
    this.#lineBytes += end - start;
  }

  #endLine(): string {
    const bytes = this.#lineBytes;
    this.#lineBytes = 0;
    if (bytes > MAX_LINE_BYTES) return `[mayfly: a line of ${formatBytes(bytes)} was too long to read]\n`;
    const text = this.#line.toString("utf8", 0, bytes);
    // Looked at first, because a flood of failed parses is slow.
    const value = text.startsWith("{") ? parseJson(text) : undefined;
    if (value === undefined) return `${text}\n`;

    const { steps, error, result, closing, fragment } = readLine(this.rules, value);
    const message = fragment === undefined ? this.#endMessage() : "";
    this.#fragments = (this.#fragments + (fragment ?? "")).slice(0, MAX_CLOSING_LENGTH);
    this.error ??= error;
    this.result = result ?? this.result;
    this.closing = closing ?? this.closing;
    const lines = [...steps, error !== undefined && `error: ${error}`, result !== undefined && `finished ${result}`];
    return message + lines.map((line) => (line ? `${line.trimEnd()}\n` : "")).join("");
  }
}
