import { StringDecoder } from "node:string_decoder";
import { createParser } from "eventsource-parser";
import { parseJson } from "../../../base/json.js";
import type { Claim } from "../buffer-pool.js";
import { decompress } from "../encodings.js";
import { tokensOf } from "../headers.js";
import { type Body, Disconnection, type Reply } from "../messages.js";
import { isEventStream } from "../protocols/aws/event-stream.js";
import { BedrockEvents } from "./bedrock-events.js";
import { fieldOf } from "./json.js";
import { MAX_REPLY_BYTES } from "./limits.js";
import type { ApiName } from "./routes.js";
import { StreamProgress } from "./stream.js";
import { readUsage, type Usage } from "./usage.js";

/** A call that stopped before the provider's last word on its usage. */
export interface Unfinished {
  /**
   * `error`: the host said that it failed. `cut`: it broke off. `lost`: the connection broke, perhaps by the sandbox's
   * doing. `client`: the sandbox or the gateway stopped reading, and the host may still be at work.
   */
  readonly endedBy: "error" | "cut" | "lost" | "client";
  readonly opening?: Usage | undefined;
  readonly hasOutput?: boolean;
  readonly textBytes?: number;
}

/** Only what is known to be the host's doing counts as its failure. */
export function blameFor(error: unknown): Unfinished["endedBy"] {
  if (!(error instanceof Disconnection)) return "client";
  return error.isHostsFault ? "cut" : "lost";
}

/** What a call came to: its usage, a part of its work, nothing at all, or something that could not be read. */
export type Bill = Usage | Unfinished | "free" | "unknown";

/** What a reply has shown so far. */
export interface Shown {
  bill(): Bill;
  /** The provider's account of a failure, from the body of an error or from inside a stream. */
  error(): unknown;
  /** Whether the reply holds anything that the client could use. */
  hasOutput(): boolean;
}

interface Reader extends Shown {
  push(chunk: Buffer): void;
  end(how: "whole" | Unfinished["endedBy"]): void;
}

/** A time-out, or a proxy's failure, may come after the provider has done the work. */
const isRefusal = (status: number) =>
  (status >= 300 && status < 500 && status !== 408 && status !== 499) || [500, 501, 503, 529].includes(status);

function readStream(api: ApiName, decoder: { write(chunk: Buffer): string }): Reader {
  const stream = new StreamProgress(api);
  let hasOverflowed = false;
  let hasEvents = false;
  let hasBytes = false;
  let ending: Unfinished["endedBy"] | undefined;
  const parser = createParser({
    maxBufferSize: MAX_REPLY_BYTES,
    onEvent({ data }) {
      hasEvents = true;
      stream.push(data);
    },
    onError({ type }) {
      hasOverflowed ||= type === "max-buffer-size-exceeded";
    },
  });
  return {
    push(chunk) {
      hasBytes ||= chunk.length > 0;
      if (!hasOverflowed) parser.feed(decoder.write(chunk));
      // Codex ends its run on this error. It takes a stream that breaks off for what it is: a reason to try again.
      if (api === "responses" && stream.isOver && fieldOf(stream.error, "code") === "server_is_overloaded") {
        throw new Error("the provider is overloaded");
      }
    },
    end(how) {
      ending = how === "whole" ? "cut" : how;
      if (how === "whole" && !hasOverflowed) stream.end();
    },
    bill() {
      const { usage, opening, hasOutput, textBytes, error, isOver } = stream;
      if (usage) return usage;
      if (hasOverflowed || (hasBytes && !hasEvents) || (isOver && error === undefined)) return "unknown";
      const endedBy = error !== undefined ? "error" : (ending ?? "client");
      // With no event at all, it may be the decoding that failed, and not the provider.
      return { endedBy, opening, hasOutput: hasOutput || !hasEvents, textBytes };
    },
    error: () => stream.error,
    hasOutput: () => stream.hasOutput || hasOverflowed || (hasBytes && !hasEvents && ending !== undefined),
  };
}

function readWhole(claim: Claim, billFor: (json: () => unknown) => Bill, hasOutput: boolean): Reader {
  let chunks: Buffer[] | undefined = [];
  let bytes = 0;
  // JSON that was cut short does not parse.
  const json = () => chunks && parseJson(Buffer.concat(chunks).toString());
  return {
    push(chunk) {
      bytes += chunk.length;
      if (chunks && bytes <= MAX_REPLY_BYTES && claim(chunk.length)) chunks.push(chunk);
      else chunks = undefined;
    },
    end() {},
    bill: () => billFor(json),
    error: () => (hasOutput ? undefined : fieldOf(json(), "error")),
    hasOutput: () => hasOutput,
  };
}

export interface Watch {
  readonly api: ApiName;
  readonly askedForStream: boolean;
  readonly claim: Claim;
  /** The body has been read, or has broken off. Not called if nobody reads it. */
  onOver(): void;
}

function billOfStatus(status: number): Bill | undefined {
  if (isRefusal(status)) return "free";
  return status >= 400 ? { endedBy: "cut" } : undefined;
}

function readerFor({ status, headers }: Reply, { api, askedForStream, claim }: Watch): Reader {
  const failed = billOfStatus(status);
  if (failed) return readWhole(claim, () => failed, false);
  if (isEventStream(headers)) return readStream(api, new BedrockEvents());
  const [type = ""] = tokensOf(headers, "content-type");
  if (type.startsWith("text/event-stream") || (askedForStream && !type.includes("json")))
    return readStream(api, new StringDecoder());
  return readWhole(claim, (json) => readUsage(api, json()) ?? "unknown", true);
}

/** The reply, to be passed on as it arrives. One that cannot be watched is given back as it is. */
export function watchReply(reply: Reply, watch: Watch): Shown & { readonly reply: Reply } {
  const plain = reply.body && decompress(reply.headers, reply.body);
  if (!plain) {
    const failed = billOfStatus(reply.status);
    return { reply, bill: () => failed ?? "unknown", error() {}, hasOutput: () => !failed };
  }
  const reader = readerFor(reply, watch);
  async function* passOn(body: Body): AsyncGenerator<Buffer> {
    try {
      for await (const chunk of body) {
        // First, as a client may hang up the moment that it has the last event.
        reader.push(chunk);
        yield chunk;
      }
      reader.end("whole");
    } catch (error) {
      reader.end(blameFor(error));
      throw error;
    } finally {
      watch.onOver();
    }
  }
  return { ...reader, reply: { ...reply, headers: plain.headers, body: passOn(plain.body) } };
}
