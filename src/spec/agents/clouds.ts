// Claude Code on Bedrock or Vertex: the same preset, with a cloud's address as its `baseUrl`.
import { MayflyError } from "../../base/errors.js";
import { bedrockRegionOf, vertexLocationOf } from "../../policy/cloud-models.js";
import type { HostPattern } from "../../policy/hosts.js";
import type { AgentPreset } from "./resolve.js";

interface BaseUrl {
  readonly href: string;
  readonly host: HostPattern;
  readonly port: number;
  readonly path: string;
}

const MODEL_VARIABLE = /^(MAYFLY|ANTHROPIC_DEFAULT_\w+)_MODEL$/;

/** The inference profiles that keep a call within its region's part of the world. Elsewhere only `global` has every model. */
const profileFor = (region: string) => /^(us-gov|us|eu)-/.exec(region)?.[1] ?? "global";

function onBedrock(preset: AgentPreset, { href, host, port, path }: BaseUrl, region: string): AgentPreset {
  if (path !== "")
    throw new MayflyError("bad_task", `${preset.origin}: Bedrock's baseUrl has no path.`, `Use https://${host}.`);
  const models = Object.entries(preset.env)
    .filter(([name, model]) => MODEL_VARIABLE.test(name) && model.startsWith("claude-"))
    .map(([name, model]) => [name, `${profileFor(region)}.anthropic.${model}`]);
  const actions = ["InvokeModel", "InvokeModelWithResponseStream", "CountTokens"].map((name) => `bedrock:${name}`);
  return {
    ...preset,
    // As a bearer token, so that AWS_ACCESS_KEY_ID can stand for another account in the agent's own commands.
    command: `export AWS_BEARER_TOKEN_BEDROCK="$BEDROCK" AWS_REGION="\${AWS_REGION:-${region}}" && ${preset.command}`,
    env: {
      ...preset.env,
      ...Object.fromEntries(models),
      CLAUDE_CODE_USE_BEDROCK: "1",
      ANTHROPIC_BEDROCK_BASE_URL: href,
    },
    network: [{ host, port, protocol: "aws", actions }],
    secret: { name: "BEDROCK", header: "authorization", usualSource: "aws: {}" },
  };
}

function onVertex(preset: AgentPreset, { href, host, port, path }: BaseUrl, location: string): AgentPreset {
  const project = new RegExp(`^/v1/projects/([\\w.:-]+)/locations/${location}$`).exec(path)?.[1];
  if (project === undefined) {
    const remedy = `Write it as https://${host}/v1/projects/PROJECT/locations/${location}.`;
    throw new MayflyError(
      "bad_task",
      `${preset.origin}: Vertex's baseUrl must name the project and the host's location.`,
      remedy,
    );
  }
  const paths = ["rawPredict", "streamRawPredict"].map((action) => `${path}/publishers/anthropic/models/*:${action}`);
  return {
    ...preset,
    command: `export ANTHROPIC_CUSTOM_HEADERS="Authorization: Bearer $VERTEX" && ${preset.command}`,
    env: {
      ...preset.env,
      CLAUDE_CODE_USE_VERTEX: "1",
      CLAUDE_CODE_SKIP_VERTEX_AUTH: "1",
      ANTHROPIC_VERTEX_BASE_URL: `${new URL(href).origin}/v1`,
      ANTHROPIC_VERTEX_PROJECT_ID: project,
      CLOUD_ML_REGION: location,
    },
    network: [{ host, port, protocol: "https", methods: ["POST"], paths }],
    secret: { name: "VERTEX", header: "authorization", usualSource: "google: {}" },
  };
}

/** Any other preset, and any other address, stays as it is. */
export function inCloud(preset: AgentPreset, baseUrl: BaseUrl): AgentPreset {
  if (preset.name !== "claude-code") return preset;
  const [region, location] = [bedrockRegionOf(baseUrl.host), vertexLocationOf(baseUrl.host)];
  if (region) return onBedrock(preset, baseUrl, region);
  return location ? onVertex(preset, baseUrl, location) : preset;
}
