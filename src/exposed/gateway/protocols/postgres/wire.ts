import type { Readable } from "node:stream";
import { ByteReader } from "../../../../base/byte-reader.js";

/** A message's type, and its length, which counts its own four bytes. */
export const HEADER_BYTES = 5;

export interface Header {
  readonly type: string;
  readonly bodyBytes: number;
  readonly raw: Buffer;
}

export function int32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeInt32BE(value);
  return bytes;
}

/** Text is given its closing NUL. The first message of a connection has the empty type. */
export function encode(type: string, ...parts: readonly (Buffer | string)[]): Buffer {
  const body = Buffer.concat(parts.map((part) => (typeof part === "string" ? Buffer.from(`${part}\0`) : part)));
  return Buffer.concat([Buffer.from(type), int32(body.length + 4), body]);
}

export const encodeError = (severity: "ERROR" | "FATAL", sqlState: string, message: string): Buffer =>
  encode("E", `S${severity}`, `V${severity}`, `C${sqlState}`, `M${message.replaceAll("\0", "")}`, "");

export const stringsIn = (body: Buffer): string[] => body.toString().split("\0");

export class Reader extends ByteReader {
  readonly #chunks: AsyncIterableIterator<Buffer>;

  constructor(source: Readable) {
    const chunks = source.iterator({ destroyOnReturn: false });
    super(chunks, () => new Error("the connection closed inside a message"));
    this.#chunks = chunks;
  }

  /** Lets go of the stream, for TLS to take over. Bytes that came before the handshake would pass as encrypted ones. */
  async release(): Promise<void> {
    await this.#chunks.return?.();
    if (this.advance(1).length > 0) throw new Error("plain text came before the TLS handshake");
  }

  /** At least one byte, and at most this many. */
  async some(mostBytes: number): Promise<Buffer> {
    await this.peek();
    return this.advance(mostBytes);
  }

  async header(): Promise<Header> {
    const raw = await this.take(HEADER_BYTES);
    const bodyBytes = raw.readInt32BE(1) - 4;
    if (bodyBytes < 0) throw new Error("a message has an impossible length");
    return { type: raw.toString("latin1", 0, 1), bodyBytes, raw };
  }
}
