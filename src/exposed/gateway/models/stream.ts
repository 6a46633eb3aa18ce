import { parseJson } from "../../../base/json.js";
import { fieldOf, isObject, isSet, itemsOf, type JsonObject } from "./json.js";
import type { ApiName } from "./routes.js";
import { readUsage, type Usage } from "./usage.js";

/** A provider sends these whether or not the model has begun. Any other event is taken for output. */
const BOOKKEEPING = /^(message_start|ping|keepalive|error|response\.(created|queued|in_progress|metadata|failed))$/;
const LAST_EVENT = /^(message_stop|response\.(completed|incomplete))$/;

/** Of the text in an event's delta, wherever in it the API puts that. */
function bytesOfText(delta: unknown, depth = 0): number {
  if (typeof delta === "string") return Buffer.byteLength(delta);
  if (typeof delta !== "object" || delta === null || depth > 4) return 0;
  const values = Object.entries(delta).filter(([name]) => name !== "type");
  return values.reduce((sum, [, value]) => sum + bytesOfText(value, depth + 1), 0);
}

/** Follows a stream's events. */
export class StreamProgress {
  /** Not set before the provider's last word on it. */
  usage: Usage | undefined;
  /** What the provider reported as it began. */
  opening: Usage | undefined;
  hasOutput = false;
  textBytes = 0;
  /** The provider's own account of why it gave up. */
  error: unknown;
  /** The last event has come, whether it told of success or of failure. */
  isOver = false;
  #running: JsonObject = {};
  #provisional: Usage | undefined;

  constructor(private readonly api: ApiName) {}

  push(data: string): void {
    if (data === "[DONE]") {
      this.isOver = true;
      this.end();
      return;
    }
    const event = parseJson(data);
    if (!isObject(event)) {
      this.hasOutput = true;
      return;
    }
    const type = typeof event.type === "string" ? event.type : "";
    if (type === "error" || isSet(event.error)) this.error = isSet(event.error) ? event.error : event;
    else if (!BOOKKEEPING.test(type) || isSet(fieldOf(event.response, "output"))) this.hasOutput = true;
    for (const piece of [event, ...itemsOf(event.choices)]) this.textBytes += bytesOfText(fieldOf(piece, "delta"));
    this.isOver ||= LAST_EVENT.test(type);
    if (this.api === "messages") this.#pushMessages(event);
    else if (this.api === "chat") this.#pushChat(event);
    else if (this.api === "gemini") this.#pushGemini(event);
    else this.#pushResponses(event);
  }

  /** The stream ended as it should. */
  end(): void {
    this.usage ??= this.#provisional;
  }

  #pushMessages(event: JsonObject): void {
    const given = event.type === "message_start" ? fieldOf(event.message, "usage") : event.usage;
    if (isObject(given)) {
      // Each figure is a running total, and null means "as before".
      const figures = Object.entries(given).filter(([, value]) => value !== null);
      this.#running = { ...this.#running, ...Object.fromEntries(figures) };
      const usage = readUsage("messages", { usage: this.#running });
      if (event.type === "message_start") this.opening = usage;
      if (event.type === "message_delta" && typeof given.output_tokens === "number") this.#provisional = usage;
    }
    if (event.type === "message_stop" || isSet(fieldOf(event.delta, "stop_reason"))) this.usage = this.#provisional;
  }

  #pushChat(event: JsonObject): void {
    if (!isSet(event.usage)) return;
    this.#provisional = readUsage("chat", event);
    // Some servers put a running total in every chunk.
    this.usage = isSet(event.choices) ? undefined : this.#provisional;
  }

  /** Each event has a running total, which is whole only once the answer has ended. */
  #pushGemini(event: JsonObject): void {
    const candidates = itemsOf(event.candidates);
    const parts = candidates.flatMap((candidate) => itemsOf(fieldOf(fieldOf(candidate, "content"), "parts")));
    this.textBytes += bytesOfText(parts);
    this.isOver ||= candidates.some((candidate) => isSet(fieldOf(candidate, "finishReason")));
    this.isOver ||= isSet(fieldOf(event.promptFeedback, "blockReason"));
    const usage = readUsage("gemini", event);
    if (this.isOver) this.usage = usage ?? this.usage;
    else this.opening ??= usage;
  }

  #pushResponses({ type, response }: JsonObject): void {
    if (type === "response.failed") {
      this.error = fieldOf(response, "error") ?? this.error ?? {};
      this.isOver = true;
    }
    if (this.isOver) this.usage ??= readUsage("responses", response);
  }
}
