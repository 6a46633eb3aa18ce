import { MayflyError } from "../../base/errors.js";
import { coversHost, type HostPattern } from "../../policy/hosts.js";
import type { Environment } from "../../sandbox/guest.js";
import type { McpServer } from "../config/agent-settings.js";
import type { OfferedSecret } from "../config/secret.js";
import type { Located } from "../document.js";
import type { Layer } from "../layer.js";
import type { NetworkEntry } from "../network-entry.js";
import type { OutputRule } from "../output-rules.js";
import { inCloud } from "./clouds.js";
import type { AgentRequest } from "./fields.js";
import { describeSettings, type GivenSettings } from "./given-settings.js";
import { type OperatorFile, readOperatorFiles } from "./operator-files.js";
import { loadAgentPreset } from "./preset-file.js";
import { chooseLayer, type VersionSources } from "./version.js";

/** A preset, with the task's and the operator's choices filled in. It grants nothing: it adds to what the task asks. */
export interface AgentPreset {
  readonly name: string;
  /** Where the task names it, such as `mayfly.yaml:3`. */
  readonly origin: string;
  readonly layer: Layer | undefined;
  readonly command: string;
  readonly env: Environment;
  readonly output: readonly OutputRule[];
  /** Debian's, which the agent works better with. */
  readonly packages: readonly string[];
  /** The preset's own, by their names in the folder of the agent's settings. */
  readonly files: Readonly<Record<string, string>>;
  readonly operatorFiles: readonly OperatorFile[];
  readonly mcpServers: Readonly<Record<string, McpServer>>;
  readonly settings: GivenSettings;
  readonly network: readonly NetworkEntry[];
  readonly secret: { readonly name: string; readonly header: string; readonly usualSource?: string };
  readonly modelHosts: readonly HostPattern[];
}

export interface AgentOffers extends VersionSources {
  readonly secrets: ReadonlyMap<string, Pick<OfferedSecret, "hosts" | "header" | "from">>;
}

function checkSecret({ name, origin, secret }: AgentPreset, host: HostPattern, config: AgentOffers): void {
  const needing = `${origin}: the preset ${name} needs the secret ${secret.name}`;
  const offer = config.secrets.get(secret.name);
  const lines = (...keys: string[]) =>
    ["", "secrets:", `  ${secret.name}:`, ...keys.map((key) => `    ${key}`)].join("\n");
  // The host may be a repository's choice, so the operator is not told simply to send it the key.
  const trusting = `If ${host} may have this key`;
  if (offer === undefined) {
    const addition = lines(secret.usualSource ?? `from: { env: ${secret.name} }`, `hosts: [${host}]`);
    const remedy = `${trusting}, add this to ${config.path}, below \`version: 1\`:${addition}`;
    throw new MayflyError("unknown_secret", `${needing}, which the config lacks.`, remedy);
  }
  if (!offer.hosts.some((bound) => coversHost(bound, host))) {
    const hosts = [...offer.hosts, host].map((each) => (each.startsWith("*") ? `"${each}"` : each));
    const remedy = `${trusting}, change its hosts in ${config.path}:${lines(`hosts: [${hosts.join(", ")}]`)}`;
    const message = `${needing} for ${host}, but the config binds it to ${offer.hosts.join(", ")}.`;
    throw new MayflyError("secret_not_allowed", message, remedy);
  }
  if (offer.header !== undefined && offer.header !== secret.header) {
    const message = `${needing} in the header ${secret.header}, but the config keeps it to ${offer.header}.`;
    const remedy = `Change its header in ${config.path}:${lines(`header: ${secret.header}`)}`;
    throw new MayflyError("secret_not_allowed", message, remedy);
  }
}

/** Gives nothing for an agent that is a shell command. `prompt` is the run's, which may not be the task's. */
export async function resolveAgent(
  task: Located<{ readonly agent: AgentRequest }>,
  config: AgentOffers,
  prompt: string,
  role = "agent",
): Promise<AgentPreset | undefined> {
  const { agent } = task.value;
  const name = agent.preset;
  if (name === undefined) return undefined;
  const origin = task.originOf("agent", "preset");
  const file = loadAgentPreset(name, origin, config);
  if (prompt.trim() === "") {
    const remedy = "Say what to do in agent.prompt, or with `mayfly run --prompt TEXT`.";
    throw new MayflyError("bad_task", `${origin}: the preset ${name} needs a prompt.`, remedy);
  }
  if (role === "evaluator" && agent.repositorySettings) {
    const message = `${task.originOf("agent", "repositorySettings")}: an evaluator loads nothing from the commit that it judges.`;
    throw new MayflyError("bad_task", message, "Remove repositorySettings, and put what it must know in its prompt.");
  }
  const defaults = config.agents[name];
  const baseUrl = agent.baseUrl ?? defaults?.baseUrl ?? file.baseUrl;
  const { href, host, port, path: prefix } = baseUrl;
  const operatorFiles = readOperatorFiles(name, config);
  // A server would run in the workspace, and what it says of its tools would be the commit's word.
  const mcpServers = role === "evaluator" ? {} : (defaults?.mcpServers ?? {});
  const preset: AgentPreset = {
    name,
    origin,
    layer: await chooseLayer(name, file, config),
    command: file.command,
    // As variables, so that neither is ever read as shell code.
    env: { ...file.env, MAYFLY_MODEL: agent.model ?? defaults?.model ?? file.model ?? "", MAYFLY_BASE_URL: href },
    output: file.output,
    packages: file.packages ?? [],
    files: file.files ?? {},
    operatorFiles,
    mcpServers,
    settings: describeSettings(operatorFiles, mcpServers, agent.repositorySettings ?? false),
    network: file.api.map(({ methods, paths }) => ({
      host,
      protocol: "https",
      port,
      methods,
      paths: paths.map((path) => prefix + path),
    })),
    secret: file.secret,
    modelHosts: [host],
  };
  const placed = inCloud(preset, baseUrl);
  checkSecret(placed, host, config);
  return placed;
}
