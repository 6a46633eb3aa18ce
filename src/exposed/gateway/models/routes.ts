import { unescape as decodePercents } from "node:querystring";
import { coversHost, type HostPattern } from "../../../policy/hosts.js";
import { isFirstParty, isProviderHost } from "../../../policy/model-hosts.js";
import type { ProviderTool } from "../../../spec/grant/provider-tools.js";
import { methodsOf, PATH_OVERRIDE } from "../judge.js";
import { parametersOf, type Request } from "../messages.js";

export type ApiName = "messages" | "responses" | "chat" | "gemini";

export interface CallRoute {
  readonly kind: "call";
  readonly api: ApiName;
  /** A count is free. A compaction takes no output limit. */
  readonly purpose: "generate" | "count" | "compact";
  /** On a host not known to serve models, the body tells a call from any other request to such a path. */
  readonly isCertain: boolean;
  readonly isPathPlain: boolean;
  /** Where the path says these, and not the body. */
  readonly model?: string;
  readonly isStreamed?: boolean;
}

export type Route =
  | CallRoute
  | { readonly kind: "hosted"; readonly needs: ProviderTool; readonly isFree: boolean }
  /** May be billed, in a way that the meter cannot read. */
  | { readonly kind: "unmetered" }
  | { readonly kind: "unknown" | "disguised" | "websocket" };

const CALLS: readonly (readonly [RegExp, ApiName, CallRoute["purpose"]])[] = [
  [/\/messages$/, "messages", "generate"],
  [/\/messages\/count_tokens$/, "messages", "count"],
  [/\/responses$/, "responses", "generate"],
  [/\/responses\/input_tokens$/, "responses", "count"],
  [/\/responses\/compact$/, "responses", "compact"],
  [/\/chat\/completions$/, "chat", "generate"],
];
/** Each with whether a write to it is free. */
const HOSTED: readonly (readonly [RegExp, ProviderTool, boolean])[] = [
  [/\/alpha\/search(\/|$)/, "search", false],
  [/\/(containers|sessions|environments|assistants|threads|evals)(\/|$)/, "code", false],
  [/\/(batches|vector_stores|fine_tuning)(\/|$)/, "files", false],
  [/\/(cachedcontents|filesearchstores|corpora)(\/|$)|:batchgeneratecontent$/, "files", false],
  [/\/(files|uploads|skills|conversations|memory_stores)(\/|$)/, "files", true],
];
const STORED_REPLY = /\/(responses|chat\/completions)(\/|$)/;
const GEMINI_CALL = /\/([^/]+)\/([^/]+):(generatecontent|streamgeneratecontent|counttokens)$/;
/** Google's front end takes a method, headers or a whole body from a parameter such as `$httpMethod`. */
const GOOGLE_OVERRIDE = /^\$(?!alt$)/;
const BILLED =
  /\/(embeddings|completions|complete|images\/generations|audio\/(speech|transcriptions|translations))$|:(embedcontent|batchembedcontents|predict|predictlongrunning)$/;
/** Paths that give away a model API on any host. */
const TELLING = /\/chat\/completions$|\/v1\/(messages\/batches|alpha\/search|embeddings|completions|realtime)(\/|$)/;
const ENCODING_LAYERS = 3;

/** The path as the most forgiving server would read it. A plain one has no second reading. */
function readPath({ path, headers }: Request): { path: string; isPlain: boolean } {
  let decoded = path;
  for (let layer = 0; layer < ENCODING_LAYERS; layer++) decoded = decodePercents(decoded);
  let isPlain = /^[\w/.:@~-]*$/.test(decoded) && !headers.some(([name]) => PATH_OVERRIDE.test(name));
  const [cut = ""] = decoded
    .normalize("NFKC")
    .toLowerCase()
    .split(/[?#\0]/, 1);
  const segments: string[] = [];
  for (const segment of cut.split(/[/\\]/).map((text) => text.replace(/;.*/s, "").trim())) {
    if (segment === "." || segment === "..") isPlain = false;
    if (segment === "..") segments.pop();
    else if (segment !== "" && segment !== ".") segments.push(segment);
  }
  // A gateway's own prefix, before the API's version, may hold any word.
  const versionAt = segments.findIndex((segment) => /^v\d/.test(segment));
  return { path: `/${segments.slice(Math.max(0, versionAt)).join("/")}`, isPlain };
}

/** On any host and with any method, as no other API has such paths. */
function geminiRouteOf(path: string): CallRoute | undefined {
  const [, collection, name, action] = GEMINI_CALL.exec(path) ?? [];
  if (collection === undefined || name === undefined) return undefined;
  return {
    kind: "call",
    api: "gemini",
    purpose: action === "counttokens" ? "count" : "generate",
    isCertain: true,
    isPathPlain: true,
    // Whoever tunes a model names it, so such a name says nothing of its price.
    model: collection === "models" ? name : collection,
    isStreamed: action === "streamgeneratecontent",
  };
}

/** Gives nothing for a request that is free and harmless, or has nothing to do with models. */
export function routeOf(request: Request, modelHosts: readonly HostPattern[]): Route | undefined {
  const { host, isWebSocket, body } = request;
  const { path, isPlain: isPathPlain } = readPath(request);
  const isWrite = body !== undefined || methodsOf(request).some((method) => !/^(GET|HEAD|OPTIONS)$/.test(method));
  const [, api, purpose] = CALLS.find(([pattern]) => pattern.test(path)) ?? [];
  const call = api && purpose && isWrite && ({ kind: "call", api, purpose, isPathPlain } as const);
  const gemini = geminiRouteOf(path);
  const servesModels =
    gemini !== undefined ||
    isProviderHost(host) ||
    modelHosts.some((pattern) => coversHost(pattern, host)) ||
    ((isWrite || isWebSocket) && TELLING.test(path));

  if (isWebSocket) return servesModels || api === "responses" ? { kind: "websocket" } : undefined;
  if (!servesModels) return call && body ? { ...call, isCertain: false } : undefined;
  const isOverridden = [...parametersOf(request).keys()].some((name) => GOOGLE_OVERRIDE.test(name));
  if (!isPathPlain || (isOverridden && (gemini || host.endsWith(".googleapis.com")))) return { kind: "disguised" };
  const [, needs, isFree = false] = HOSTED.find(([pattern]) => pattern.test(path)) ?? [];
  if (needs) return { kind: "hosted", needs, isFree: isFree || !isWrite };
  if (gemini) return gemini;
  if (call) return { ...call, isCertain: true };
  if (STORED_REPLY.test(path)) return { kind: "hosted", needs: "files", isFree: !isWrite };
  if (!isWrite) return undefined;
  return { kind: BILLED.test(path) || !isFirstParty(host) ? "unmetered" : "unknown" };
}
