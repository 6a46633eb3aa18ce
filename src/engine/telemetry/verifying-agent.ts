import { Agent } from "node:https";
import type { Duplex } from "node:stream";
import { type ConnectionOptions, connect } from "node:tls";
import { EXPORT_TIMEOUT_MS } from "./limits.js";

/**
 * Gives a request its socket only once the certificate is verified. Node's own agent queues the request during the
 * handshake, and a thread that is ended just then sends it without the check.
 */
export class VerifyingAgent extends Agent {
  override createConnection(options: object, done?: (error: Error | null, socket: Duplex) => void): undefined {
    const socket = connect({ ...(options as ConnectionOptions), rejectUnauthorized: true });
    const timer = setTimeout(() => socket.destroy(new Error("The TLS handshake timed out")), EXPORT_TIMEOUT_MS);
    const settle = (error?: Error) => {
      clearTimeout(timer);
      socket.off("error", settle);
      done?.(error ?? null, socket);
    };
    socket.once("error", settle).once("secureConnect", settle);
  }
}
