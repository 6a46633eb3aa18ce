import type { Config } from "../config/index.js";
import { resolveSource } from "../config/secret.js";
import { loadAgentPreset } from "./preset-file.js";

/** For a preset that the user named. If the config lacks its key, that comes from its variable, for the provider alone. */
export function withUsualKey(config: Config, preset: string): Config {
  const { secret, baseUrl } = loadAgentPreset(preset, "--preset", config);
  const { name, header } = secret;
  // The machine's list of secrets is the whole list.
  if (config.secrets.has(name) || config.machineKeys.includes("secrets")) return config;
  const offer = { name, header, from: resolveSource({ env: name }, ""), hosts: [baseUrl.host], repos: undefined };
  return { ...config, secrets: new Map([...config.secrets, [name, offer]]) };
}
