import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { ensureImage } from "../../src/images/store.js";
import { layerOf, loadAgentPreset } from "../../src/spec/agents/preset-file.js";
import { startModelServer, type Trouble, type Turn } from "../support/model-server.js";
import { makeProject, type ProjectOptions } from "../support/project.js";
import { never, testCache } from "../support/sandboxes.js";

export const MODEL_KEY = "real-model-key-7d41c09be352";
export const COMPANY_GATEWAY = "llm.example.com";

export const AGENTS = [
  { preset: "claude-code", secret: "ANTHROPIC_API_KEY", host: "api.anthropic.com", endpoint: "/v1/messages?beta=true" },
  { preset: "codex", secret: "OPENAI_API_KEY", host: "api.openai.com", endpoint: "/responses" },
] as const;

/** Only the full suite builds their images. */
export const OTHER_AGENTS = [
  { preset: "gemini", secret: "GEMINI_API_KEY", host: "generativelanguage.googleapis.com" },
  { preset: "opencode", secret: "ANTHROPIC_API_KEY", host: "api.anthropic.com" },
] as const;
const ALL_AGENTS = [...AGENTS, ...OTHER_AGENTS];

/** For a run that builds its own image, with this user's npm and apt settings. */
export const WITH_MIRRORS = { HOME: process.env.HOME! };

export const shippedPreset = (name: string) => loadAgentPreset(name, "a test", { path: "config.yaml", agents: {} });

/** Built here, where npm has its settings: a project's HOME is empty. */
export function ensureAgentImage(preset: string) {
  const layer = layerOf(preset, shippedPreset(preset));
  return ensureImage({ cache: testCache, name: "base", layer, maxAgeMs: 14 * 86_400e3, progress() {}, signal: never });
}

/** A project whose model hosts all lead to one scripted server. `ca` is trusted beside that server's. */
export async function makeAgentProject(
  script: Turn[],
  options: ProjectOptions & { ca?: string; trouble?: Trouble; secrets?: object },
) {
  const model = await startModelServer(MODEL_KEY, script, options.trouble);
  const secrets = ALL_AGENTS.map(({ secret, host }) => [
    secret,
    { from: { env: "KEY" }, hosts: [host, COMPANY_GATEWAY] },
  ]);
  const connectTo = model.connectTo(COMPANY_GATEWAY, ...ALL_AGENTS.map(({ host }) => host));
  const project = makeProject({
    ...options,
    env: { KEY: MODEL_KEY, ...options.env },
    config: {
      secrets: { ...Object.fromEntries(secrets), ...options.secrets },
      ...options.config,
      upstream: { caFile: "ca.pem", connectTo: { ...connectTo, ...options.config?.upstream?.connectTo } },
    },
  });
  writeFileSync(join(project.folder, "ca.pem"), `${model.ca}\n${options.ca ?? ""}`);
  return {
    ...project,
    model,
    async [Symbol.asyncDispose]() {
      await project[Symbol.asyncDispose]();
      await model[Symbol.asyncDispose]();
    },
  };
}
