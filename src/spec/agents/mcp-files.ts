// The operator's MCP servers, in the form that each shipped agent reads.
import { stringify } from "smol-toml";
import type { McpServer } from "../config/agent-settings.js";

type Servers = Readonly<Record<string, McpServer>>;

const mapped = (servers: Servers, convert: (server: McpServer) => object) =>
  Object.fromEntries(Object.entries(servers).map(([name, server]) => [name, convert(server)]));

/** `refer` gives the agent's way to name a variable. */
function secretUse({ secret, env }: McpServer, refer: (name: string) => string) {
  return {
    headers: secret === undefined ? {} : { Authorization: `Bearer ${refer(secret)}` },
    env: { ...env, ...(secret && { [secret]: refer(secret) }) },
  };
}

/** Claude Code's and Gemini CLI's. */
function usualForm(server: McpServer) {
  const { command, args = [], url } = server;
  const { headers, env } = secretUse(server, (name) => `\${${name}}`);
  return url === undefined ? { command, args, env } : { type: "http", url, headers };
}

function openCodeForm(server: McpServer) {
  const { command, args = [], url } = server;
  const { headers, env: environment } = secretUse(server, (name) => `{env:${name}}`);
  return url === undefined
    ? { type: "local", command: [command, ...args], environment }
    : { type: "remote", url, headers, oauth: false };
}

const codexForm = ({ command, args = [], env = {}, url, secret }: McpServer) =>
  url === undefined
    ? { command, args, env, env_vars: secret === undefined ? [] : [secret] }
    : { url, ...(secret && { bearer_token_env_var: secret }) };

/** By their names in the folder of the agent's settings. */
export const mcpFilesOf = (servers: Servers): Record<string, string> => ({
  "mcp.json": JSON.stringify({ mcpServers: mapped(servers, usualForm) }),
  // OpenCode would try to write the schema's address into a file that lacks it.
  "mcp.opencode.json": JSON.stringify({
    $schema: "https://opencode.ai/config.json",
    mcp: mapped(servers, openCodeForm),
  }),
  "mcp.codex.toml": `${stringify({ mcp_servers: mapped(servers, codexForm) })}\n`,
});
