import * as z from "zod";
import type { TokenCounts } from "../../../journal/events/models.js";
import { fieldOf, itemsOf } from "./json.js";
import type { ApiName } from "./routes.js";

export interface Usage {
  /** One for each time that a model was sampled. `model` is named where it may not be the call's own. */
  readonly samples: readonly { readonly counts: TokenCounts; readonly model?: string | undefined }[];
  readonly tier?: string | undefined;
  readonly searches?: number;
  /** Kept inside one country, for a surcharge. */
  readonly isRegional?: boolean;
}

const count = z.int().min(0);
const countOrNone = count.nullish().transform((value) => value ?? 0);

const anthropicSample = z.object({
  model: z.string().nullish(),
  input_tokens: count,
  output_tokens: count,
  cache_read_input_tokens: countOrNone,
  cache_creation_input_tokens: countOrNone,
  cache_creation: z.object({ ephemeral_1h_input_tokens: countOrNone }).nullish(),
});
const anthropicUsage = anthropicSample.extend({
  iterations: z.array(anthropicSample).nullish(),
  server_tool_use: z.object({ web_search_requests: countOrNone }).nullish(),
  inference_geo: z.string().nullish(),
});

function readAnthropic(value: unknown): Usage | undefined {
  const usage = anthropicUsage.safeParse(value).data;
  if (!usage) return undefined;
  const samples = (usage.iterations?.length ? usage.iterations : [usage]).map((sample) => {
    const cacheWrite1h = sample.cache_creation?.ephemeral_1h_input_tokens ?? 0;
    const counts = {
      input: sample.input_tokens,
      cacheRead: sample.cache_read_input_tokens,
      cacheWrite: Math.max(0, sample.cache_creation_input_tokens - cacheWrite1h),
      cacheWrite1h,
      output: sample.output_tokens,
    };
    return { counts, model: sample.model ?? undefined };
  });
  const searches = usage.server_tool_use?.web_search_requests ?? 0;
  return { samples, searches, isRegional: usage.inference_geo === "us" };
}

const openAiUsage = z.object({
  input: count,
  output: count,
  details: z.object({ cached_tokens: countOrNone, cache_write_tokens: countOrNone }).nullish(),
});

/** Here cached tokens are counted among the input. */
function readOpenAi(reply: unknown, inputName: string, outputName: string): Usage | undefined {
  const at = (name: string) => fieldOf(fieldOf(reply, "usage"), name);
  const given = { input: at(inputName), output: at(outputName), details: at(`${inputName}_details`) };
  const usage = openAiUsage.safeParse(given).data;
  if (!usage) return undefined;
  const { cached_tokens: cacheRead = 0, cache_write_tokens: cacheWrite = 0 } = usage.details ?? {};
  const input = usage.input - cacheRead - cacheWrite;
  if (input < 0) return undefined;
  const tier = fieldOf(reply, "service_tier");
  return {
    samples: [{ counts: { input, cacheRead, cacheWrite, cacheWrite1h: 0, output: usage.output } }],
    tier: typeof tier === "string" ? tier : undefined,
  };
}

const geminiUsage = z.object({
  promptTokenCount: count,
  totalTokenCount: count,
  cachedContentTokenCount: countOrNone,
  toolUsePromptTokenCount: countOrNone,
  candidatesTokenCount: countOrNone,
  thoughtsTokenCount: countOrNone,
});

/** Cached tokens are counted among the prompt's. Whatever else the total holds is priced as output, as thoughts are. */
function readGemini(reply: unknown): Usage | undefined {
  // Without `alt=sse`, a stream is one list.
  const last = itemsOf(reply).at(-1);
  const usage = geminiUsage.safeParse(fieldOf(last, "usageMetadata")).data;
  if (!usage || usage.cachedContentTokenCount > usage.promptTokenCount) return undefined;
  const prompt = usage.promptTokenCount + usage.toolUsePromptTokenCount;
  const cacheRead = usage.cachedContentTokenCount;
  const output = Math.max(usage.totalTokenCount - prompt, usage.candidatesTokenCount + usage.thoughtsTokenCount);
  const queries = itemsOf(fieldOf(last, "candidates")).flatMap((candidate) =>
    itemsOf(fieldOf(fieldOf(candidate, "groundingMetadata"), "webSearchQueries")),
  );
  const counts = { input: prompt - cacheRead, cacheRead, cacheWrite: 0, cacheWrite1h: 0, output };
  return { samples: [{ counts }], searches: queries.length };
}

/** From a whole reply. Gives nothing when it cannot be read. */
export function readUsage(api: ApiName, reply: unknown): Usage | undefined {
  if (api === "messages") return readAnthropic(fieldOf(reply, "usage"));
  if (api === "gemini") return readGemini(reply);
  if (api === "chat") return readOpenAi(reply, "prompt_tokens", "completion_tokens");
  return readOpenAi(reply, "input_tokens", "output_tokens");
}
