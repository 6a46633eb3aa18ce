// Passes each message of a server's reply through a filter. Any reply may hold any message, as clients go by ids alone.
import { StringDecoder } from "node:string_decoder";
import { createParser, type EventSourceMessage } from "eventsource-parser";
import { parseJson } from "../../../../base/json.js";
import { decompress } from "../../encodings.js";
import { valuesOf, withHeader, without } from "../../headers.js";
import { type Body, isDenial, type Reply } from "../../messages.js";
import type { ProtocolCall } from "../http-protocol.js";
import { MAX_REPLY_BYTES } from "./limits.js";

export interface MessageFilter {
  /** Gives the same message, another in its place, or nothing to drop it. */
  pass(message: unknown): unknown;
  /** The oldest transport begins its stream with the URL to post to. */
  onEndpoint(url: string): void;
}

function filterText(text: string, filter: MessageFilter): string | undefined {
  const value = parseJson(text);
  if (value === undefined) return undefined;
  const messages = Array.isArray(value) ? value : [value];
  const kept = messages.map(filter.pass);
  if (kept.every((message, index) => message === messages[index])) return text;
  return JSON.stringify(Array.isArray(value) ? kept.filter(Boolean) : kept[0]);
}

function formatEvent({ event, id, data }: EventSourceMessage, filter: MessageFilter): string {
  if (event === "endpoint") filter.onEndpoint(data);
  // An empty event only carries an id to resume from.
  const kept = event === "endpoint" || data === "" ? data : filterText(data, filter);
  if (kept === undefined) return "";
  const fields = [
    event && `event: ${event}`,
    id !== undefined && `id: ${id}`,
    ...kept.split("\n").map((line) => `data: ${line}`),
  ];
  return `${fields.filter(Boolean).join("\n")}\n\n`;
}

export async function* filterEvents(
  body: Body,
  filter: MessageFilter,
  hold: ProtocolCall["hold"],
): AsyncGenerator<Buffer> {
  const decoder = new StringDecoder();
  let output = "";
  let heldBytes = 0;
  const parser = createParser({
    onEvent(event) {
      output += formatEvent(event, filter);
      hold(-heldBytes);
      heldBytes = 0;
    },
    // Comments keep an idle stream open.
    onComment() {
      output += ":\n";
    },
    onRetry(delayMs) {
      output += `retry: ${delayMs}\n`;
    },
  });
  for await (const chunk of body) {
    if (heldBytes + chunk.length > MAX_REPLY_BYTES)
      throw new Error(`an event of its reply has over ${MAX_REPLY_BYTES} bytes`);
    if (!hold(chunk.length)) throw new Error("the gateway holds too many replies at once");
    heldBytes += chunk.length;
    parser.feed(decoder.write(chunk));
    if (output !== "") yield Buffer.from(output);
    output = "";
  }
}

export const isEventStream = ({ headers }: Reply) =>
  /^text\/event-stream\s*(;|$)/i.test(valuesOf(headers, "content-type").join());

/** Throws on a successful reply that cannot be read. */
export async function filterReply(
  reply: Reply,
  filter: MessageFilter,
  call: Pick<ProtocolCall, "hold" | "read">,
): Promise<Reply> {
  if (reply.body === undefined) return reply;
  const plain = decompress(reply.headers, reply.body);
  if (!plain) throw new Error("its reply has an encoding that cannot be read");
  if (isEventStream(reply)) {
    return {
      ...reply,
      headers: without(plain.headers, "content-length"),
      body: filterEvents(plain.body, filter, call.hold),
    };
  }
  const bytes = await call.read(plain.body, MAX_REPLY_BYTES, "its reply");
  if (isDenial(bytes)) throw new Error(bytes.reason);
  const text = filterText(bytes.toString(), filter);
  // Clients show the text of a failure, and ignore that of a mere acceptance.
  const body = text === undefined && reply.status >= 300 ? bytes : Buffer.from(text ?? "");
  return { ...reply, headers: withHeader(plain.headers, "content-length", String(body.length)), body: [body] };
}
