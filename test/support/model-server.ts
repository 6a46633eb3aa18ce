import type { IncomingMessage, ServerResponse } from "node:http";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { startUpstream } from "./upstream.js";

/** What the model does next. Each agent gets it as a call of one of its own tools. */
export type Turn =
  | { readonly write: string; readonly content: string }
  | { readonly shell: string }
  | { readonly say: string }
  /** Not for Codex. */
  | { readonly read: string }
  /** The first of the offered tools whose name matches. Not for Codex. */
  | { readonly tool: RegExp; readonly input: object }
  | { readonly status: number; readonly type: string; readonly message: string };

/** The ways in which the real providers fail, each in the words of the API that was called. */
export type Fault =
  | "overloaded"
  | "rateLimited"
  | "badGateway"
  | "overloadedInStream"
  | "rateLimitedInStream"
  | "overloadedHalfway"
  | "cut"
  | "cutHalfway"
  | "refusal"
  /** After the first event. The reply then goes on, if the client is still there. */
  | { readonly silentMs: number };

/** Asked at each call. `turn` is its place in the script. */
export type Trouble = (turn: number) => Fault | undefined;

export interface ModelCall {
  readonly host: string;
  readonly url: string;
  readonly headers: IncomingMessage["headers"];
  readonly bytes: number;
  readonly body: any;
  fault?: Fault | undefined;
}

/** Of every reply. The cached tokens are not part of `input`. */
const USAGE = { input: 1000, cached: 4000, output: 100 };
export const TOKENS_PER_CALL = USAGE.input + USAGE.cached + USAGE.output;

/** What the counting endpoints say of any prompt. */
const COUNTED_TOKENS = 30_000;
export const CREDIT_TOKEN = "credit-for-the-retry";

type Reply = Exclude<Turn, { status: number }>;
type Event = { type: string } & Record<string, any>;

function blockOf(turn: Reply, id: string, { tools = [], messages }: any) {
  if ("say" in turn) return { type: "text", text: turn.say };
  const call = (name: string, input: object) => ({ type: "tool_use", id: `toolu_${id}`, name, input });
  // Claude Code only names its servers' tools at first.
  const names: string[] = [
    ...tools.map(({ name }: any) => name),
    ...(JSON.stringify(messages).match(/mcp__\w+/g) ?? []),
  ];
  if ("tool" in turn) return call(names.find((name) => turn.tool.test(name)) ?? "missing", turn.input);
  const isOpenCode = tools.some(({ name }: any) => name === "bash");
  if (isOpenCode && "shell" in turn) return call("bash", { command: turn.shell, description: "A step" });
  if (isOpenCode && "read" in turn) return call("read", { filePath: `/workspace/${turn.read}` });
  if (isOpenCode && "write" in turn)
    return call("write", { filePath: `/workspace/${turn.write}`, content: turn.content });
  if ("shell" in turn) return call("Bash", { command: turn.shell });
  if ("read" in turn) return call("Read", { file_path: `/workspace/${turn.read}` });
  return call("Write", { file_path: `/workspace/${turn.write}`, content: turn.content });
}

function wholeMessage(turn: Reply, body: any, id: string) {
  const { model } = body;
  const usage = {
    input_tokens: USAGE.input,
    cache_creation_input_tokens: 0,
    cache_read_input_tokens: USAGE.cached,
    output_tokens: USAGE.output,
  };
  const stop = { stop_reason: "say" in turn ? "end_turn" : "tool_use", stop_sequence: null };
  return {
    id: `msg_${id}`,
    type: "message",
    role: "assistant",
    model,
    content: [blockOf(turn, id, body)],
    ...stop,
    usage,
  };
}

function messageEvents(turn: Reply, body: any, id: string): Event[] {
  const { content, stop_reason, usage, ...rest } = wholeMessage(turn, body, id);
  const block: any = content[0];
  const [empty, delta] =
    "say" in turn
      ? [{ text: "" }, { type: "text_delta", text: turn.say }]
      : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
  const message = { ...rest, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } };
  return [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: { ...block, ...empty } },
    { type: "content_block_delta", index: 0, delta },
    { type: "content_block_stop", index: 0 },
    { type: "message_delta", delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: USAGE.output } },
    { type: "message_stop" },
  ];
}

