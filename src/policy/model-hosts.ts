import { coversHost, type HostPattern } from "./hosts.js";

/** Their whole API is known to the gateway, so that any other endpoint can be refused. */
const FIRST_PARTY_HOST = /^(api\.anthropic\.com|([a-z]+\.)?api\.openai\.com|generativelanguage\.googleapis\.com)$/;
const PROVIDER_HOSTS = [
  FIRST_PARTY_HOST,
  /\.(openai|services\.ai|cognitiveservices)\.azure\.com$/,
  /^bedrock[\w-]*\.[\w-]+\.(amazonaws\.com|api\.aws)$/,
  /^([\w-]+-)?aiplatform(\.[\w.-]+)?\.googleapis\.com$/,
  /^api\.(cerebras|cohere|deepseek|fireworks|groq|mistral|moonshot|perplexity|together|x|z)\.(ai|com|xyz)$/,
  /^(chatgpt\.com|(api\.)?openrouter\.ai|router\.huggingface\.co|api\.githubcopilot\.com)$/,
];

export const isFirstParty = (host: string): boolean => FIRST_PARTY_HOST.test(host);
export const isProviderHost = (host: string): boolean => PROVIDER_HOSTS.some((pattern) => pattern.test(host));

/** Whether a network rule for this host, which may be a wildcard, reaches a model host. */
export function reachesModels(allowed: HostPattern, modelHosts: readonly HostPattern[]): boolean {
  const example = allowed.replace(/^\*/, "api");
  return isProviderHost(example) || modelHosts.some((host) => coversHost(host, allowed) || coversHost(allowed, host));
}
