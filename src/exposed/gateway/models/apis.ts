import { fieldOf, isObject, isSet, type JsonObject } from "./json.js";
import { MalformedCall } from "./refusals.js";
import type { ApiName } from "./routes.js";

/** How one API lays out a request. */
export interface Api {
  readonly systemField: string | undefined;
  readonly turnsField: string;
  /** The first is the one to set on a call that has none. */
  readonly limitFields: readonly [string, ...string[]];
  /** The object that holds those, if not the call itself. */
  readonly settingsField?: string;
  /** For a call that names no limit. Every current model takes this many. */
  readonly defaultOutputTokens: number;
  /** The most that one image is billed as, whatever its size. */
  readonly imageTokens: number;
  /** Other fields that shape the prompt, and cost no more than their bytes and a fixed preamble. */
  readonly promptFields: readonly string[];
  /** Fields that are no part of the prompt. */
  readonly controlFields: readonly string[];
  /** The free endpoint that counts a prompt, and the fields that it is given. None of them cuts the prompt down. */
  readonly counting?: { readonly suffix: string; readonly fields: readonly string[] };
  /** For Codex, which ends its run on an overload or a rate limit. Claude Code waits by itself. */
  readonly waitsOutOutages?: boolean;
}

const words = (text: string) => text.trim().split(/\s+/);

const COMMON_CONTROLS = "model stream metadata temperature top_p service_tier";
const OPENAI_CONTROLS = `${COMMON_CONTROLS} store stream_options user safety_identifier top_logprobs
  prompt_cache_key prompt_cache_retention prompt_cache_options moderation`;

export const APIS: Readonly<Record<ApiName, Api>> = {
  messages: {
    systemField: "system",
    turnsField: "messages",
    limitFields: ["max_tokens"],
    defaultOutputTokens: 32_000,
    imageTokens: 8000,
    promptFields: words(`tools tool_choice thinking output_config output_format context_management compaction
      resumption thread`),
    controlFields: words(`${COMMON_CONTROLS} top_k stop_sequences cache_control speed inference_geo diagnostics
      user_profile_id fallback_credit_token server_timeout_minutes billing_policy`),
    counting: {
      suffix: "/count_tokens",
      fields: words("model system messages tools tool_choice thinking output_config output_format resumption"),
    },
  },
  responses: {
    systemField: "instructions",
    turnsField: "input",
    limitFields: ["max_output_tokens"],
    defaultOutputTokens: 32_000,
    imageTokens: 50_000,
    promptFields: words(`tools tool_choice parallel_tool_calls reasoning text truncation context_management
      previous_response_id conversation prompt personality`),
    controlFields: words(`${OPENAI_CONTROLS} include max_tool_calls client_metadata`),
    counting: {
      suffix: "/input_tokens",
      fields: words("model instructions input tools tool_choice parallel_tool_calls reasoning text personality"),
    },
    waitsOutOutages: true,
  },
  chat: {
    systemField: undefined,
    turnsField: "messages",
    limitFields: ["max_completion_tokens", "max_tokens"],
    defaultOutputTokens: 16_384,
    imageTokens: 50_000,
    promptFields: words(`tools tool_choice parallel_tool_calls functions function_call response_format
      reasoning_effort verbosity`),
    controlFields: words(`${OPENAI_CONTROLS} n stop seed frequency_penalty presence_penalty logit_bias logprobs`),
  },
  gemini: {
    systemField: "systemInstruction",
    turnsField: "contents",
    // Thoughts count towards it.
    limitFields: ["maxOutputTokens"],
    settingsField: "generationConfig",
    defaultOutputTokens: 32_000,
    imageTokens: 8000,
    promptFields: words("tools toolConfig cachedContent"),
    controlFields: words("model generationConfig safetySettings serviceTier labels store"),
    counting: { suffix: ":countTokens", fields: words("contents systemInstruction tools toolConfig generationConfig") },
  },
};

/** Less than this is cut short before it has done anything. It is also the least that thinking may be given. */
const USEFUL_OUTPUT_TOKENS = 1024;

function countAt(call: JsonObject, name: string): number | undefined {
  const value = call[name];
  if (value === undefined || value === null) return undefined;
  if (typeof value === "number" && Number.isInteger(value) && value >= 0 && value < 2 ** 31) return value;
  throw new MalformedCall(`${name} is not a count`);
}

const thinkingBudgetOf = (call: JsonObject) => {
  const budget = fieldOf(call.thinking, "budget_tokens");
  return typeof budget === "number" ? budget : 0;
};

export interface OutputRange {
  readonly leastOutput: number;
  readonly mostOutput: number;
  /** Each is billed up to the limit. */
  readonly choices: number;
}

export function outputRangeOf(api: Api, call: JsonObject): OutputRange {
  // To some servers a limit of 0 is no limit.
  const limits = api.limitFields.flatMap((name) => countAt(call, name) ?? []).map((limit) => limit || 1);
  const mostOutput = limits.length > 0 ? Math.max(...limits) : api.defaultOutputTokens;
  const useful = USEFUL_OUTPUT_TOKENS * (thinkingBudgetOf(call) > 0 ? 2 : 1);
  return { mostOutput, leastOutput: Math.min(mostOutput, useful), choices: countAt(call, "n") || 1 };
}

/** Makes the provider stop at the limit. */
export function limitOutput(api: Api, call: JsonObject, limit: number): void {
  if (api.settingsField !== undefined) {
    const { settingsField, ...flat } = api;
    const settings = { ...(isObject(call[settingsField]) && call[settingsField]) };
    limitOutput(flat, settings, limit);
    call[settingsField] = settings;
    return;
  }
  const given = api.limitFields.filter((name) => isSet(call[name]));
  if (given.length === 0) call[api.limitFields[0]] = limit;
  for (const name of given) call[name] = Math.min(Number(call[name]) || 1, limit);
  if (isObject(call.thinking) && thinkingBudgetOf(call) >= limit) {
    // A new thinking budget empties the prompt cache, so it moves in few steps.
    const budget = Math.max(USEFUL_OUTPUT_TOKENS, 2 ** Math.floor(Math.log2(limit / 2)));
    call.thinking = { ...call.thinking, budget_tokens: budget };
  }
}
