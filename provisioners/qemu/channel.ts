import { Duplex } from "node:stream";

/**
 * The SSH stream, over a port for each direction. On a single port, `sshd`'s poll of its stdout can take new input off
 * the ring unseen, and then no interrupt wakes it. `Duplex.from` would split the writes that the link has joined.
 */
export function joinPorts(toGuest: Duplex, fromGuest: Duplex): Duplex {
  const channel = new Duplex({
    allowHalfOpen: false,
    read: () => void fromGuest.resume(),
    // A failed write only says that QEMU has ended, which readers learn from the end that follows.
    writev: (writes, done) => void toGuest.write(Buffer.concat(writes.map(({ chunk }) => chunk)), () => done()),
    final: (done) => void toGuest.end(() => done()),
    destroy(error, done) {
      toGuest.destroy();
      fromGuest.destroy();
      done(error);
    },
  });
  fromGuest.on("data", (chunk) => channel.push(chunk) || fromGuest.pause());
  fromGuest.on("close", () => channel.push(null));
  return channel;
}
