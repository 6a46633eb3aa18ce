import type { IncomingMessage, ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";
import { startUpstream } from "./upstream.js";

/** What the model does next. Each agent gets it as a call of one of its own tools. */
export type Turn =
  | { readonly write: string; readonly content: string }
  | { readonly shell: string }
  | { readonly say: string }
  | { readonly status: number; readonly type: string; readonly message: string };

export interface ModelCall {
  readonly host: string;
  readonly url: string;
  readonly headers: IncomingMessage["headers"];
  readonly bytes: number;
  readonly body: any;
}

/** Of every reply. The cached tokens are not part of `input`. */
const USAGE = { input: 1000, cached: 4000, output: 100 };
export const TOKENS_PER_CALL = USAGE.input + USAGE.cached + USAGE.output;

type Reply = Exclude<Turn, { status: number }>;
type Send = (type: string, data: object) => void;

function streamMessage(send: Send, turn: Reply, { model }: any, id: string): void {
  const usage = { input_tokens: USAGE.input, cache_creation_input_tokens: 0, cache_read_input_tokens: USAGE.cached };
  const message = { id: `msg_${id}`, type: "message", role: "assistant", model, content: [], stop_reason: null };
  send("message_start", { message: { ...message, stop_sequence: null, usage: { ...usage, output_tokens: 1 } } });
  if ("say" in turn) {
    send("content_block_start", { index: 0, content_block: { type: "text", text: "" } });
    send("content_block_delta", { index: 0, delta: { type: "text_delta", text: turn.say } });
  } else {
    const [name, input] =
      "shell" in turn
        ? ["Bash", { command: turn.shell }]
        : ["Write", { file_path: `/workspace/${turn.write}`, content: turn.content }];
    send("content_block_start", { index: 0, content_block: { type: "tool_use", id: `toolu_${id}`, name, input: {} } });
    send("content_block_delta", { index: 0, delta: { type: "input_json_delta", partial_json: JSON.stringify(input) } });
  }
  send("content_block_stop", { index: 0 });
  const delta = { stop_reason: "say" in turn ? "end_turn" : "tool_use", stop_sequence: null };
  send("message_delta", { delta, usage: { output_tokens: USAGE.output } });
  send("message_stop", {});
}

function responseItem(turn: Reply, id: string, isOffered: (tool: string) => boolean): object {
  if ("say" in turn) {
    const content = [{ type: "output_text", text: turn.say, annotations: [] }];
    return { type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content };
  }
  const [tool, input] =
    "shell" in turn
      ? ["exec_command", { cmd: turn.shell }]
      : [
          "apply_patch",
          `*** Begin Patch\n*** Add File: ${turn.write}\n${turn.content.trimEnd().replace(/^/gm, "+")}\n*** End Patch`,
        ];
  const ids = { id: `fc_${id}`, call_id: `call_${id}` };
  if (isOffered(tool)) {
    return typeof input === "string"
      ? { ...ids, type: "custom_tool_call", name: tool, input }
      : { ...ids, type: "function_call", name: tool, arguments: JSON.stringify(input) };
  }
  // Codex offers current models one tool, `exec`, whose JavaScript calls the others.
  const code = `text(await tools.${tool}(${JSON.stringify(input)}))`;
  return { ...ids, type: "custom_tool_call", name: "exec", input: code };
}

function streamResponse(send: Send, turn: Reply, { model, tools = [] }: any, id: string): void {
  const response = { id: `resp_${id}`, object: "response", model, status: "in_progress", output: [], usage: null };
  const item = responseItem(turn, id, (tool) => tools.some(({ name }: any) => name === tool));
  const usage = {
    input_tokens: USAGE.input + USAGE.cached,
    input_tokens_details: { cached_tokens: USAGE.cached },
    output_tokens: USAGE.output,
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: TOKENS_PER_CALL,
  };
  send("response.created", { response });
  send("response.output_item.added", { output_index: 0, item });
  send("response.output_item.done", { output_index: 0, item });
  send("response.completed", { response: { ...response, status: "completed", output: [item], usage } });
}

function refuse(response: ServerResponse, status: number, type: string, message: string): void {
  response.writeHead(status, { "content-type": "application/json", "x-should-retry": "false" });
  response.end(JSON.stringify({ type: "error", error: { type, code: type, message } }));
}

/** Counted from the conversation, so that a call that is tried again gets the same turn. */
const countToolResults = ({ messages = [], input = [] }: any): number =>
  [...messages.flatMap(({ content }: any) => content), ...input].filter(({ type }) =>
    /^tool_result$|_call_output$/.test(type),
  ).length;

/** Speaks Anthropic Messages and OpenAI Responses, streamed, to whoever has the key. The last turn repeats. */
export async function startModelServer(key: string, script: readonly Turn[]) {
  const calls: ModelCall[] = [];
  const upstream = await startUpstream(async (request, response) => {
    const { headers, url = "" } = request;
    const text = await readText(request);
    const api = /\/(messages|responses)(\?|$)/.exec(url)?.[1];
    if (api === undefined || request.method !== "POST") return refuse(response, 404, "not_found_error", "Not found");
    const body = JSON.parse(text);
    const host = String(headers[":authority"] ?? headers.host);
    calls.push({ host, url, headers, bytes: Buffer.byteLength(text), body });
    const isKnown = api === "messages" ? headers["x-api-key"] === key : headers.authorization === `Bearer ${key}`;
    if (!isKnown) return refuse(response, 401, "authentication_error", "Invalid API key");

    const turn = script[countToolResults(body)] ?? script.at(-1)!;
    if ("status" in turn) return refuse(response, turn.status, turn.type, turn.message);
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send: Send = (type, data) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...data })}\n\n`);
    (api === "messages" ? streamMessage : streamResponse)(send, turn, body, String(calls.length));
    response.end();
  });
  return { ...upstream, calls };
}
