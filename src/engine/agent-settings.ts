// Puts the operator's instructions, skills and MCP servers where a preset's command finds them.

import { runOrFail } from "../repo/guest-git.js";
import type { Guest } from "../sandbox/guest.js";
import { GUEST_FILES } from "../sandbox/layout.js";
import { shellQuote } from "../sandbox/shell-script.js";
import { mcpFilesOf } from "../spec/agents/mcp-files.js";
import { holdsCredential } from "../spec/agents/operator-files.js";
import type { AgentPreset } from "../spec/agents/resolve.js";
import type { Job } from "./job.js";
import { readPresetOutput } from "./preset-output.js";
import type { Role } from "./roles.js";
import { withoutCredentials } from "./scanning.js";

/** Root's, so neither the set-up nor a service can change what the agent starts with. */
const SETTINGS = `${GUEST_FILES}/settings`;

function chooseServers({ run }: Job, { grant }: Role, { mcpServers }: AgentPreset) {
  const usable = Object.entries(mcpServers).filter(([name, { secret }]) => {
    const isUsable = secret === undefined || grant.secrets.some((each) => each.name === secret);
    if (!isUsable) run.warn(`The MCP server ${name} was left out, as ${secret} is not among the task's secrets.`);
    return isUsable;
  });
  return Object.fromEntries(usable);
}

/** Gives the preset's variables, with those that tell its command what to load, and a way to read its output. */
export async function furnishPreset(job: Job, guest: Guest, role: Role, preset: AgentPreset) {
  const { signal } = job.run;
  const { operatorFiles } = preset;
  const servers = chooseServers(job, role, preset);
  const described = Object.entries(servers).map(([name, server]) => ({
    source: `The MCP server ${name}`,
    content: JSON.stringify(server),
  }));
  for (const { source, content } of [...operatorFiles, ...described]) {
    const text = content.toString();
    // Fonts and pictures are most of a skill's bytes, and slow to scan for shapes.
    const masked = text.includes("\0") ? job.secrets.redact(text) : await withoutCredentials(job, text);
    if (masked !== text) throw holdsCredential(source);
  }

  const contents = {
    "instructions.md": "",
    ...preset.files,
    ...mcpFilesOf(servers),
    ...Object.fromEntries(operatorFiles.map(({ path, content }) => [path, content])),
  };
  const files = Object.entries(contents).map(([path, content]) => ({ path: `${SETTINGS}/${path}`, content }));
  await guest.writeFiles(files, signal);
  const programs = operatorFiles
    .filter(({ isProgram }) => isProgram)
    .map(({ path }) => shellQuote(`${SETTINGS}/${path}`));
  if (programs.length > 0) {
    await runOrFail(guest, "install the skills", `chmod +x ${programs.join(" ")}`, { user: "root", signal });
  }
  const fromRepository =
    role.name === "evaluator" ? "" : preset.settings.repositorySettings ? "settings" : "instructions";
  const env = {
    ...preset.env,
    MAYFLY_SETTINGS: SETTINGS,
    MAYFLY_MCP_SERVERS: Object.keys(servers).join(),
    MAYFLY_FROM_REPOSITORY: fromRepository,
  };
  return { env, readOutput: () => readPresetOutput(job.run, preset, role.name) };
}
