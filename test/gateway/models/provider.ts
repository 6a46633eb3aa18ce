import type { IncomingMessage, ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";

/** One call, as the provider counts it. `input` leaves out the cached tokens. */
export interface Billed {
  input: number;
  cacheRead?: number;
  cacheWrite?: number;
  output: number;
}

export const event = (data: any) => `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
export const limitOf = (body: any): number => body.max_tokens ?? body.max_output_tokens ?? body.max_completion_tokens;

function usageIn(url: string, { input, cacheRead = 0, cacheWrite = 0, output }: Billed) {
  if (/messages/i.test(url)) {
    const cached = { cache_read_input_tokens: cacheRead, cache_creation_input_tokens: cacheWrite };
    return { input_tokens: input, ...cached, output_tokens: output };
  }
  const [prompt, completion] = /chat/.test(url) ? ["prompt", "completion"] : ["input", "output"];
  return {
    [`${prompt}_tokens`]: input + cacheRead + cacheWrite,
    [`${prompt}_tokens_details`]: { cached_tokens: cacheRead, cache_write_tokens: cacheWrite },
    [`${completion}_tokens`]: output,
    [`${completion}_tokens_details`]: { reasoning_tokens: Math.floor(output / 2) },
  };
}

/** A reply's pieces, in the API that the URL names. */
export function replyTo(url: string, body: any, billed: Billed): string[] {
  const usage: any = usageIn(url, billed);
  if (!body.stream) return [JSON.stringify({ model: body.model, usage })];
  if (/messages/i.test(url)) {
    const last = { input_tokens: usage.input_tokens, cache_read_input_tokens: null, output_tokens: billed.output };
    return [
      { type: "message_start", message: { usage: { ...usage, output_tokens: 1 } } },
      { type: "content_block_delta", delta: { type: "text_delta", text: 'é "usage":{"output_tokens":0}' } },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: last },
      { type: "message_stop" },
    ].map(event);
  }
  if (/chat/.test(url)) {
    const last = body.stream_options?.include_usage ? [event({ choices: [], usage })] : [];
    return [event({ choices: [{ delta: { content: "é" } }], usage: null }), ...last, "data: [DONE]\n\n"];
  }
  return [
    { type: "response.created", response: { usage: null } },
    { type: "response.output_text.delta", delta: "é" },
    { type: "response.completed", response: { usage } },
  ].map(event);
}

export interface Received {
  readonly url: string;
  readonly text: string;
  readonly body: any;
  readonly headers: IncomingMessage["headers"];
}

/** Gives what to bill, or answers by itself and gives nothing. */
export type Behaviour = (call: Received, response: ServerResponse) => Billed | undefined | Promise<Billed | undefined>;

export const SMALL: Billed = { input: 10, output: 5 };

/** Serves all three APIs, and keeps its own account of what it billed. */
export function makeProvider(behave: Behaviour = () => SMALL) {
  const received: Received[] = [];
  const billed: Billed[] = [];
  async function handler(request: IncomingMessage, response: ServerResponse) {
    const text = await readText(request).catch(() => "");
    let body: any = {};
    try {
      body = JSON.parse(text);
    } catch {}
    const call = { url: request.url!, text, body, headers: request.headers };
    received.push(call);
    const bill = await behave(call, response);
    if (!bill) return;
    billed.push(bill);
    response.writeHead(200, { "content-type": body.stream ? "text/event-stream" : "application/json" });
    for (const piece of replyTo(call.url, body, bill)) response.write(piece);
    response.end();
  }
  return { handler, received, billed };
}
