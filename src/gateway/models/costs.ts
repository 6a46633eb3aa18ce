import type { Quote, Spend, TokenCounts } from "../../core/event-types/models.js";
import { APIS } from "./apis.js";
import { type Price, promptTokensOf, usdFor } from "./prices.js";
import type { Reading } from "./reading.js";
import type { Usage } from "./usage.js";

/** For inference kept in one country, which an Anthropic workspace can make its default. */
const REGIONAL_FACTOR = 1.1;

/** Any cache may have expired, so the whole prompt is priced as written to it anew. */
export function quoteFor(reading: Reading, price: Price | undefined, promptTokens: number, isLoose: boolean): Quote {
  const { choices, leastOutput, mostOutput } = reading.output;
  const { input = 0, cacheRead = 0, cacheWrite = 0, cacheWrite1h = 0, output = 0 } = price?.ratesAt(promptTokens) ?? {};
  const inputRate = Math.max(input, cacheRead, cacheWrite, reading.survey.cachesForAnHour ? cacheWrite1h : 0);
  const factor = reading.api === APIS.messages ? REGIONAL_FACTOR : 1;
  return {
    input: { tokens: promptTokens, usd: promptTokens * inputRate * factor },
    perOutputToken: { tokens: choices, usd: choices * output * factor },
    leastOutput,
    ampleOutput: reading.api.defaultOutputTokens,
    mostOutput,
    isLoose,
  };
}

export interface Cost extends Spend {
  readonly parts?: TokenCounts;
  readonly unpriced?: true;
}

/** `priceOf` is given a model's name only where that may not be the call's own. */
export function costOf(usage: Usage, priceOf: (model: string | undefined) => Price | undefined): Cost {
  const total = (kind: keyof TokenCounts) => usage.samples.reduce((sum, { counts }) => sum + counts[kind], 0);
  const parts = {
    input: total("input"),
    cacheRead: total("cacheRead"),
    cacheWrite: total("cacheWrite"),
    cacheWrite1h: total("cacheWrite1h"),
    output: total("output"),
  };
  const charges = usage.samples.map(({ model, counts }) => {
    const price = priceOf(model);
    return price && usdFor(price, counts);
  });
  const forTokens = charges.reduce<number>((sum, charge) => sum + (charge ?? 0), 0);
  const forSearches = usage.searches ? usage.searches * (priceOf(undefined)?.usdPerSearch ?? 0) : 0;
  const usd = Number((forTokens * (usage.isRegional ? REGIONAL_FACTOR : 1) + forSearches).toFixed(9));
  return {
    tokens: promptTokensOf(parts) + parts.output,
    usd,
    parts,
    ...(charges.includes(undefined) && { unpriced: true }),
  };
}
