import { Duplex } from "node:stream";
import { HALF_CLOSED_SILENCE_MS } from "./limits.js";

/**
 * A stream from the sandbox, made fit for Node's servers: it closes when the stream under it does, and has the
 * `destroySoon` with which they end a connection whose client never closes its own half.
 */
export class Connection extends Duplex {
  readonly #inner: Duplex;
  #silenceTimer: NodeJS.Timeout | undefined;

  constructor(inner: Duplex) {
    super({ allowHalfOpen: true });
    this.#inner = inner;
    inner.on("data", (chunk: Buffer) => {
      if (!this.push(chunk)) inner.pause();
    });
    inner.once("end", () => {
      this.push(null);
      if (!this.destroyed) this.#silenceTimer = setTimeout(() => this.#closeIfSilent(), HALF_CLOSED_SILENCE_MS);
    });
    inner.once("close", () => this.destroy());
    inner.on("error", () => this.destroy());
    // Whoever is using the connection learns of a failure when it closes.
    this.on("error", () => {});
  }

  destroySoon(): void {
    this.end(() => this.destroy());
  }

  override _read(): void {
    this.#inner.resume();
  }

  override _writev(chunks: { chunk: Buffer }[], done: (error?: Error | null) => void): void {
    this.#silenceTimer?.refresh();
    const [first] = chunks;
    // One write, so that a TLS record and its header do not become two SSH packets.
    this.#inner.write(
      first && chunks.length === 1 ? first.chunk : Buffer.concat(chunks.map(({ chunk }) => chunk)),
      done,
    );
  }

  override _final(done: () => void): void {
    this.#inner.end();
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearTimeout(this.#silenceTimer);
    this.#inner.destroy();
    done(error);
  }

  #closeIfSilent(): void {
    if (this.writableLength > 0) this.#silenceTimer?.refresh();
    else this.destroy();
  }
}
