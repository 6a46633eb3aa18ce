// In this form of upload each chunk's signature follows from the one before, and the first from the request's.
import { Readable } from "node:stream";
import { ByteReader } from "../../../../base/byte-reader.js";
import { sha256Of } from "../../../../secrets/aws/signer.js";
import type { Body } from "../../messages.js";
import { malformed } from "./encoding.js";
import { MAX_CHUNK_BYTES, MAX_LINE_BYTES, MAX_TRAILER_LINES } from "./limits.js";

/** Signs the next link of the chain. */
export type SignNext = (kind: "PAYLOAD" | "TRAILER", digests: readonly string[]) => Promise<string>;

const CHUNK_HEAD = /^([0-9a-f]{1,16});chunk-signature=[0-9a-f]{64}\r\n$/i;
const CHECKSUM = /^(x-amz-checksum-\w+:[\w+/=]+)\r?\n$/;
const TRAILER_SIGNATURE = /^(x-amz-trailer-signature:)[0-9a-f]{64}(\r?\n)$/;
const broken = () => malformed("the signed chunks of this upload are malformed");

async function takeLine(reader: ByteReader): Promise<string> {
  for (let line = ""; ; ) {
    const held = (await reader.peek()).subarray(0, MAX_LINE_BYTES - line.length);
    const end = held.indexOf("\n");
    line += reader.advance(end < 0 ? held.length : end + 1).toString("latin1");
    if (end >= 0) return line;
    if (line.length >= MAX_LINE_BYTES) throw broken();
  }
}

async function signTrailers(reader: ByteReader, signNext: SignNext): Promise<string> {
  let [checksums, text] = ["", ""];
  for (let count = 0; !(await reader.hasEnded()); count++) {
    const line = await takeLine(reader);
    const [checksum, signature] = [CHECKSUM.exec(line), TRAILER_SIGNATURE.exec(line)];
    if (count >= MAX_TRAILER_LINES || !(checksum || signature || /^\r?\n$/.test(line))) throw broken();
    if (checksum) checksums += `${checksum[1]}\n`;
    text += signature ? `${signature[1]}${await signNext("TRAILER", [sha256Of(checksums)])}${signature[2]}` : line;
  }
  return text;
}

/** Gives as many bytes as it takes, so the request's length stays true. Holds one chunk at a time. Throws a `Refusal`. */
export async function* signChunks(body: Body, signNext: SignNext): AsyncGenerator<Buffer> {
  const reader = new ByteReader(Readable.from(body, { objectMode: false }), broken);
  for (;;) {
    const [, size] = CHUNK_HEAD.exec(await takeLine(reader)) ?? [];
    if (size === undefined) throw broken();
    const bytes = Number.parseInt(size, 16);
    if (bytes > MAX_CHUNK_BYTES) throw malformed(`a signed chunk may have at most ${MAX_CHUNK_BYTES} bytes`);
    const data = await reader.take(bytes === 0 ? 0 : bytes + 2);
    if (bytes > 0 && data.toString("latin1", bytes) !== "\r\n") throw broken();
    const signature = await signNext("PAYLOAD", [sha256Of(""), sha256Of(data.subarray(0, bytes))]);
    const head = `${size};chunk-signature=${signature}\r\n`;
    if (bytes === 0) return yield Buffer.from(head + (await signTrailers(reader, signNext)));
    yield Buffer.from(head);
    yield data;
  }
}
