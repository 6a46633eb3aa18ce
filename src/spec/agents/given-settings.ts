// What `check` shows and the journal keeps of the settings that a preset's agent starts with.
import { createHash } from "node:crypto";
import type { McpServer } from "../config/agent-settings.js";
import type { OperatorFile } from "./operator-files.js";

const hashOf = (content: Buffer | string) => createHash("sha256").update(content).digest("hex");

function describeSkills(files: readonly OperatorFile[]) {
  const names = new Set(files.flatMap(({ path }) => /^skills\/([^/]+)/.exec(path)?.[1] ?? []));
  return [...names].sort().map((name) => {
    const lines = files
      .filter(({ path }) => path.startsWith(`skills/${name}/`))
      .map(({ path, content, isProgram }) => JSON.stringify([path, hashOf(content), isProgram]));
    return { name, sha256: hashOf(lines.sort().join("\n")) };
  });
}

/** A server's arguments and variables are only hashed, as they have yet to be scanned for credentials. */
export function describeSettings(
  files: readonly OperatorFile[],
  servers: Readonly<Record<string, McpServer>>,
  repositorySettings: boolean,
) {
  const instructions = files.find(({ path }) => path === "instructions.md");
  return {
    instructions: instructions && { source: instructions.source, sha256: hashOf(instructions.content) },
    skills: describeSkills(files),
    mcpServers: Object.entries(servers).map(([name, server]) => ({
      name,
      secret: server.secret,
      sha256: hashOf(JSON.stringify(server)),
    })),
    repositorySettings,
  };
}
export type GivenSettings = ReturnType<typeof describeSettings>;
