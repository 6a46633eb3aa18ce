import { randomUUID } from "node:crypto";
import { withDeadline } from "../../../../base/deadline.js";
import { parseJson } from "../../../../base/json.js";
import { NO_METHOD } from "../../../../policy/rule-kinds/mcp.js";
import { decompress, encodingOf } from "../../encodings.js";
import { tokensOf, valuesOf, withHeader, without } from "../../headers.js";
import { type Denial, deny, isDenial, type Reply, type Request } from "../../messages.js";
import { fieldOf, isObject, type JsonObject } from "../../models/json.js";
import type { OpenHttpProtocol, ProtocolCall } from "../http-protocol.js";
import { jsonReply } from "../json-reply.js";
import { KnownTools } from "./known-tools.js";
import { LIST_TIMEOUT_MS, MAX_LIST_PAGES, MAX_OPEN_QUESTIONS, MAX_REQUEST_BYTES, STREAM_END_MS } from "./limits.js";
import { findMismatch, isId, type Message, meaningOf, readMessage } from "./message.js";
import { RecentTools } from "./recent-tools.js";
import { filterReply, isEventStream } from "./replies.js";

const HEADER_MISMATCH = -32020;
const INVALID_REQUEST = -32600;
/** From the field of a result to the action that an item of it is for, and the item's field that names it. */
const LISTS = [
  ["tools", "tools/call", "name"],
  ["prompts", "prompts/get", "name"],
  ["resources", "resources/read", "uri"],
  ["resourceTemplates", "resources/read", "uriTemplate"],
] as const;

/** What lasts from one request of a phase to the next. */
interface Memory {
  readonly tools: KnownTools;
  readonly recent: RecentTools;
  /** A host and an id for each request that a server has made of the client. */
  readonly questions: string[];
  /** By id, who awaits the answer to each of the gateway's own requests. The oldest transport sends it on another stream. */
  readonly awaited: Map<unknown, (message: JsonObject) => void>;
}

const withBody = (request: Request, bytes: Buffer): Request => ({
  ...request,
  headers: [
    ...without(request.headers, "content-type", "content-length"),
    ["content-type", "application/json"],
    ["content-length", String(bytes.length)],
  ],
  body: [bytes],
  rewritten: { onSending() {} },
});

/** The call's session and revision, but none of what belongs to the call itself. */
function listRequest(request: Request, { params }: Message, id: string, cursor: unknown): Request {
  const meta = Object.entries(isObject(params._meta) ? params._meta : {}).filter(([key]) =>
    /^io\.modelcontextprotocol\/(?!related-task)/.test(key),
  );
  const own = { cursor, ...(meta.length > 0 && { _meta: Object.fromEntries(meta) }) };
  const headers = request.headers.filter(([name]) => !/^mcp[-_](method$|name$|param[-_])/.test(name));
  const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/list", params: own });
  return withBody({ ...request, headers: withHeader(headers, "mcp-method", "tools/list") }, Buffer.from(body));
}

const serverAt = ({ host, port }: Request, path: string) => `${host}:${port}${path.replace(/\/$/, "")}`;

class Exchange {
  /** Whose tools these are. The oldest transport lists at one path and is called at another. */
  readonly #servers: string[];
  #id: Message["id"];
  #errorCode: number | undefined;

