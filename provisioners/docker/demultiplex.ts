import { Duplex } from "node:stream";

const HEADER_BYTES = 8;
const STDOUT = 1;

/**
 * Turns an attach connection, whose output is framed, into a container's stdin and stdout. Unlike dockerode's, it
 * holds the engine back when its reader is slow, keeps no frame whole, and closes when the connection does.
 */
export function demultiplex(connection: Duplex, onStderr: (bytes: Buffer) => void): Duplex {
  const stdio = new Duplex({
    allowHalfOpen: false,
    read: () => connection.resume(),
    write: (chunk, _encoding, done) => connection.write(chunk, done),
    final: (done) => connection.end(() => done()),
    destroy(error, done) {
      connection.destroy();
      done(error);
    },
  });
  const header = Buffer.alloc(HEADER_BYTES);
  let headerBytes = 0;
  let owedBytes = 0;
  /** Returns how many of these bytes belong to the current header or frame. */
  const take = (bytes: Buffer): number => {
    if (owedBytes === 0) {
      const copied = bytes.copy(header, headerBytes);
      headerBytes = (headerBytes + copied) % HEADER_BYTES;
      if (headerBytes > 0) return copied;
      if ((header.readUInt32BE(0) & 0xfcff_ffff) !== 0) stdio.destroy(new Error("The engine's stream is not framed."));
      owedBytes = header.readUInt32BE(4);
      return copied;
    }
    const part = bytes.subarray(0, owedBytes);
    owedBytes -= part.length;
    if (header[0] !== STDOUT) onStderr(part);
    else if (!stdio.push(part)) connection.pause();
    return part.length;
  };
  connection.on("data", (chunk: Buffer) => {
    for (let at = 0; at < chunk.length && !stdio.destroyed; ) at += take(chunk.subarray(at));
  });
  connection.on("end", () => stdio.push(null));
  connection.on("error", (error) => stdio.destroy(error));
  connection.on("close", () => connection.readableEnded || stdio.destroy());
  // A container that dies at once may do so before anyone listens. Its user finds the stream closed.
  return stdio.on("error", () => {});
}
