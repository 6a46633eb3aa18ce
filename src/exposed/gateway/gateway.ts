import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { Secret } from "../../base/secret.js";
import type { NetworkPolicy } from "../../policy/network.js";
import { STREAM_PROTOCOLS } from "../../policy/protocols.js";
import type { Broker } from "../../secrets/broker.js";
import type { UpstreamSettings } from "../../spec/grant/access.js";
import type { Asker } from "./asking.js";
import type { SendEvent } from "./audit.js";
import type { Authority } from "./authority.js";
import { Connection } from "./connection.js";
import { MAX_BACKED_UP_CONNECTIONS, MAX_CONNECTIONS } from "./limits.js";
import { type Entrances, planEntrances, type StreamTarget } from "./listeners.js";
import type { Interceptor } from "./messages.js";
import type { Service } from "./service.js";
import type { TrafficMeter } from "./traffic.js";

/** Every address of a name. */
export type Resolve = (host: string) => Promise<readonly string[]>;
/** Connects to an address, never a name. Gives up when the signal aborts before it has connected. */
export type Dial = (address: string, port: number, signal: AbortSignal) => Promise<Socket>;

export type PhaseSecrets = Pick<Broker, "secrets" | "issued" | "values">;

export interface GatewayOptions {
  readonly authority: Authority;
  /** Its `allow` may grow while the gateway is open. */
  readonly policy: NetworkPolicy;
  readonly broker?: PhaseSecrets | undefined;
  readonly upstream: Omit<UpstreamSettings, "proxyFor"> & {
    proxyFor?(host: string, port: number, isPlainHttp: boolean): Promise<Secret | undefined> | Secret | undefined;
  };
  /** If it fails, the gateway drops every connection and takes no more. */
  readonly record: SendEvent;
  /** Asked before anything is sent. */
  readonly traffic?: TrafficMeter | undefined;
  readonly intercept?: Interceptor | undefined;
  readonly asker?: Asker | undefined;
  readonly resolve: Resolve;
  readonly dial?: Dial | undefined;
  /** Called once the first connection has loaded the code that serves it. */
  readonly onLoaded?: (() => void) | undefined;
}

/** One phase's way out. Disposing closes every connection, and has journalled every request when it resolves. */
export interface Gateway extends Entrances, AsyncDisposable {
  /** Takes over a connection that the sandbox made to the listener with this port and target. */
  accept(connection: Duplex, port: number, stream?: StreamTarget): void;
}

export function openGateway(options: GatewayOptions): Gateway {
  const connections = new Set<Duplex>();
  const backedUp = new Set<Connection>();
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
    options.onLoaded?.();
  };
  const refuseExcess = async (host: string, port: number, reason: string) => {
    try {
      await options.record({ type: "net.connect", verdict: "deny", host, port, reason });
    } catch {
      stop();
    }
  };

  const wrap = (inner: Duplex, port: number, stream: StreamTarget | undefined) => {
    const connection: Connection = new Connection(inner, {
      keepsHalves: stream !== undefined && STREAM_PROTOCOLS[stream.protocol].isOpaque,
      onBacklog(isBackedUp) {
        if (!isBackedUp) backedUp.delete(connection);
        else if (backedUp.add(connection).size > MAX_BACKED_UP_CONNECTIONS) {
          void refuseExcess(
            stream?.host ?? "",
            port,
            `${MAX_BACKED_UP_CONNECTIONS} uploads are already waiting for their hosts`,
          );
          connection.destroy();
        }
      },
    });
    return connection;
  };

  return {
    ...planEntrances(options.policy),
    accept(inner, port, stream) {
      const host = stream?.host ?? "";
      // On a real socket, TLS runs with no JavaScript in between, and the kernel holds what waits.
      const connection = inner instanceof Socket && !stream ? inner.on("error", () => {}) : wrap(inner, port, stream);
      if (stopped || connections.size >= MAX_CONNECTIONS) {
        if (!stopped) void refuseExcess(host, port, `${MAX_CONNECTIONS} connections are already open`);
        connection.destroy();
        return;
      }
      connections.add(connection);
      connection.once("close", () => connections.delete(connection));
      loading ??= load();
      // Disposal reports a failure to load.
      loading.then(() => service?.serve(connection, port, stream), stop);
    },
    async [Symbol.asyncDispose]() {
      stop();
      await loading;
      await service?.settle();
    },
  };
}
