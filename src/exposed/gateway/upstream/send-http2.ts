import { type ClientHttp2Session, type ClientHttp2Stream, constants } from "node:http2";
import { endToEnd, fromRaw, type HeaderList, toOutgoing } from "../headers.js";
import { Disconnection, pump, type Reply } from "../messages.js";
import { authorityOf, type Call, StaleConnectionError } from "./call.js";

/** Tells whether a stream's break can be laid to the host. */
export interface StreamWatch {
  onOpen(): void;
  onClose(): void;
  isUndisturbed(): boolean;
}

/** The caller has awaited `call.beforeSending`. */
export function sendHttp2(session: ClientHttp2Session, call: Call, watch: StreamWatch): Promise<Reply> {
  const { request, signal } = call;
  signal.throwIfAborted();
  const pseudoHeaders = {
    ":method": request.method,
    ":scheme": request.protocol,
    ":authority": authorityOf(request),
    ":path": request.path + request.query,
  };
  const stream = session.request(
    { ...pseudoHeaders, ...toOutgoing(request.headers) },
    { endStream: !request.body, waitForTrailers: Boolean(request.body) },
  );
  watch.onOpen();
  stream.once("close", watch.onClose);
  const failure = (Kind: typeof Disconnection, what: string) => {
    const message = `${what} (HTTP/2 code ${stream.rstCode})`;
    // Node resets with this code when a reply passes its limits, and a host when its client has misbehaved.
    const isOverLimit = stream.rstCode === constants.NGHTTP2_ENHANCE_YOUR_CALM;
    return isOverLimit ? new Error(message) : new Kind(message, watch.isUndisturbed());
  };
  // Not `close`, which would first end the request's body as if it were whole.
  const cancel = () => {
    if (!stream.readableEnded || !stream.writableEnded) stream.destroy(new Error("cancelled"));
    // One that was sent whole closes by itself. Destroying it first sends a reset, and hosts drop a client that sends many.
    else if (request.body && !stream.sentTrailers) stream.destroy();
  };
  signal.addEventListener("abort", cancel, { once: true });
  let bodyFailure: unknown;
  if (request.body) {
    const stopSending = (error: unknown) => {
      // A host may reply in full and then stop listening.
      if (stream.closed) return;
      bodyFailure = error;
      cancel();
    };
    pump(request.body, stream, signal).then(() => stream.end(), stopSending);
    stream.once("wantTrailers", async () => {
      try {
        stream.sendTrailers(toOutgoing(await call.trailers()));
      } catch (error) {
        stopSending(error);
      }
    });
  }

  let trailers: HeaderList = [];
  stream.once("trailers", (_headers, _flags, raw: string[] = []) => {
    trailers = endToEnd(fromRaw(raw));
  });
  return new Promise((resolve, reject) => {
    const fail = () => reject(bodyFailure ?? failure(StaleConnectionError, "it closed the stream"));
    stream.on("error", fail).once("close", fail);
    stream.once("response", (headers, flags, raw: string[] = []) => {
      stream.off("close", fail);
      const status = headers[":status"] ?? 0;
      const hasEnded = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;
      const isEmpty = hasEnded || request.method === "HEAD" || [204, 205, 304].includes(status);
      if (isEmpty) stream.resume();
      const body = isEmpty ? undefined : readBody(stream, () => failure(Disconnection, "the reply broke off"));
      resolve({ status, headers: endToEnd(fromRaw(raw)), body, trailers: () => trailers });
    });
  });
}

async function* readBody(stream: ClientHttp2Stream, brokeOff: () => Error): AsyncGenerator<Buffer> {
  try {
    yield* stream.iterator({ destroyOnReturn: false });
  } catch {
    throw brokeOff();
  }
  // Node ends a cancelled stream, and one whose connection was lost, as it does a whole one.
  if (stream.rstCode) throw brokeOff();
}
