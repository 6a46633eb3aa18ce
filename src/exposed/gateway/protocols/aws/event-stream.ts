// AWS's event streams. A frame is its length, its headers' length, a CRC of those, the headers, a payload, and a CRC of all.
import { crc32 } from "node:zlib";
import { ByteReader } from "../../../../base/byte-reader.js";
import type { Scrubber } from "../../../../secrets/scrubber.js";
import { type HeaderList, tokensOf } from "../../headers.js";
import type { Body } from "../../messages.js";
import { MAX_FRAME_BYTES } from "./limits.js";

const PRELUDE_BYTES = 12;
const CRC_BYTES = 4;

export const isEventStream = (headers: HeaderList): boolean =>
  tokensOf(headers, "content-type").some((type) => type.startsWith("application/vnd.amazon.eventstream"));

const isIntact = (bytes: Buffer) =>
  crc32(bytes.subarray(0, -CRC_BYTES)) === bytes.readUInt32BE(bytes.length - CRC_BYTES);
const unreadable = () => new Error("its event stream is malformed");

function lengthIn(prelude: Buffer): number {
  const length = prelude.readUInt32BE(0);
  const least = PRELUDE_BYTES + prelude.readUInt32BE(4) + CRC_BYTES;
  if (!isIntact(prelude) || length < least || length > MAX_FRAME_BYTES) throw unreadable();
  return length;
}

/** Cuts a stream into whole frames. Throws on a damaged one. */
export class FrameCutter {
  #pieces: Buffer[] = [];
  #heldBytes = 0;
  #neededBytes = PRELUDE_BYTES;

  *push(chunk: Buffer): Generator<Buffer> {
    this.#pieces.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#heldBytes < this.#neededBytes) return;
    let held = Buffer.concat(this.#pieces);
    this.#neededBytes = PRELUDE_BYTES;
    while (held.length >= PRELUDE_BYTES) {
      const length = lengthIn(held.subarray(0, PRELUDE_BYTES));
      if (held.length < length) {
        this.#neededBytes = length;
        break;
      }
      if (!isIntact(held.subarray(0, length))) throw unreadable();
      yield held.subarray(0, length);
      held = held.subarray(length);
    }
    [this.#pieces, this.#heldBytes] = [[held], held.length];
  }
}

/** Masking keeps a frame's lengths true, but its last CRC must be made anew. Any host may use this type, so no frame is held. */
export async function* scrubEventStream(body: Body, scrubber: Scrubber): AsyncGenerator<Buffer> {
  const chunks = chunksOf(body);
  // Lets go of the reply if the client leaves or a frame is damaged.
  await using _ = { [Symbol.asyncDispose]: async () => void (await chunks.return(undefined)) };
  const reader = new ByteReader(chunks, unreadable);
  const scrubbing = scrubber.stream();
  while (!(await reader.hasEnded())) {
    const prelude = await reader.take(PRELUDE_BYTES);
    let leftBytes = lengthIn(prelude) - PRELUDE_BYTES - CRC_BYTES;
    let [sentCrc, cleanCrc] = [crc32(prelude), crc32(prelude)];
    yield prelude;
    while (leftBytes > 0) {
      await reader.peek();
      const piece = reader.advance(leftBytes);
      leftBytes -= piece.length;
      const clean = Buffer.concat([scrubbing.push(piece), ...(leftBytes === 0 ? [scrubbing.flush()] : [])]);
      sentCrc = crc32(piece, sentCrc);
      // Given no bytes, zlib may forget the sum so far.
      if (clean.length > 0) cleanCrc = crc32(clean, cleanCrc);
      yield clean;
    }
    if ((await reader.take(CRC_BYTES)).readUInt32BE() !== sentCrc) throw unreadable();
    const end = Buffer.alloc(CRC_BYTES);
    end.writeUInt32BE(cleanCrc);
    yield end;
  }
}

async function* chunksOf(body: Body): AsyncGenerator<Buffer> {
  yield* body;
}
