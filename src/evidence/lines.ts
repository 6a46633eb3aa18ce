import { closeSync, createReadStream, fstatSync, openSync, readSync } from "node:fs";

const NEWLINE = 0x0a;
const CHUNK_BYTES = 64 * 1024;

/** A file's lines as exact bytes, which a hash needs. The last may lack its newline. */
export async function* linesForward(path: string): AsyncGenerator<Buffer> {
  let pieces: Buffer[] = [];
  for await (const chunk of createReadStream(path) as AsyncIterable<Buffer>) {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const piece = chunk.subarray(start, end);
      yield pieces.length === 0 ? piece : Buffer.concat([...pieces, piece]);
      pieces = [];
      start = end + 1;
    }
    if (start < chunk.length) pieces.push(chunk.subarray(start));
  }
  if (pieces.length > 0) yield Buffer.concat(pieces);
}

/** Last line first, starting with whatever follows the last newline: nothing, unless that line is torn. */
export function* linesBackward(path: string): Generator<Buffer> {
  const file = openSync(path, "r");
  try {
    let pieces: Buffer[] = [];
    for (let position = fstatSync(file).size; position > 0; ) {
      let chunk = Buffer.alloc(Math.min(CHUNK_BYTES, position));
      position -= chunk.length;
      readSync(file, chunk, 0, chunk.length, position);
      for (let at = chunk.lastIndexOf(NEWLINE); at >= 0; at = chunk.lastIndexOf(NEWLINE)) {
        yield Buffer.concat([chunk.subarray(at + 1), ...pieces]);
        pieces = [];
        chunk = chunk.subarray(0, at);
      }
      pieces.unshift(chunk);
    }
    yield Buffer.concat(pieces);
  } finally {
    closeSync(file);
  }
}
