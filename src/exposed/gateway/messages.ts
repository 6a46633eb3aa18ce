import { once } from "node:events";
import type { Writable } from "node:stream";
import type { CanonicalHost } from "../../policy/hosts.js";
import type { Protocol } from "../../policy/network.js";
import type { NetworkRequest } from "../../policy/network-decisions.js";
import { readQuery } from "../../policy/query-credentials.js";
import type { Credentialed } from "./credentials.js";
import type { HeaderList } from "./headers.js";

/** Read once, as fast as the other side takes it. It throws if it breaks off. */
export type Body = AsyncIterable<Buffer> | Iterable<Buffer>;

/** What is known of a connection from the sandbox before any request. */
export interface Entrance {
  readonly protocol: Protocol;
  readonly port: number;
  /** The TLS server name. */
  readonly serverName?: CanonicalHost;
}

/** A request as the sandbox sent it, in either version of HTTP. Nothing in it has been checked. */
export interface Incoming {
  readonly entrance: Entrance;
  readonly version: 1 | 2;
  readonly method: string;
  readonly target: string;
  /** With HTTP/2's pseudo-headers. */
  readonly headers: HeaderList;
  readonly isWebSocket: boolean;
  /** For a WebSocket, what the client sends after the upgrade. */
  readonly body: Body | undefined;
  /** Known once the body has been read. */
  trailers(): HeaderList;
  /** Aborts when the client has gone, or the exchange is over. */
  readonly signal: AbortSignal;
  respond(reply: Reply): Promise<void>;
  /** Ends the exchange so that the client sees a failure, not a short reply. */
  drop(): void;
}

/** A well-formed request for one canonical host. */
export interface Request extends NetworkRequest, Pick<Incoming, "version" | "isWebSocket" | "body"> {
  /** As sent, with its `?`, or empty. */
  readonly query: string;
  /** End-to-end only, and without `host`. */
  readonly headers: HeaderList;
  /** Set where the gateway wrote the body. The client's trailers are then dropped, so none can fail a delivered request. */
  readonly rewritten?: {
    /** Called once nothing can refuse the body, and before it leaves. */
    onSending(): void;
  };
  /** Set where the credential is a signature, which must be made of the request as it finally is. */
  readonly signing?: {
    /** Its path and body are a stored object's, whatever they look like. */
    readonly holdsStoredData: boolean;
    /** The names of the secrets that will sign it. */
    readonly used: readonly string[];
    sign(request: Request): Promise<Credentialed>;
  };
}

export interface Reply {
  readonly status: number;
  readonly headers: HeaderList;
  /** After status 101, the host's WebSocket frames. */
  readonly body: Body | undefined;
  /** Known once the body has been read. */
  trailers(): HeaderList;
}

export interface Denial {
  readonly verdict: "deny";
  readonly reason: string;
  readonly suggestion?: string;
  /** The default is 403. */
  readonly status?: number;
}

/**
 * Stands between an allowed request and its host, and may change, delay or refuse it. It never sees a real secret: `send`
 * adds them, and scrubs the reply. The signal aborts when the client has gone or the exchange is over.
 */
export type Interceptor = (
  request: Request,
  send: (request: Request) => Promise<Reply | Denial>,
  signal: AbortSignal,
) => Promise<Reply | Denial>;

/** The reason with which a finished exchange's signal aborts. Node's default would cost each one a stack trace. */
export const EXCHANGE_OVER = Object.freeze(new Error("the exchange is over"));

export const deny = (reason: string, status = 403): Denial => ({ verdict: "deny", reason, status });

/** Carries a denial out of a stream or a connection pool. */
export class Refusal extends Error {
  constructor(readonly denial: Denial) {
    super(denial.reason);
  }
}

/** A request's connection or stream broke. Every other failure is the gateway's or the client's doing. */
export class Disconnection extends Error {
  constructor(
    message: string,
    /** False if the gateway, or another request on the same connection, may have caused it. */
    readonly isHostsFault: boolean,
  ) {
    super(message);
  }
}

export const isDenial = (value: object): value is Denial => "verdict" in value && value.verdict === "deny";

/** Servers differ on whether `;` parts parameters, so here it does. */
export const parametersOf = ({ query }: Request): URLSearchParams => readQuery(query);

export function textReply(status: number, text: string): Reply {
  const body = Buffer.from(text);
  const headers: HeaderList = [
    ["content-type", "text/plain; charset=utf-8"],
    ["content-length", String(body.length)],
    ["x-content-type-options", "nosniff"],
  ];
  return { status, headers, body: [body], trailers: () => [] };
}

/** Copies with backpressure, and leaves the destination open for trailers. */
export async function pump(body: Body | undefined, destination: Writable, signal: AbortSignal): Promise<void> {
  for await (const chunk of body ?? []) {
    signal.throwIfAborted();
    if (chunk.length > 0 && !destination.write(chunk)) await once(destination, "drain", { signal });
  }
}

/** Stops waiting for work that cannot itself be stopped. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort, { once: true });
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
