import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Broker } from "../broker/broker.js";
import type { Recorder } from "../core/events.js";
import { DEFAULT_PORTS, type NetworkPolicy } from "../policy/network.js";
import type { UpstreamSettings } from "../task/access.js";
import type { Authority } from "./authority.js";
import { Connection } from "./connection.js";
import { MAX_CONNECTIONS } from "./limits.js";
import type { Inspector } from "./messages.js";
import type { Service } from "./service.js";

/** Every address of a name. */
export type Resolve = (host: string) => Promise<readonly string[]>;
/** Connects to an address, never a name. Gives up when the signal aborts before it has connected. */
export type Dial = (address: string, port: number, signal: AbortSignal) => Promise<Socket>;

export interface GatewayOptions {
  readonly authority: Authority;
  readonly policy: NetworkPolicy;
  readonly broker?: Broker | undefined;
  readonly upstream: UpstreamSettings;
  /** If it throws, the gateway drops every connection and takes no more. */
  readonly record: Recorder;
  readonly inspect?: Inspector | undefined;
  readonly resolve?: Resolve | undefined;
  readonly dial?: Dial | undefined;
}

/** One phase's way out. Disposing closes every connection, and has journalled every request when it resolves. */
export interface Gateway extends AsyncDisposable {
  /** The ports to forward from the sandbox. */
  readonly ports: readonly number[];
  /** Takes over a connection that the sandbox made to this port. */
  accept(connection: Duplex, port: number): void;
}

export function openGateway(options: GatewayOptions): Gateway {
  const connections = new Set<Connection>();
  let loading: Promise<void> | undefined;
  let service: Service | undefined;
  let stopped = false;

  const stop = () => {
    stopped = true;
    service?.stop();
    for (const connection of connections) connection.destroy();
  };
  const load = async () => {
    const { Service } = await import("./service.js");
    service = new Service(options, stop);
  };
  const refuseExcess = (port: number) => {
    const reason = `${MAX_CONNECTIONS} connections are already open`;
    try {
      options.record({ type: "net.connect", verdict: "deny", host: "", port, reason });
    } catch {
      stop();
    }
  };

  return {
    ports: [...new Set([DEFAULT_PORTS.http, DEFAULT_PORTS.https, ...options.policy.allow.map(({ port }) => port)])],
    accept(stream, port) {
      const connection = new Connection(stream);
      if (stopped || connections.size >= MAX_CONNECTIONS) {
        if (!stopped) refuseExcess(port);
        connection.destroy();
        return;
      }
      connections.add(connection);
      connection.once("close", () => connections.delete(connection));
      loading ??= load();
      // Disposal reports a failure to load.
      loading.then(() => service?.serve(connection, port), stop);
    },
    async [Symbol.asyncDispose]() {
      stop();
      await loading;
      await service?.settle();
    },
  };
}
