import { type Body, type Denial, deny } from "./messages.js";

/** Takes room for this many more bytes, if there is any. */
export type Claim = (bytes: number) => boolean;

/** Counts the bytes of bodies that are held in memory. */
export class BufferPool {
  #heldBytes = 0;

  constructor(private readonly maxBytes: number) {}

  /** All that was claimed is given back when the signal aborts. */
  open(signal: AbortSignal): Claim {
    let claimed = 0;
    const release = () => {
      this.#heldBytes -= claimed;
    };
    signal.addEventListener("abort", release, { once: true });
    return (bytes) => {
      if (signal.aborted || this.#heldBytes + bytes > this.maxBytes) return false;
      this.#heldBytes += bytes;
      claimed += bytes;
      return true;
    };
  }
}

export interface BodyCap {
  readonly maxBytes: number;
  /** Such as `a model call`. */
  readonly what: string;
  readonly whenPoolIsFull: string;
}

export async function collectBody(
  body: Body,
  claim: Claim,
  { maxBytes, what, whenPoolIsFull }: BodyCap,
): Promise<Buffer | Denial> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of body) {
    bytes += chunk.length;
    if (bytes > maxBytes) return deny(`${what} may have at most ${maxBytes} bytes`, 413);
    if (!claim(chunk.length)) return deny(whenPoolIsFull, 429);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}
