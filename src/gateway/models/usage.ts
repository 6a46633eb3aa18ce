import * as z from "zod";
import type { TokenCounts } from "../../core/event-types/models.js";
import { parseJson } from "../../core/json.js";
import { fieldOf, isObject, isSet, type JsonObject } from "./json.js";
import type { ApiName } from "./routes.js";

export interface Usage {
  /** One for each time that a model was sampled. `model` is named where it may not be the call's own. */
  readonly samples: readonly { readonly counts: TokenCounts; readonly model?: string | undefined }[];
  readonly tier?: string | undefined;
  readonly searches?: number;
  /** Kept inside one country, for a surcharge. */
  readonly isRegional?: boolean;
}

const count = z.int().min(0);
const countOrNone = count.nullish().transform((value) => value ?? 0);

const anthropicSample = z.object({
  model: z.string().nullish(),
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: countOrNone,
  cache_creation_input_tokens: countOrNone,
  cache_creation: z.object({ ephemeral_1h_input_tokens: countOrNone }).nullish(),
});
const anthropicUsage = anthropicSample.extend({
  iterations: z.array(anthropicSample).nullish(),
  server_tool_use: z.object({ web_search_requests: countOrNone }).nullish(),
  inference_geo: z.string().nullish(),
});

function readAnthropic(value: unknown): Usage | undefined {
  const usage = anthropicUsage.safeParse(value).data;
  if (!usage) return undefined;
  const samples = (usage.iterations?.length ? usage.iterations : [usage]).map((sample) => {
    const cacheWrite1h = sample.cache_creation?.ephemeral_1h_input_tokens ?? 0;
    const counts = {
      input: sample.input_tokens,
      cacheRead: sample.cache_read_input_tokens,
      cacheWrite: Math.max(0, sample.cache_creation_input_tokens - cacheWrite1h),
      cacheWrite1h,
      output: sample.output_tokens,
    };
    return { counts, model: sample.model ?? undefined };
  });
  const searches = usage.server_tool_use?.web_search_requests ?? 0;
  return { samples, searches, isRegional: usage.inference_geo === "us" };
}

const openAiUsage = z.object({
  input: count,
  output: count,
  details: z.object({ cached_tokens: countOrNone, cache_write_tokens: countOrNone }).nullish(),
});

/** Here cached tokens are counted among the input. */
function readOpenAi(reply: unknown, inputName: string, outputName: string): Usage | undefined {
  const at = (name: string) => fieldOf(fieldOf(reply, "usage"), name);
  const given = { input: at(inputName), output: at(outputName), details: at(`${inputName}_details`) };
  const usage = openAiUsage.safeParse(given).data;
  if (!usage) return undefined;
  const { cached_tokens: cacheRead = 0, cache_write_tokens: cacheWrite = 0 } = usage.details ?? {};
  const input = usage.input - cacheRead - cacheWrite;
  if (input < 0) return undefined;
  const tier = fieldOf(reply, "service_tier");
  return {
    samples: [{ counts: { input, cacheRead, cacheWrite, cacheWrite1h: 0, output: usage.output } }],
    tier: typeof tier === "string" ? tier : undefined,
  };
}

/** From a whole reply. Gives nothing when it cannot be read. */
export function readUsage(api: ApiName, reply: unknown): Usage | undefined {
  if (api === "messages") return readAnthropic(fieldOf(reply, "usage"));
  if (api === "chat") return readOpenAi(reply, "prompt_tokens", "completion_tokens");
  return readOpenAi(reply, "input_tokens", "output_tokens");
}

/** Follows a stream's events. It gives no usage before the provider's last word on it. */
export class StreamUsage {
  usage: Usage | undefined;
  #events = 0;
  #openedWithError = false;
  #running: JsonObject = {};
  #provisional: Usage | undefined;

  constructor(private readonly api: ApiName) {}

  /** The provider gave up before it began. */
  get isFree(): boolean {
    return this.#openedWithError && this.#events === 1;
  }

  push(data: string): void {
    if (data === "[DONE]") {
      this.end();
      return;
    }
    // Most events are a few words of text, and need not be parsed.
    if (this.#events++ > 0 && !data.includes('"usage"') && !data.includes('"message_stop"')) return;
    const event = parseJson(data);
    if (!isObject(event)) return;
    if (this.#events === 1) this.#openedWithError = event.type === "error" || isSet(event.error);
    if (this.api === "messages") this.#pushAnthropic(event);
    else if (this.api === "chat") this.#pushChat(event);
    else if (/^response\.(completed|incomplete|failed)$/.test(typeof event.type === "string" ? event.type : "")) {
      this.usage = readUsage("responses", event.response);
    }
  }

  /** The stream ended as it should. */
  end(): void {
    this.usage ??= this.#provisional;
  }

  #pushAnthropic(event: JsonObject): void {
    const given = event.type === "message_start" ? fieldOf(event.message, "usage") : event.usage;
    // Each figure is a running total, and null means "as before".
    const figures = Object.entries(isObject(given) ? given : {}).filter(([, value]) => value !== null);
    this.#running = { ...this.#running, ...Object.fromEntries(figures) };
    if (event.type === "message_delta" && typeof fieldOf(given, "output_tokens") === "number") {
      this.#provisional = readAnthropic(this.#running);
    }
    if (event.type === "message_stop" || isSet(fieldOf(event.delta, "stop_reason"))) this.usage = this.#provisional;
  }

  #pushChat(event: JsonObject): void {
    if (!isSet(event.usage)) return;
    this.#provisional = readUsage("chat", event);
    // Some servers put a running total in every chunk.
    this.usage = isSet(event.choices) ? undefined : this.#provisional;
  }
}