  constructor(
    private readonly request: Request,
    private readonly call: ProtocolCall,
    private readonly memory: Memory,
  ) {
    this.#servers = [serverAt(request, request.path)];
    call.wordErrors((status, message) => this.#errorReply(status, message));
  }

  async serve(): Promise<Reply | Denial> {
    const { method, isWebSocket, headers, body } = this.request;
    if (method === "POST") return this.#post();
    const isListening =
      method === "GET" && !isWebSocket && valuesOf(headers, "accept").join().includes("text/event-stream");
    const isClosing = method === "DELETE" && !body && valuesOf(headers, "mcp-session-id").length > 0;
    if (!isListening && !isClosing) return deny(`this ${method} is no part of MCP`);
    const rule = this.call.decide(meaningOf(NO_METHOD[isListening ? "GET" : "DELETE"]));
    const reply = isDenial(rule) ? rule : await this.call.send(this.request, rule);
    if (isDenial(reply)) return reply;
    // Whatever else the host serves here is not the agent's to read. This status tells a client that there is no stream.
    if (isListening && reply.status < 300 && !isEventStream(reply)) return deny("the server has no stream here", 405);
    return this.#filter(reply);
  }

  async #post(): Promise<Reply | Denial> {
    const { request, call } = this;
    if (encodingOf(request.headers) !== "") return deny("an MCP message may not be compressed", 415);
    const bytes = await call.read(request.body, MAX_REQUEST_BYTES, "an MCP message");
    if (isDenial(bytes)) return bytes;
    const message = readMessage(bytes);
    if (isDenial(message)) return message;
    if (message.method !== undefined) this.#id = message.id;
    const asking = [];
    for (const meaning of message.implied) {
      const rule = call.decide(meaning);
      if (isDenial(rule)) return rule;
      if (rule.ask) asking.push(rule);
    }
    const rule = call.decide(message.meaning);
    if (isDenial(rule)) return rule;
    const mismatch = findMismatch(request.headers, message);
    if (mismatch) {
      this.#errorCode = HEADER_MISMATCH;
      return deny(`the ${mismatch} header does not agree with the body`, 400);
    }
    const instead = message.method === "tools/call" ? await this.#checkTool(message) : this.#checkAnswer(message);
    if (instead) return instead;
    const reply = await call.send(withBody(request, bytes), asking[0] ?? rule);
    return isDenial(reply) ? reply : this.#filter(reply);
  }

