// Reads the operator's instructions and skills. Nothing is found by looking: only what the config names is read.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { MayflyError, messageOf } from "../../base/errors.js";
import { formatBytes } from "../../base/units.js";
import { findDefaultHiding } from "../../policy/default-hiding.js";
import { resolvePath } from "../config/paths.js";
import { readSmallFile } from "../document.js";
import type { PresetSources } from "./preset-file.js";

const MAX_SKILL_FILES = 2000;
const MAX_SKILL_BYTES = 32 * 2 ** 20;
/** Where the agents keep their log-ins, beside the names that are hidden in any repository. */
const LOGIN_FILE = /(^|\/)(\.?credentials|auth|oauth_creds|\.claude)\.json$/i;
/** A subscription's or Google's tokens, which the scan for credentials does not know. */
const LOGIN_TOKEN = /\bsk-ant-o[ar]t\d\d-[\w-]{20}|\bya29\.[\w-]{20}|"(access|refresh|id)_?token"\s*:\s*"[\w./+-]{40}/i;
const LEFT_OUT = /^(\..*|node_modules|__pycache__)$/;

export interface OperatorFile {
  /** Below the folder of the agent's settings. */
  readonly path: string;
  /** On this machine. */
  readonly source: string;
  readonly content: Buffer;
  readonly isProgram: boolean;
}

export const holdsCredential = (source: string): MayflyError =>
  new MayflyError(
    "bad_config",
    `${source} seems to hold a credential, and the sandbox could read it.`,
    "Take it out, and give the agent one of the config's secrets instead.",
  );

/** A skill's own folder may be a link, as installers make them. A link inside one could lead anywhere. */
function* listSkill(folder: string, path: string, remedy: string): Generator<{ source: string; path: string }> {
  for (const entry of readdirSync(folder, { withFileTypes: true }).filter(({ name }) => !LEFT_OUT.test(name))) {
    const found = { source: join(folder, entry.name), path: `${path}/${entry.name}` };
    if (entry.isDirectory()) yield* listSkill(found.source, found.path, remedy);
    else if (entry.isFile()) yield found;
    else throw new MayflyError("bad_config", `${found.source} is a link or a device, and is not copied.`, remedy);
  }
}

function readSkills(folder: string, remedy: string): OperatorFile[] {
  const names = readdirSync(folder).filter(
    (name) => !LEFT_OUT.test(name) && existsSync(join(folder, name, "SKILL.md")),
  );
  if (names.length === 0) throw new MayflyError("bad_config", `${folder} has no folder with a SKILL.md.`, remedy);
  const files: OperatorFile[] = [];
  let bytes = 0;
  for (const name of names) {
    for (const file of listSkill(join(folder, name), `skills/${name}`, remedy)) {
      const { size, mode } = statSync(file.source);
      bytes += size;
      if (bytes > MAX_SKILL_BYTES || files.length >= MAX_SKILL_FILES) {
        const message = `The skills in ${folder} are over ${MAX_SKILL_FILES} files or ${formatBytes(MAX_SKILL_BYTES)}.`;
        throw new MayflyError("bad_config", message, "Name a folder with links to only those that the agent needs.");
      }
      files.push({ ...file, content: readFileSync(file.source), isProgram: (mode & 0o100) !== 0 });
    }
  }
  return files;
}

export function readOperatorFiles(preset: string, config: PresetSources): OperatorFile[] {
  const { instructions, skills } = config.agents[preset] ?? {};
  const remedyFor = (key: string) => `Check agents.${preset}.${key} in ${config.path}.`;
  const files: OperatorFile[] = [];
  if (instructions !== undefined) {
    const source = resolvePath(instructions, dirname(config.path));
    const content = readSmallFile(source, "bad_config", remedyFor("instructions"));
    files.push({ path: "instructions.md", source, content, isProgram: false });
  }
  try {
    if (skills !== undefined) files.push(...readSkills(resolvePath(skills, dirname(config.path)), remedyFor("skills")));
  } catch (error) {
    if (error instanceof MayflyError) throw error;
    throw new MayflyError("bad_config", `The skills cannot be read: ${messageOf(error)}`, remedyFor("skills"));
  }
  const login = files.find(
    ({ source, content }) =>
      findDefaultHiding(source) || LOGIN_FILE.test(source) || LOGIN_TOKEN.test(content.toString()),
  );
  if (login) throw holdsCredential(login.source);
  return files;
}
