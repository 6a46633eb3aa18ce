import { calcPrice, type ModelPrice, type PriceOptions } from "@pydantic/genai-prices";
import { vertexLocationOf } from "../../policy/cloud-models.js";
import type { ConfiguredPrice, ModelConfig } from "../config/model.js";
import { familyPriceOf, TOP_PRICE } from "./assumed-prices.js";

type TokenCounts = Readonly<Record<"input" | "cacheRead" | "cacheWrite" | "cacheWrite1h" | "output", number>>;
/** Dollars for one token of each kind. */
export type Rates = TokenCounts;

export interface Price {
  readonly contextWindow: number | undefined;
  readonly usdPerSearch: number;
  /** Neither the config nor the price list has it, so it is set high. */
  readonly isAssumed?: boolean;
  /** A long prompt raises the rates of the whole call. */
  ratesAt(promptTokens: number): Rates;
}

const MILLION = 1e6;

function fromConfig(price: ConfiguredPrice): Price {
  const { input, output, cacheRead = input, cacheWrite = input * 1.25, cacheWrite1h = input * 2 } = price;
  const rates = {
    input: input / MILLION,
    output: output / MILLION,
    cacheRead: cacheRead / MILLION,
    cacheWrite: cacheWrite / MILLION,
    cacheWrite1h: cacheWrite1h / MILLION,
  };
  return { contextWindow: price.contextWindow, usdPerSearch: 0, ratesAt: () => rates };
}

function rateOf(price: ModelPrice[string], promptTokens: number): number | undefined {
  if (typeof price !== "object") return price === undefined ? undefined : price / MILLION;
  return Math.max(price.base, ...price.tiers.map((tier) => (promptTokens > tier.start ? tier.price : 0))) / MILLION;
}

/** Only the library's bundled data is read. */
function fromLibrary(model: string, options: PriceOptions, tier: string | undefined): Price | undefined {
  const found = calcPrice({}, model, { ...options, ...(tier && { priceContext: { service_tier: tier } }) });
  if (!found) return undefined;
  const prices = found.model_price;
  const hasTier = tier === undefined || found.model.price_variants?.some(({ when }) => when.service_tier === tier);
  // A fee for each request, or sound at its own rates, is more than token counts can price.
  const hasOtherCharges = Object.keys(prices).some((name) => /^(requests_|output_(audio|image))/.test(name));
  if (!hasTier || hasOtherCharges || prices.input_mtok === undefined || prices.output_mtok === undefined)
    return undefined;
  return {
    contextWindow: found.model.context_window,
    usdPerSearch: typeof prices.web_searches_kcount === "number" ? prices.web_searches_kcount / 1000 : 0,
    ratesAt(promptTokens) {
      const rate = (name: string, otherwise: number) => rateOf(prices[`${name}_mtok`], promptTokens) ?? otherwise;
      const input = rate("input", 0);
      return {
        input,
        output: rate("output", 0),
        cacheRead: rate("cache_read", input),
        cacheWrite: rate("cache_write", input),
        cacheWrite1h: rate("cache_write_1h", input * 2),
      };
    },
  };
}

/** Past this many tokens of prompt, OpenAI doubles its rates, or nearly. */
const LONG_PROMPT_TOKENS = 272_000;
/** The most that a faster tier has cost, against the standard one. */
const TIER_FACTOR = 6;

/** For Claude on Vertex, anywhere but on its global endpoint. The price list has Bedrock's. */
const REGIONAL_FACTOR = 1.1;
/** Bedrock's names for Claude, and Vertex's. */
const CLOUD_NAME =
  /^(?:[a-z-]+\.)?anthropic\.(?=claude-)|(?<=^claude-.*)@\d{8}$|(?<=anthropic\.claude-.*)-v\d+(:\d+)?$/g;

function scale(price: Price, factorAt: (promptTokens: number) => number): Price {
  const ratesAt = (promptTokens: number) => {
    const rates = Object.entries(price.ratesAt(promptTokens));
    return Object.fromEntries(rates.map(([kind, rate]) => [kind, rate * factorAt(promptTokens)])) as Rates;
  };
  return { ...price, ratesAt };
}

const assume = (...scaling: Parameters<typeof scale>): Price => ({ ...scale(...scaling), isAssumed: true });

const fromAssumed = (price: ConfiguredPrice) =>
  assume(fromConfig(price), (promptTokens) => (promptTokens > LONG_PROMPT_TOKENS ? 2 : 1));

/** `tier` is a class of service other than the standard one, which only the price list has prices for. */
export function findPrice(
  config: ModelConfig | undefined,
  host: string,
  model: string,
  tier?: string,
): Price | undefined {
  const configured = Object.hasOwn(config?.prices ?? {}, model) ? config?.prices?.[model] : undefined;
  if (configured) return tier === undefined ? fromConfig(configured) : undefined;
  const family = tier === undefined ? familyPriceOf(model.replace(CLOUD_NAME, "")) : undefined;
  const listed = fromLibrary(model, { providerApiUrl: `https://${host}/` }, tier);
  const isRegional = model.startsWith("claude-") && (vertexLocationOf(host) ?? "global") !== "global";
  const price =
    listed ?? fromLibrary(model.replace(/^(anthropic|openai)\//, ""), {}, tier) ?? (family && fromAssumed(family));
  return price && isRegional ? scale(price, () => REGIONAL_FACTOR) : price;
}

/** For what `findPrice` cannot price. It is too uncertain for a cap that someone chose. */
export function guessPrice(config: ModelConfig | undefined, host: string, model: string, tier?: string): Price {
  const standard = findPrice(config, host, model) ?? fromAssumed(TOP_PRICE);
  return tier === undefined ? standard : assume(standard, () => TIER_FACTOR);
}

export const promptTokensOf = ({ input, cacheRead, cacheWrite, cacheWrite1h }: TokenCounts): number =>
  input + cacheRead + cacheWrite + cacheWrite1h;

export function usdFor(price: Price, counts: TokenCounts): number {
  const rates = price.ratesAt(promptTokensOf(counts));
  const kinds = Object.keys(rates) as (keyof Rates)[];
  return kinds.reduce((sum, kind) => sum + counts[kind] * rates[kind], 0);
}