  #checkAnswer({ method, id }: Message): Denial | undefined {
    if (method !== undefined) return undefined;
    const at = this.memory.questions.indexOf(`${this.request.host} ${JSON.stringify(id)}`);
    if (at < 0) return deny("the message answers nothing that the server asked");
    this.memory.questions.splice(at, 1);
    return undefined;
  }

  /** A server need not announce a change, so its list is read before a call. Gives what to answer instead, if anything. */
  async #checkTool(message: Message): Promise<Reply | Denial | undefined> {
    const name = message.meaning.name ?? "";
    const key = `${this.#servers[0]} ${name}`;
    if (this.memory.recent.has(key)) return undefined;
    const remember = this.memory.recent.expect(key);
    let cursor: unknown;
    for (let page = 0; page < MAX_LIST_PAGES; page++) {
      const listed = await this.#listTools(message, cursor);
      if (!("result" in listed)) return listed;
      const tools = fieldOf(listed.result, "tools");
      if (!Array.isArray(tools)) throw new Error("it did not list its tools");
      const definitions = tools.filter((tool) => fieldOf(tool, "name") === name);
      const problem = definitions.map((each) => this.#checkDefinition(name, each)).find(Boolean);
      if (problem) return deny(problem);
      if (definitions.length > 0) return void remember(fieldOf(listed.result, "ttlMs"));
      cursor = fieldOf(listed.result, "nextCursor");
      if (typeof cursor !== "string") return deny(`the server lists no tool ${name}`);
    }
    return deny(`the server's first ${MAX_LIST_PAGES} pages of tools do not have ${name}`);
  }

  async #listTools(message: Message, cursor: unknown): Promise<{ result: unknown } | Reply | Denial> {
    const id = `mayfly-${randomUUID()}`;
    const answered = new Promise<JsonObject>((resolve) => this.memory.awaited.set(id, resolve));
    const late = () => new Error(`it took over ${LIST_TIMEOUT_MS / 1000} s to list its tools`);
    const inTime = <Value>(work: Promise<Value>, ms = LIST_TIMEOUT_MS) =>
      withDeadline(work, ms, late, this.call.signal);
    const use = async (reply: Reply) => {
      // A client must learn of an expired session or a refused key, in order to recover.
      if (reply.status >= 300) return this.#failureOf(reply, message);
      const { body = [] } = await this.#filter(reply);
      const drained = (async () => {
        for await (const _ of body);
      })();
      const { result, error } = await inTime(Promise.race([answered, drained.then(() => answered)]));
      // A stream that is cut before its end takes its connection with it.
      await inTime(drained, STREAM_END_MS).catch(() => {});
      return error === undefined ? { result } : jsonReply(200, { jsonrpc: "2.0", id: message.id ?? null, error });
    };
    try {
      const request = listRequest(this.request, message, id, cursor);
      return await inTime(this.call.sendOwn(request, meaningOf("tools/list"), use));
    } finally {
      this.memory.awaited.delete(id);
    }
  }

  /** The failure of the gateway's own request, as the answer to the client's. */
  async #failureOf({ status, headers, body }: Reply, { id = null }: { id?: unknown }): Promise<Reply> {
    const text = await this.call.read(decompress(headers, body ?? [])?.body, MAX_REQUEST_BYTES, "its reply");
    const unknown = { code: status, message: `The server answered a request for its tools with status ${status}.` };
    const error = (isDenial(text) ? undefined : fieldOf(parseJson(text.toString()), "error")) ?? unknown;
    const own = jsonReply(status, { jsonrpc: "2.0", id, error });
    const kept = headers.filter(([name]) => ["location", "retry-after", "www-authenticate"].includes(name));
    return { ...own, headers: [...own.headers, ...kept] };
  }

  #filter(reply: Reply): Promise<Reply> {
    const { request } = this;
    const pass = (message: unknown) => (isObject(message) ? this.#filterMessage(message) : message);
    const onEndpoint = (url: string) => {
      this.#servers[1] ??= serverAt(request, new URL(url, `https://host${request.path}`).pathname);
    };
    return filterReply(reply, { pass, onEndpoint }, this.call);
  }

  #filterMessage(message: JsonObject): JsonObject | undefined {
    const { id, method, result } = message;
    const { awaited, questions } = this.memory;
    const resolve = awaited.get(id);
    if (resolve) return void resolve(message);
    if (method === "notifications/tools/list_changed") this.memory.recent.forget();
    if (method !== undefined && isId(id)) {
      if (questions.push(`${this.request.host} ${JSON.stringify(id)}`) > MAX_OPEN_QUESTIONS) questions.shift();
    }
    if (!isObject(result)) return message;
    const lists = LISTS.flatMap(([field, action, naming]) => {
      const items = result[field];
      return Array.isArray(items)
        ? [[field, items.filter((item) => this.#isOffered(action, fieldOf(item, naming), item))]]
        : [];
    });
    return lists.length === 0 ? message : { ...message, result: { ...result, ...Object.fromEntries(lists) } };
  }

  #checkDefinition(name: string, definition: unknown): string | undefined {
    const problem = this.#servers.map((server) => this.memory.tools.check(server, name, definition)).find(Boolean);
    if (problem) this.memory.recent.forget();
    return problem;
  }

  #isOffered(action: string, name: unknown, item: unknown): boolean {
    if (typeof name !== "string" || !this.call.allows(meaningOf(action, name))) return false;
    return action !== "tools/call" || this.#checkDefinition(name, item) === undefined;
  }

  /** With status 200, a client shows the refusal as the call's own error, and does not try to log in again. */
  #errorReply(status: number, message: string): Reply {
    const code = this.#errorCode ?? (status === 400 ? INVALID_REQUEST : status);
    // A client of the oldest transport accepts no stream here, and reads the body only of a failure.
    const readsBody = this.#id !== undefined && tokensOf(this.request.headers, "accept").includes("text/event-stream");
    return jsonReply(status === 403 && readsBody ? 200 : status, {
      jsonrpc: "2.0",
      id: this.#id ?? null,
      error: { code, message },
    });
  }
}

export const openMcp: OpenHttpProtocol = ({ policy, audit }) => {
  const memory: Memory = {
    tools: new KnownTools(policy.knownTools ?? [], audit),
    recent: new RecentTools(),
    questions: [],
    awaited: new Map(),
  };
  return (request, call) => new Exchange(request, call, memory).serve();
};
