import { StringDecoder } from "node:string_decoder";
import { createParser } from "eventsource-parser";
import { parseJson } from "../../core/json.js";
import { tokensOf } from "../headers.js";
import type { Body, Reply } from "../messages.js";
import { type Claim, decompress } from "./bodies.js";
import { MAX_REPLY_BYTES } from "./limits.js";
import type { ApiName } from "./routes.js";
import { readUsage, StreamUsage, type Usage } from "./usage.js";

/** What a call came to: its usage, nothing at all, or something that could not be read. */
export type Bill = Usage | "free" | "unknown";

interface Reader {
  push(chunk: Buffer): void;
  end(): void;
  bill(): Bill;
}

/** A time-out, or a proxy's failure, may come after the provider has done the work. */
const isRefusal = (status: number) =>
  (status >= 300 && status < 500 && status !== 408 && status !== 499) || [500, 501, 503, 529].includes(status);

function readStream(api: ApiName): Reader {
  const stream = new StreamUsage(api);
  const decoder = new StringDecoder();
  let hasOverflowed = false;
  const parser = createParser({
    maxBufferSize: MAX_REPLY_BYTES,
    onEvent: ({ data }) => stream.push(data),
    onError: ({ type }) => {
      hasOverflowed ||= type === "max-buffer-size-exceeded";
    },
  });
  return {
    push: (chunk) => void (hasOverflowed || parser.feed(decoder.write(chunk))),
    end: () => void (hasOverflowed || stream.end()),
    bill: () => stream.usage ?? (stream.isFree && !hasOverflowed ? "free" : "unknown"),
  };
}

function readWhole(api: ApiName, claim: Claim): Reader {
  let chunks: Buffer[] | undefined = [];
  let bytes = 0;
  return {
    push(chunk) {
      bytes += chunk.length;
      if (chunks && bytes <= MAX_REPLY_BYTES && claim(chunk.length)) chunks.push(chunk);
      else chunks = undefined;
    },
    end() {},
    // JSON that was cut short does not parse.
    bill: () => (chunks && readUsage(api, parseJson(Buffer.concat(chunks).toString()))) ?? "unknown",
  };
}

export interface Watch {
  readonly api: ApiName;
  readonly askedForStream: boolean;
  readonly claim: Claim;
  /** The body has been read, or has broken off. Not called if nobody reads it. */
  onOver(): void;
}

/** The reply, to be passed on as it arrives, and what it has shown of the bill so far. */
export function watchReply(reply: Reply, watch: Watch): { reply: Reply; bill(): Bill } {
  if (isRefusal(reply.status)) return { reply, bill: () => "free" };
  const plain = reply.body && decompress(reply.headers, reply.body);
  if (!plain) return { reply, bill: () => "unknown" };

  const [type = ""] = tokensOf(reply.headers, "content-type");
  const isStream = type.startsWith("text/event-stream") || (watch.askedForStream && !type.includes("json"));
  const reader = isStream ? readStream(watch.api) : readWhole(watch.api, watch.claim);
  async function* relay(body: Body): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of body) {
        // First, as a client may hang up the moment that it has the last event.
        reader.push(chunk);
        yield chunk;
      }
      reader.end();
    } finally {
      watch.onOver();
    }
  }
  return { reply: { ...reply, headers: plain.headers, body: relay(plain.body) }, bill: reader.bill };
}