function responseItem(turn: Reply, id: string, isOffered: (tool: string) => boolean): object {
  if ("say" in turn) {
    const content = [{ type: "output_text", text: turn.say, annotations: [] }];
    return { type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content };
  }
  if ("read" in turn || "tool" in turn) throw new Error("Codex has no such tool");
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

function responseEvents(turn: Reply, { model, tools = [] }: any, id: string): Event[] {
  const response = { id: `resp_${id}`, object: "response", model, status: "in_progress", output: [], usage: null };
  const item = responseItem(turn, id, (tool) => tools.some(({ name }: any) => name === tool));
  const usage = {
    input_tokens: USAGE.input + USAGE.cached,
    input_tokens_details: { cached_tokens: USAGE.cached },
    output_tokens: USAGE.output,
    output_tokens_details: { reasoning_tokens: 0 },
    total_tokens: TOKENS_PER_CALL,
  };
  return [
    { type: "response.created", response },
    { type: "response.output_item.added", output_index: 0, item },
    { type: "response.output_item.done", output_index: 0, item },
    { type: "response.completed", response: { ...response, status: "completed", output: [item], usage } },
  ];
}

function geminiParts(turn: Reply, { tools = [] }: any): object[] {
  // Text comes in pieces that end inside words.
  if ("say" in turn) return turn.say.match(/.{1,5}/gs)!.map((text) => ({ text }));
  const call = (name: string, args: object) => [{ functionCall: { name, args }, thoughtSignature: "c2lnbmVk" }];
  const names: string[] = tools.flatMap((tool: any) => tool.functionDeclarations.map(({ name }: any) => name));
  if ("tool" in turn) return call(names.find((name) => turn.tool.test(name)) ?? "missing", turn.input);
  if ("shell" in turn) return call("run_shell_command", { command: turn.shell });
  if ("read" in turn) return call("read_file", { file_path: `/workspace/${turn.read}` });
  return call("write_file", { file_path: `/workspace/${turn.write}`, content: turn.content });
}

function answerAsGemini(response: ServerResponse, turn: Reply, { url, body }: ModelCall) {
  const usageMetadata = {
    promptTokenCount: USAGE.input + USAGE.cached,
    cachedContentTokenCount: USAGE.cached,
    candidatesTokenCount: USAGE.output,
    totalTokenCount: TOKENS_PER_CALL,
  };
  const reply = (parts: object[], isLast: boolean) => ({
    candidates: [{ content: { role: "model", parts }, index: 0, ...(isLast && { finishReason: "STOP" }) }],
    usageMetadata,
  });
  const parts = geminiParts(turn, body);
  if (!url.includes(":stream")) return answer(response, 200, reply(parts, true));
  const events = parts.map((part, at) => `data: ${JSON.stringify(reply([part], at === parts.length - 1))}\r\n\r\n`);
  response.writeHead(200, { "content-type": "text/event-stream" }).end(events.join(""));
}

const OVERLOADED = {
  messages: { type: "overloaded_error", message: "Overloaded" },
  responses: { type: "service_unavailable_error", code: "server_is_overloaded", message: "The servers are overloaded" },
};
const RATE_LIMITED = {
  messages: { type: "rate_limit_error", message: "Over the rate limit" },
  responses: { type: "tokens", code: "rate_limit_exceeded", message: "Over the rate limit" },
};
type Api = keyof typeof OVERLOADED;

/** What is sent of a good reply's events, and after them, when it meets a fault. */
function spoil(api: Api, events: Event[], fault: Fault | undefined): Event[] {
  const first = events[0]!;
  const failed = (error: object): Event[] => [
    { type: "error", error },
    ...(api === "messages"
      ? []
      : [{ type: "response.failed", response: { ...first.response, status: "failed", error } }]),
  ];
  const half = events.slice(0, api === "messages" ? 3 : 2);
  if (fault === "overloadedInStream") return [first, ...failed(OVERLOADED[api])];
  if (fault === "rateLimitedInStream") return [first, ...failed(RATE_LIMITED[api])];
  if (fault === "overloadedHalfway") return [...half, ...failed(OVERLOADED[api])];
  if (fault === "cut") return [first];
  if (fault === "cutHalfway") return half;
  if (fault !== "refusal") return events;
  if (api === "responses") return [first, ...failed({ code: "cyber_policy", message: "Declined by policy" })];
  const stop_details = { type: "refusal", category: "cyber", explanation: null, fallback_credit_token: CREDIT_TOKEN };
  const delta = { stop_reason: "refusal", stop_sequence: null, stop_details };
  return [first, { type: "message_delta", delta, usage: { output_tokens: 1 } }, { type: "message_stop" }];
}

/** The usage that these events tell a client of. */
function usageIn(events: Event[]) {
  const output = events.findLast(({ usage }) => usage)?.usage.output_tokens ?? 1;
  if (events[0]?.message) return { ...USAGE, output };
  return events.at(-1)?.response?.usage ? USAGE : undefined;
}

function answer(response: ServerResponse, status: number, body: object, headers = {}): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

const refuse = (response: ServerResponse, status: number, type: string, message: string) =>
  answer(response, status, { type: "error", error: { type, code: type, message } }, { "x-should-retry": "false" });

/** Answers if the fault is one that comes as a status. Without a stream, so do the errors that come inside one. */
function failAtOnce(response: ServerResponse, api: Api, fault: Fault | undefined, isStreamed: boolean): boolean {
  const is = (kind: string) => fault === kind || (!isStreamed && String(fault).startsWith(kind));
  if (is("overloaded")) answer(response, api === "messages" ? 529 : 503, { type: "error", error: OVERLOADED[api] });
  else if (is("rateLimited")) answer(response, 429, { type: "error", error: RATE_LIMITED[api] });
  else if (is("badGateway")) response.writeHead(502, { "content-type": "text/html" }).end("<h1>Bad gateway</h1>");
  else return false;
  return true;
}

async function stream(response: ServerResponse, events: Event[], fault: Fault | undefined): Promise<void> {
  const [first, ...rest] = events.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
  response.writeHead(200, { "content-type": "text/event-stream" }).write(first!);
  if (typeof fault === "object") await sleep(fault.silentMs, undefined, { ref: false });
  if (fault !== "cut" && fault !== "cutHalfway") return void response.end(rest.join(""));
  response.write(rest.join(""));
  // So that what was written is not lost with the connection.
  await sleep(50);
  (response as any).stream?.on("error", () => {});
  response.destroy(new Error("cut"));
}

/** Counted from the conversation, so that a call that is tried again gets the same turn. */
const countToolResults = ({ messages = [], input = [], contents = [] }: any): number =>
  contents.flatMap(({ parts }: any) => parts).filter((part: any) => part.functionResponse).length +
  [...messages.flatMap(({ content }: any) => content), ...input].filter(({ type }) =>
    /^tool_result$|_call_output$/.test(type),
  ).length;

/** Speaks Anthropic Messages, OpenAI Responses and, without faults, Gemini to whoever has the key. The last turn repeats. */
export async function startModelServer(key: string, script: readonly Turn[], trouble?: Trouble) {
  const calls: ModelCall[] = [];
  /** One for each reply that told of any usage. */
  const reported: (typeof USAGE & { model: string })[] = [];
  const upstream = await startUpstream(async (request, response) => {
    const { headers, url = "" } = request;
    const text = await readText(request);
    const [, name, counting] =
      /(?:\/|:|:stream)(messages|responses|[gG]enerateContent)(\/(?:count|input)_tokens)?(\?|$)/.exec(url) ?? [];
    if (name === undefined || request.method !== "POST") return refuse(response, 404, "not_found_error", "Not found");
    if (counting) return answer(response, 200, { input_tokens: COUNTED_TOKENS });
    const api = name as Api;
    const body = JSON.parse(text);
    const host = String(headers[":authority"] ?? headers.host);
    const call: ModelCall = { host, url, headers, bytes: Buffer.byteLength(text), body };
    const id = String(calls.push(call));
    const isGemini = name.endsWith("Content");
    const keyHeader = isGemini ? "x-goog-api-key" : "x-api-key";
    const isKnown = api === "responses" ? headers.authorization === `Bearer ${key}` : headers[keyHeader] === key;
    if (!isKnown) return refuse(response, 401, "authentication_error", "Invalid API key");

    const place = countToolResults(body);
    const turn = script[place] ?? script.at(-1)!;
    if ("status" in turn) return refuse(response, turn.status, turn.type, turn.message);
    if (isGemini) return answerAsGemini(response, turn, call);
    call.fault = trouble?.(place);
    // Claude Code asks again without a stream when one has failed.
    const isStreamed = api === "responses" || body.stream === true;
    if (failAtOnce(response, api, call.fault, isStreamed)) return;
    if (!isStreamed) {
      call.fault = undefined;
      reported.push({ ...USAGE, model: body.model });
      return answer(response, 200, wholeMessage(turn, body, id));
    }
    const events = spoil(api, (api === "messages" ? messageEvents : responseEvents)(turn, body, id), call.fault);
    const usage = usageIn(events);
    if (usage) reported.push({ ...usage, model: body.model });
    await stream(response, events, call.fault);
  });
  return { ...upstream, calls, reported };
}
