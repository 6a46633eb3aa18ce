import type { Scrubber } from "../../secrets/scrubber.js";
import { DECODERS, decompress, encodingOf } from "./encodings.js";
import { type HeaderList, tokensOf, valuesOf, withHeader, without } from "./headers.js";
import type { Body, Reply } from "./messages.js";
import { isEventStream, scrubEventStream } from "./protocols/aws/event-stream.js";
import { scrubGrpcMessages, scrubWebSocketFrames } from "./scrub-frames.js";

/** With ranges, a secret could be fetched a byte at a time. */
const RANGE_HEADER = /^(x[-_](ms|amz|goog)[-_]|if[-_]|request[-_])?range$/;
const WIDE_CHARSET = /;\s*charset\s*=\s*"?(utf-?(16|32)|ucs-?[24])/;

/** Asks for a whole reply, in an encoding that the gateway can read. */
export function askForScrubbableReply(headers: HeaderList): HeaderList {
  const readable = tokensOf(headers, "accept-encoding").filter((item) => DECODERS.has(item.replace(/\s*;.*/, "")));
  const plain = without(headers, "sec-websocket-extensions", "grpc-accept-encoding", "accept-charset");
  const whole = plain.filter(([name]) => !RANGE_HEADER.test(name));
  return withHeader(whole, "accept-encoding", readable.join(", ") || "identity");
}

/** The reply, decompressed and with no real value in it. Throws on one that cannot be read. */
export function scrubReply(reply: Reply, scrubber: Scrubber): Reply {
  const isEncoded = encodingOf(reply.headers) !== "";
  const headers = isEncoded ? without(reply.headers, "content-encoding", "content-length") : reply.headers;
  const body = reply.body && chooseScrubbing(reply)(decode(reply.headers, reply.body), scrubber);
  return withScrubbedHeaders({ ...reply, headers, body }, scrubber);
}

/** A store never puts a request's credentials in an object, so an object may come in ranges, and as it was stored. */
export function scrubStoredObject(reply: Reply, scrubber: Scrubber): Reply {
  if (reply.status !== 200 && reply.status !== 206) return scrubReply(reply, scrubber);
  return withScrubbedHeaders({ ...reply, body: reply.body && scrubBytes(reply.body, scrubber) }, scrubber);
}

function withScrubbedHeaders(reply: Reply, scrubber: Scrubber): Reply {
  const scrubText = (text: string) => scrubber.scrub(Buffer.from(text, "latin1")).toString("latin1");
  // A session cookie is a credential too, and a client that sent it back would be refused.
  const scrubHeaders = (headers: HeaderList): HeaderList =>
    without(headers, "set-cookie", "accept-ranges").map(([name, value]) => [scrubText(name), scrubText(value)]);
  return { ...reply, headers: scrubHeaders(reply.headers), trailers: () => scrubHeaders(reply.trailers()) };
}

const unreadable = (what: string) => new Error(`its reply ${what}, which cannot be checked for secrets`);

function chooseScrubbing({ status, headers }: Reply): (body: Body, scrubber: Scrubber) => Body {
  if (status === 206) throw unreadable("is partial");
  if (valuesOf(headers, "sec-websocket-extensions").length > 0) throw unreadable("uses a WebSocket extension");
  if (status === 101) return scrubWebSocketFrames;
  if (isEventStream(headers)) return scrubEventStream;
  const [type = ""] = tokensOf(headers, "content-type");
  if (WIDE_CHARSET.test(type)) throw unreadable("is in UTF-16 or UTF-32");
  return /^application\/grpc(-web)?($|[+;])/.test(type) ? scrubGrpcMessages : scrubBytes;
}

function decode(headers: HeaderList, body: Body): Body {
  const plain = decompress(headers, body);
  if (!plain) throw unreadable("has an encoding that was not asked for");
  return plain.body;
}

async function* scrubBytes(body: Body, scrubber: Scrubber): AsyncGenerator<Buffer> {
  const stream = scrubber.stream();
  for await (const chunk of body) yield stream.push(chunk);
  yield stream.flush();
}
