import { setMaxListeners } from "node:events";
import { Socket } from "node:net";
import type { Duplex } from "node:stream";
import type { StreamProtocol } from "../../policy/protocols.js";
import { Audit } from "./audit.js";
import { Credentials } from "./credentials.js";
import { exchange, type Pipeline } from "./exchange.js";
import type { GatewayOptions } from "./gateway.js";
import { closeIfHalfClosedAndSilent } from "./half-closed.js";
import { type Handlers, serveHttp1 } from "./http1.js";
import { serveHttp2 } from "./http2.js";
import { MAX_CONNECTIONS, MAX_OPEN_HTTP1_REQUESTS, MAX_OPEN_REQUESTS } from "./limits.js";
import type { StreamTarget } from "./listeners.js";
import { deny, type Incoming } from "./messages.js";
import { PROTOCOLS } from "./protocols/index.js";
import type { ServeStream } from "./protocols/protocol.js";
import { HttpProtocols } from "./protocols/serve-http.js";
import { StreamRecord } from "./protocols/stream-record.js";
import { Sweeper } from "./sweeper.js";
import { terminateTls } from "./tls.js";
import { UpstreamClient } from "./upstream/client.js";

const TLS_HANDSHAKE_RECORD = 0x16;

/** The working part of a gateway, loaded when its first connection arrives. */
export class Service {
  readonly #options: GatewayOptions;
  readonly #pipeline: Pipeline;
  readonly #exchanges = new Map<Incoming, Promise<void>>();
  readonly #streams = new Set<Promise<void>>();
  readonly #protocols = new Map<StreamProtocol, ServeStream>();
  readonly #stopping = new AbortController();
  /** Each starts an HTTP/1.1 request that waits its turn. */
  readonly #waiting: (() => void)[] = [];
  #http1Count = 0;
  #streamCount = 0;

  constructor(options: GatewayOptions, onJournalFailure: () => void) {
    const { policy, broker, record, intercept, traffic, asker } = options;
    const credentials = new Credentials(policy, broker);
    const audit = new Audit(record, (text) => credentials.scrubber.redact(text), onJournalFailure);
    const sweeper = new Sweeper(() => this.#exchanges.size);
    this.#options = options;
    const [upstream, protocols] = [new UpstreamClient(options), new HttpProtocols()];
    this.#pipeline = { policy, credentials, audit, sweeper, intercept, traffic, upstream, protocols, asker };
    setMaxListeners(MAX_CONNECTIONS, this.#stopping.signal);
  }

  serve(connection: Duplex, port: number, stream: StreamTarget | undefined): void {
    if (stream) this.#serveStream(connection, port, stream);
    else this.#serveWeb(connection, port);
  }

  /** The first byte tells TLS from plain HTTP, as rules may name one port for both. */
  #serveWeb(connection: Duplex, port: number): void {
    connection.once("readable", () => {
      const first: Buffer | null = connection.read();
      if (first === null) return void connection.destroy();
      connection.unshift(first);
      // By the next tick, the stream has noticed that nobody waits for `readable`, and will flow.
      process.nextTick(() => {
        if (connection.destroyed) return;
        if (first[0] === TLS_HANDSHAKE_RECORD) return this.#serveTls(connection, port);
        if (connection instanceof Socket) closeIfHalfClosedAndSilent(connection);
        serveHttp1(connection, { protocol: "http", port }, this.#handlers("", port));
      });
    });
  }

  /** Nothing more is sent to any host once this returns. */
  stop(): void {
    this.#stopping.abort(new Error("the phase ended"));
    this.#pipeline.upstream.close();
    for (const incoming of this.#exchanges.keys()) incoming.drop();
  }

  /** Resolves when every request has been journalled. */
  async settle(): Promise<void> {
    await Promise.all([...this.#exchanges.values(), ...this.#streams]);
  }

  #serveStream(connection: Duplex, port: number, stream: StreamTarget): void {
    if (connection.destroyed) return;
    const { authority, broker, traffic } = this.#options;
    const stopped = this.#stopping.signal;
    const record = new StreamRecord(
      { ...stream, port, connection: ++this.#streamCount },
      this.#pipeline.audit,
      traffic,
    );
    const serve =
      this.#protocols.get(stream.protocol) ??
      PROTOCOLS[stream.protocol]({ ...this.#pipeline, authority, broker, stopped });
    this.#protocols.set(stream.protocol, serve);
    const finished = serve(connection, record).finally(() => this.#streams.delete(finished));
    this.#streams.add(finished);
  }

  #serveTls(connection: Duplex, port: number): void {
    terminateTls(connection, this.#options.authority, {
      onSecure: (socket, serverName) => {
        const serve = socket.alpnProtocol === "h2" ? serveHttp2 : serveHttp1;
        serve(socket, { protocol: "https", port, serverName }, this.#handlers(serverName, port));
      },
      onRefused: (serverName, reason) => this.#refuse(serverName, port, reason),
    });
  }

  #handlers(host: string, port: number): Handlers {
    return {
      onRequest: (incoming) => this.#answer(incoming),
      onMalformed: (reason) => this.#refuse(host, port, `a request was refused, as ${reason}`),
    };
  }

  #refuse(host: string, port: number, reason: string): void {
    if (!this.#stopping.signal.aborted) this.#pipeline.audit.refuseConnection(host, port, reason);
  }

  async #exchangeInTurn(incoming: Incoming): Promise<void> {
    if (this.#exchanges.size >= MAX_OPEN_REQUESTS)
      return exchange(this.#pipeline, incoming, deny(`${MAX_OPEN_REQUESTS} requests are already open`, 429));
    if (incoming.version === 2) return exchange(this.#pipeline, incoming);
    if (++this.#http1Count > MAX_OPEN_HTTP1_REQUESTS) await new Promise<void>((start) => this.#waiting.push(start));
    await exchange(this.#pipeline, incoming);
    this.#http1Count--;
    this.#waiting.shift()?.();
  }

  async #answer(incoming: Incoming): Promise<void> {
    if (this.#stopping.signal.aborted) return incoming.drop();
    const finished = this.#exchangeInTurn(incoming);
    this.#exchanges.set(incoming, finished);
    await finished;
    this.#exchanges.delete(incoming);
  }
}
