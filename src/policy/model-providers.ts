const PROVIDERS = [
  [/(^|\.)anthropic\.com$/, "anthropic"],
  [/(^|\.)(openai|chatgpt)\.com$/, "openai"],
  [/\.openai\.azure\.com$/, "azure.ai.openai"],
  [/\.azure\.com$/, "azure.ai.inference"],
  [/^bedrock/, "aws.bedrock"],
  [/^generativelanguage\.googleapis\.com$/, "gcp.gemini"],
  [/aiplatform\.googleapis\.com$/, "gcp.vertex_ai"],
  [/^api\.cohere\./, "cohere"],
  [/^api\.deepseek\./, "deepseek"],
  [/^api\.groq\./, "groq"],
  [/^api\.mistral\./, "mistral_ai"],
  [/^api\.perplexity\./, "perplexity"],
  [/^api\.x\.ai$/, "x_ai"],
] as const;

/** OpenTelemetry's name for whoever serves models there. Any other host stands for itself. */
export const providerOf = (host: string): string => PROVIDERS.find(([pattern]) => pattern.test(host))?.[1] ?? host;
