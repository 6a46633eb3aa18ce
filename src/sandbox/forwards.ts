import type { Duplex } from "node:stream";
import { GATEWAY_ADDRESS, type Guest } from "../core/guest.js";
import { GuestConnection } from "./connection.js";
import { MAX_CONNECTIONS } from "./limits.js";
import { type Link, sandboxFailed, whileLinked } from "./link.js";

interface Listener {
  readonly accept: (connection: Duplex) => void;
  readonly connections: Set<Duplex>;
}

export function createForwarder(link: Link): Guest["forward"] {
  const { client, lost } = link;
  const listeners = new Map<number, Listener>();
  const closeAll = ({ connections }: Listener) => {
    for (const connection of connections) connection.destroy();
  };
  lost.addEventListener("abort", () => listeners.forEach(closeAll));

  client.on("tcp connection", ({ destPort }, open, refuse) => {
    const listener = listeners.get(destPort);
    if (listener === undefined || listener.connections.size >= MAX_CONNECTIONS) return refuse();
    const connection = new GuestConnection(open());
    listener.connections.add(connection);
    connection.on("close", () => listener.connections.delete(connection));
    listener.accept(connection);
  });

  return async (port, accept) => {
    const refusal = sandboxFailed(`Could not listen on port ${port} in the sandbox.`);
    if (listeners.has(port)) throw refusal;
    const listener = { accept, connections: new Set<Duplex>() };
    listeners.set(port, listener);
    try {
      await whileLinked<void>(link, undefined, (resolve, reject) => {
        client.forwardIn(GATEWAY_ADDRESS, port, (error) => (error ? reject(refusal) : resolve()));
      });
    } catch (error) {
      listeners.delete(port);
      throw error;
    }
    return {
      async [Symbol.asyncDispose]() {
        if (listeners.get(port) !== listener) return;
        listeners.delete(port);
        closeAll(listener);
        // Not awaited, so a hung sandbox cannot hold up clean-up. Later requests queue behind this one.
        if (!lost.aborted) client.unforwardIn(GATEWAY_ADDRESS, port, () => {});
      },
    };
  };
}
