// The hosts on which AWS and Google serve Claude.

export const bedrockRegionOf = (host: string): string | undefined =>
  /^bedrock-runtime(?:-fips)?\.([a-z]+(?:-[a-z]+)+-\d+)\.(?:amazonaws\.com|api\.aws)$/.exec(host)?.[1];

export function vertexLocationOf(host: string): string | undefined {
  const match = /^(?:([a-z0-9-]+)-aiplatform|aiplatform(?:\.([a-z]+)\.rep)?)\.googleapis\.com$/.exec(host);
  return match ? (match[1] ?? match[2] ?? "global") : undefined;
}
