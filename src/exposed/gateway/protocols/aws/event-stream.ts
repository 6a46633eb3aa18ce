// AWS's event streams. A frame is its length, its headers' length, a CRC of those, the headers, a payload, and a CRC of all.
import { crc32 } from "node:zlib";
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

/** Cuts a stream into whole frames. Throws on a damaged one. */
export class FrameCutter {
  #pieces: Buffer[] = [];
  #heldBytes = 0;
  #neededBytes = PRELUDE_BYTES;

  get isBetweenFrames(): boolean {
    return this.#heldBytes === 0;
  }

  *push(chunk: Buffer): Generator<Buffer> {
    this.#pieces.push(chunk);
    this.#heldBytes += chunk.length;
    if (this.#heldBytes < this.#neededBytes) return;
    let held = Buffer.concat(this.#pieces);
    this.#neededBytes = PRELUDE_BYTES;
    while (held.length >= PRELUDE_BYTES) {
      const length = held.readUInt32BE(0);
      const least = PRELUDE_BYTES + held.readUInt32BE(4) + CRC_BYTES;
      if (!isIntact(held.subarray(0, PRELUDE_BYTES)) || length < least || length > MAX_FRAME_BYTES) throw unreadable();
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

/** Masking keeps a frame's lengths true, but its last CRC must be made anew. */
export async function* scrubEventStream(body: Body, scrubber: Scrubber): AsyncGenerator<Buffer> {
  const cutter = new FrameCutter();
  for await (const chunk of body) {
    for (const frame of cutter.push(chunk)) {
      const content = scrubber.scrub(frame.subarray(PRELUDE_BYTES, -CRC_BYTES));
      const clean = Buffer.concat([frame.subarray(0, PRELUDE_BYTES), content], frame.length);
      clean.writeUInt32BE(crc32(clean.subarray(0, -CRC_BYTES)), clean.length - CRC_BYTES);
      yield clean;
    }
  }
  if (!cutter.isBetweenFrames) throw unreadable();
}
