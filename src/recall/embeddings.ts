// The client of an OpenAI-compatible embeddings endpoint. Each call is reserved and settled like a model's.
import * as z from "zod";
import { deadlineSignal } from "../base/deadline.js";
import { errnoOf, messageOf } from "../base/errors.js";
import { parseJson } from "../base/json.js";
import { createFetch, type OutboundSettings } from "../base/outbound.js";
import type { Secret } from "../base/secret.js";
import type { Spend } from "../journal/events/models.js";
import { readSecret } from "../secrets/sources.js";
import { type EmbeddingsSettings, isLoopback } from "../spec/config/embeddings.js";
import type { ModelConfig } from "../spec/config/model.js";
import { BATCH_EMBEDDING_TIMEOUT_MS, MAX_DIMENSIONS, MAX_EMBEDDINGS_REPLY_BYTES } from "./limits.js";

/** Several times what the large providers ask. */
const ASSUMED_USD_PER_MILLION = 1;
/** A token is at least a byte, but a model may add a few of its own to each text. */
const EXTRA_TOKENS = 8;
const NEVER_SENT =
  /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN|E(HOST|NET)UNREACH|UND_ERR_CONNECT_TIMEOUT|.*(CERT|SIGNATURE).*)$/;
/** How servers refuse a text that is too long for their model, or too many at once. */
const TOO_MUCH = [400, 413, 422];

const isVector = (value: unknown) =>
  Array.isArray(value) && value.length > 0 && value.length <= MAX_DIMENSIONS && value.every(Number.isFinite);
const replySchema = z.object({
  data: z.array(z.object({ index: z.int().optional(), embedding: z.custom<number[]>(isVector) })),
  usage: z.object({ prompt_tokens: z.int().nonnegative() }).optional().catch(undefined),
});

export interface Cost extends Spend {
  readonly estimated: boolean;
  readonly priceAssumed?: true;
}

/** Reserves a call's worst case, and gives the way to settle it. Gives nothing if the budget has no room. */
export type Reserve = (worst: Spend, signal: AbortSignal) => Promise<((cost: Cost) => unknown) | undefined>;

/** Its message completes "the embeddings endpoint …", and is fit for a sandbox to read. */
export class EndpointFault extends Error {
  constructor(
    message: string,
    readonly details: { readonly isTooMuch?: boolean; readonly forOperator?: string } = {},
  ) {
    super(message);
  }
}

export interface Embedder {
  /** Vectors of embedders with different names cannot be compared. */
  readonly name: string;
  /** Rejects with an `EndpointFault`, or with the signal's reason. */
  embed(texts: readonly string[], timeoutMs: number, signal: AbortSignal): Promise<number[][]>;
}

interface Surroundings {
  readonly upstream: OutboundSettings;
  readonly models: ModelConfig | undefined;
}

async function findPrice({ url, model }: EmbeddingsSettings, models: ModelConfig | undefined) {
  if (Object.hasOwn(models?.prices ?? {}, model)) return models?.prices?.[model]?.input;
  const { calcPrice } = await import("@pydantic/genai-prices");
  // A gateway of the operator's own may stand in front of OpenAI.
  const found = calcPrice({}, model, { providerApiUrl: url }) ?? calcPrice({}, model, { providerId: "openai" });
  const listed = found?.model_price.input_mtok;
  return typeof listed === "number" ? listed : isLoopback(url) ? 0 : undefined;
}

async function readReply(response: Response, count: number) {
  if (!response.ok) {
    // The body is never shown, as it may repeat the key.
    await response.body?.cancel();
    throw new EndpointFault(`answered with HTTP ${response.status}`, { isTooMuch: TOO_MUCH.includes(response.status) });
  }
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of response.body ?? []) {
    bytes += chunk.length;
    if (bytes > MAX_EMBEDDINGS_REPLY_BYTES) throw new EndpointFault("sent too long a reply");
    chunks.push(chunk);
  }
  const reply = replySchema.safeParse(parseJson(Buffer.concat(chunks).toString())).data;
  const rows = (reply?.data ?? []).map(({ index, embedding }, at) => ({ index: index ?? at, embedding }));
  rows.sort((one, other) => one.index - other.index);
  if (rows.length !== count || rows.some(({ index }, at) => index !== at))
    throw new EndpointFault("did not send one vector for each text");
  return { vectors: rows.map(({ embedding }) => embedding), tokens: reply?.usage?.prompt_tokens };
}

export function createEmbedder(
  settings: EmbeddingsSettings,
  { upstream, models }: Surroundings,
  reserve: Reserve,
): Embedder {
  const { url, model, key: from } = settings;
  const send = createFetch(upstream, BATCH_EMBEDDING_TIMEOUT_MS);
  let price: ReturnType<typeof findPrice> | undefined;
  let key: Secret | undefined;
  const readKey = async (signal: AbortSignal) =>
    from &&
    readSecret({ name: "for embeddings", from, key: "embeddings.key" }, signal).catch((error: unknown) => {
      signal.throwIfAborted();
      throw new EndpointFault("has no key", { forOperator: messageOf(error) });
    });
  return {
    name: `${url} ${model}`,
    async embed(texts, timeoutMs, signal) {
      key ??= await readKey(signal);
      price ??= findPrice(settings, models);
      const usdPerMillion = await price;
      const spendOf = (tokens: number) => ({
        tokens,
        usd: (tokens * (usdPerMillion ?? ASSUMED_USD_PER_MILLION)) / 1e6,
      });
      const worst = spendOf(texts.reduce((sum, text) => sum + Buffer.byteLength(text) + EXTRA_TOKENS, 0));
      const settle = await reserve(worst, signal);
      if (!settle) throw new EndpointFault("was not called, as the budget has no room");
      const deadline = deadlineSignal(timeoutMs, signal);
      let tokens: number | undefined;
      try {
        const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key.reveal()}` }) };
        const body = JSON.stringify({ model, input: texts });
        const response = await send(url, { method: "POST", headers, body, signal: deadline });
        if (!response.ok) tokens = 0;
        const reply = await readReply(response, texts.length);
        tokens = reply.tokens;
        return reply.vectors;
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof EndpointFault) throw error;
        const code = (error instanceof Error && errnoOf(error.cause)) || "";
        if (NEVER_SENT.test(code)) tokens = 0;
        throw new EndpointFault(deadline.aborted ? "did not answer in time" : "cannot be reached", {
          forOperator: code && `The cause is ${code}.`,
        });
      } finally {
        const cost = tokens === undefined ? worst : spendOf(tokens);
        const isAssumed = usdPerMillion === undefined && cost.tokens > 0;
        await settle({ ...cost, estimated: tokens === undefined, ...(isAssumed && { priceAssumed: true }) });
      }
    },
  };
}
