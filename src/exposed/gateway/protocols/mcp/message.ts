// What one POST to an MCP server asks for. Only the body counts; the headers must agree with it.
import type { Meaning } from "../../../../policy/meaning.js";
import { NO_METHOD } from "../../../../policy/rule-kinds/mcp.js";
import type { HeaderList } from "../../headers.js";
import { type Denial, deny, isDenial } from "../../messages.js";
import { fieldOf, isObject, type JsonObject } from "../../models/json.js";
import { MAX_NAME_CHARACTERS, MAX_SUBSCRIPTIONS } from "./limits.js";
import { parseStrictly } from "./strict-json.js";

export interface Message {
  readonly id: string | number | undefined;
  /** Absent in an answer to the server. */
  readonly method: string | undefined;
  readonly params: JsonObject;
  readonly meaning: Meaning;
  /** What else must be allowed. */
  readonly implied: readonly Meaning[];
}

const NAMING_FIELDS = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
  ["resources/subscribe", "uri"],
  ["resources/unsubscribe", "uri"],
  ["tasks/get", "taskId"],
  ["tasks/result", "taskId"],
  ["tasks/update", "taskId"],
  ["tasks/cancel", "taskId"],
]);
const JUDGED_FIELDS = ["name", "uri", "ref", "type", "notifications", "resourceSubscriptions"];

const malformed = (what: string) => deny(`an MCP message ${what}`, 400);
export const meaningOf = (action: string, name?: string): Meaning => ({ protocol: "mcp", action, name });
const isName = (value: unknown): value is string => typeof value === "string" && value.length <= MAX_NAME_CHARACTERS;
export const isId = (value: unknown): value is string | number => isName(value) || typeof value === "number";

/** Some servers match a key whatever its case, dashes or accents, and so could read another value than the gateway. */
function hasLookalikeKey(value: unknown): boolean {
  const fold = (key: string) => key.replace(/[_-]/g, "").toLowerCase();
  return Object.keys(isObject(value) ? value : {}).some(
    (key) => !/^[\w./-]+$/.test(key) || JUDGED_FIELDS.some((field) => field !== key && fold(field) === fold(key)),
  );
}

function readMeanings(method: string, params: JsonObject): Pick<Message, "meaning" | "implied"> | Denial {
  const { ref, notifications } = params;
  if ([params, ref, notifications].some(hasLookalikeKey))
    return malformed("may have no key that could pass for another");
  if (method === "completion/complete") {
    const type = fieldOf(ref, "type");
    const [resource, name] =
      type === "ref/prompt" ? ["prompts", fieldOf(ref, "name")] : ["resources", fieldOf(ref, "uri")];
    if (!isName(name) || (type !== "ref/prompt" && type !== "ref/resource"))
      return malformed("must name what it completes");
    return { meaning: { ...meaningOf(method, name), resource }, implied: [] };
  }
  if (method === "subscriptions/listen") {
    const uris = fieldOf(notifications, "resourceSubscriptions") ?? [];
    if (!Array.isArray(uris) || uris.length > MAX_SUBSCRIPTIONS || !uris.every(isName)) {
      return malformed(`may subscribe to a list of at most ${MAX_SUBSCRIPTIONS} resources`);
    }
    return { meaning: meaningOf(method), implied: uris.map((uri) => meaningOf("resources/subscribe", uri)) };
  }
  const field = NAMING_FIELDS.get(method);
  if (field === undefined) return { meaning: meaningOf(method), implied: [] };
  const name = params[field];
  if (isName(name)) return { meaning: meaningOf(method, name), implied: [] };
  return malformed(`for ${method} needs a ${field} of at most ${MAX_NAME_CHARACTERS} characters`);
}

export function readMessage(bytes: Buffer): Message | Denial {
  const parsed = parseStrictly(bytes);
  if (isDenial(parsed)) return parsed;
  const { value } = parsed;
  if (Array.isArray(value)) return malformed("must come alone, not in a batch");
  if (!isObject(value) || value.jsonrpc !== "2.0") return malformed("must be a JSON-RPC 2.0 object");
  const { id, method, params = {} } = value;
  if (id !== undefined && !isId(id)) return malformed("must have a number or a short text as its id");
  const keys = method === undefined ? ["result" in value ? "result" : "error"] : ["method", "params"];
  if (Object.keys(value).some((key) => !["jsonrpc", "id", ...keys].includes(key))) {
    return malformed("must be a request, a notification or an answer, and nothing more");
  }
  if (method === undefined) return { id, method, params: {}, meaning: meaningOf(NO_METHOD.answer), implied: [] };
  if (!isName(method) || !/^[\w./-]+$/.test(method) || !isObject(params))
    return malformed("has a bad method or params");
  const meanings = readMeanings(method, params);
  return isDenial(meanings) ? meanings : { id, method, params, ...meanings };
}

function decodeName(value: string): string {
  const [, encoded] = /^=\?base64\?([A-Za-z0-9+/]*={0,2})\?=$/.exec(value) ?? [];
  return encoded === undefined ? value : Buffer.from(encoded, "base64").toString();
}

/** A server, or a router before it, may go by these headers. */
export function findMismatch(headers: HeaderList, { method, meaning }: Message): string | undefined {
  return headers.find(
    ([name, value]) =>
      (/^mcp[-_]method$/.test(name) && value !== method) ||
      (/^mcp[-_]name$/.test(name) && decodeName(value) !== meaning.name),
  )?.[0];
}
