// Claude on Bedrock and Vertex takes Anthropic's own calls, with a few fields moved. The meter gets them moved back.
import { unescape as decodePercents } from "node:querystring";
import { bedrockRegionOf, vertexLocationOf } from "../../../policy/cloud-models.js";
import { BufferPool } from "../buffer-pool.js";
import { withHeader } from "../headers.js";
import { type Denial, deny, isDenial, type Reply, type Request } from "../messages.js";
import { readCall, withJsonBody } from "./bodies.js";
import { itemsOf, type JsonObject } from "./json.js";
import { MAX_BUFFERED_BYTES } from "./limits.js";
import type { CallRoute } from "./routes.js";

type Send = (request: Request) => Promise<Reply | Denial>;
type Serve = (exchange: {
  route: CallRoute;
  request: Request;
  send: Send;
  signal: AbortSignal;
}) => Promise<Reply | Denial>;

const BEDROCK_PATH = /^\/model\/([^/]+)\/(invoke|invoke-with-response-stream|count-tokens)$/;
/** An ARN does not say whose model it is, but only Claude takes a call that has `anthropic_version`. */
const BEDROCK_CLAUDE = /^([a-z-]+\.)?anthropic\.claude-[\w.:-]+$|^arn:/;
const VERTEX_PATH =
  /^(\/v\w+\/projects\/[^/]+\/locations\/[^/]+\/publishers\/anthropic\/models\/)([\w.@-]+):(?:rawPredict|streamRawPredict)$/;
/** The writes to Bedrock's runtime that make no model generate anything. */
const BEDROCK_CHEAP =
  /^\/model\/([a-z-]+\.)?(amazon\.titan|cohere)[.-]embed-[\w.:-]+\/invoke$|^\/guardrail\/[^/]+\/version\/\w+\/apply$/;
const VERTEX_COUNTER = "count-tokens";
/** What the meter adds to a call's path to have its prompt counted. */
const COUNT_SUFFIX = "/count_tokens";
/** Each chooses a class of service with a price of its own, or who pays. */
const COSTLY_HEADER =
  /^(x.amzn.bedrock.(service.tier|performanceconfig.latency)|x.vertex.ai.llm.shared.request.type|x.goog.user.project)$/;
const PLAIN_SERVICE = /^(default|standard|flex)$/;

interface CloudCall {
  readonly purpose: "generate" | "count";
  /** The fields that the path stands for. */
  readonly fromPath: JsonObject;
  /** Gives a call the cloud's own form. */
  wrap(call: JsonObject): JsonObject;
  wrapCount(call: JsonObject): { readonly path: string; readonly body: JsonObject };
}

function findBedrockCall({ path }: Request): CloudCall | "free" | undefined {
  const [, encoded = "", action] = BEDROCK_PATH.exec(path) ?? [];
  const model = decodePercents(encoded);
  if (action === "count-tokens") return "free";
  if (!BEDROCK_CLAUDE.test(model)) return undefined;
  const wrap = (call: JsonObject) => ({ ...call, model: undefined, stream: undefined });
  return {
    purpose: "generate",
    fromPath: { model, stream: action !== "invoke" },
    wrap,
    wrapCount(call) {
      // It wants a whole call, whose limit is above its thinking budget.
      const body = Buffer.from(JSON.stringify({ ...wrap(call), max_tokens: 64_000 })).toString("base64");
      return { path: `/model/${encoded}/count-tokens`, body: { input: { invokeModel: { body } } } };
    },
  };
}

function findVertexCall({ path }: Request): CloudCall | undefined {
  const [, start, model] = VERTEX_PATH.exec(path.replace(/%40|%3a/gi, decodePercents)) ?? [];
  const wrapCount = (body: JsonObject) => ({ path: `${start}${VERTEX_COUNTER}:rawPredict`, body });
  if (model === VERTEX_COUNTER) return { purpose: "count", fromPath: {}, wrap: (call) => call, wrapCount };
  if (model === undefined) return undefined;
  return { purpose: "generate", fromPath: { model }, wrap: (call) => ({ ...call, model: undefined }), wrapCount };
}

/** One phase's calls to Claude in a cloud. */
export class CloudCalls {
  readonly #buffers = new BufferPool(MAX_BUFFERED_BYTES);

  /** Gives nothing for a request that is no such call. */
  serve(request: Request, send: Send, signal: AbortSignal, serve: Serve): Promise<Reply | Denial> | undefined {
    if (request.method !== "POST") return undefined;
    const { host } = request;
    const cloud = bedrockRegionOf(host) ? findBedrockCall(request) : vertexLocationOf(host) && findVertexCall(request);
    if (cloud === "free") return send(request);
    return cloud ? this.#unwrap(cloud, request, send, signal, serve) : undefined;
  }

  /** For a request that `serve` does not take. Unlike embeddings, an agent could do its whole work through such calls. */
  mayGenerate({ host, path }: Request): boolean {
    if (bedrockRegionOf(host)) return !BEDROCK_CHEAP.test(path.replace(/%3a/gi, ":"));
    return /rawpredict/i.test(path) || path.replace(/%40|%3a/gi, "").includes("%");
  }

  async #unwrap(cloud: CloudCall, request: Request, send: Send, signal: AbortSignal, serve: Serve) {
    const [costly] =
      request.headers.find(([name, value]) => COSTLY_HEADER.test(name) && !PLAIN_SERVICE.test(value)) ?? [];
    if (costly) return deny(`${costly} would change what this model call costs, or who pays`);
    const body = await readCall(request, true, this.#buffers.open(signal));
    if (!("call" in body)) return isDenial(body) ? body : deny("the body of a model call must be a JSON object", 400);
    const { anthropic_version, anthropic_beta, ...call } = body.call;
    const betas = itemsOf(anthropic_beta);
    if (typeof anthropic_version !== "string" || betas.some((beta) => typeof beta !== "string")) {
      return deny("a call to Claude must have an anthropic_version, and only names in anthropic_beta", 400);
    }
    const headers = [...request.headers, ...betas.map((beta) => ["anthropic-beta", String(beta)] as const)];

    const sendWrapped: Send = (metered) => {
      const [bytes] = metered.body as Buffer[];
      const whole = { anthropic_version, anthropic_beta, ...JSON.parse(String(bytes)) };
      const isCount = metered.path.endsWith(COUNT_SUFFIX);
      const { path, body: wrapped } = isCount
        ? cloud.wrapCount(whole)
        : { path: request.path, body: cloud.wrap(whole) };
      const own = isCount ? withHeader(request.headers, "accept", "application/json") : request.headers;
      return send(withJsonBody({ ...request, path, headers: own }, wrapped, metered.rewritten?.onSending));
    };
    const route = {
      kind: "call",
      api: "messages",
      purpose: cloud.purpose,
      isCertain: true,
      isPathPlain: true,
    } as const;
    const unwrapped = withJsonBody({ ...request, headers }, { ...call, ...cloud.fromPath });
    return serve({ route, request: unwrapped, send: sendWrapped, signal });
  }
}
