// Where each tool comes from. One that is not listed is conda-forge's package of that name.
import subset from "semver/ranges/subset.js";
import validRange from "semver/ranges/valid.js";
import { MayflyError } from "../../base/errors.js";
import type { Environment } from "../../sandbox/guest.js";
import { AGENT_HOME, WORKSPACE } from "../../sandbox/layout.js";
import type { Pin } from "./pins.js";

const MAX_RANGE_LENGTH = 200;

/** The newest release with long-term support. */
const NODE_LTS = "24";
const NODE_LINES = { erbium: "12", fermium: "14", gallium: "16", hydrogen: "18", iron: "20", jod: "22", krypton: "24" };
const OTHER_NAMES: Readonly<Record<string, string>> = { nodejs: "node", golang: "go", openjdk: "java" };

export interface ToolRequest {
  readonly name: string;
  /** In npm's spelling. */
  readonly range: string;
  readonly origin: string;
}

interface Kind {
  readonly source: "conda" | "npm";
  readonly package?: string;
  /** Taken where the range allows it. */
  readonly usual?: string;
  /** The Debian package that gives an image this tool. */
  readonly debian?: string;
  /** Without it, every command of the package, each through mise's launcher. */
  readonly commands?: readonly string[];
  readonly env?: (folder: string) => Environment;
}

const PNPM_ENV = {
  // It would otherwise install again before a script, in a phase that has no registry.
  pnpm_config_verify_deps_before_run: "false",
  // Where it would end up anyway, after trying to write to the root.
  npm_config_store_dir: `${WORKSPACE}/node_modules/.pnpm-store`,
  pnpm_config_store_dir: `${WORKSPACE}/node_modules/.pnpm-store`,
};
const PYTHON_ENV = { PATH: `${AGENT_HOME}/.venv/bin`, PYTHONDONTWRITEBYTECODE: "1" };

const KINDS: Readonly<Record<string, Kind>> = {
  node: {
    ...{ source: "conda", package: "nodejs", usual: NODE_LTS, debian: "nodejs" },
    commands: ["node", "npm", "npx", "corepack"],
  },
  npm: { source: "npm" },
  pnpm: { source: "npm", env: () => PNPM_ENV },
  yarn: { source: "npm" },
  bun: { source: "npm" },
  python: {
    ...{ source: "conda", usual: "3.13", debian: "python3" },
    commands: ["python", "python3", "python3.*", "python3-config", "pip", "pip3"],
    env: () => PYTHON_ENV,
  },
  uv: { source: "conda", commands: ["uv", "uvx"], env: () => ({ UV_PYTHON_DOWNLOADS: "never" }) },
  poetry: { source: "conda", commands: ["poetry"] },
  go: {
    ...{ source: "conda", package: "go-nocgo", debian: "golang-go", commands: ["go", "gofmt"] },
    env: () => ({ PATH: `${AGENT_HOME}/go/bin`, GOTOOLCHAIN: "local", CC: "gcc", CXX: "g++" }),
  },
  rust: {
    ...{ source: "conda", debian: "rustc" },
    commands: ["cargo", "cargo-*", "clippy-driver", "rustc", "rustdoc", "rustfmt"],
    env: () => ({ PATH: `${AGENT_HOME}/.cargo/bin` }),
  },
  kubectl: { source: "conda", package: "kubernetes-client", commands: ["kubectl"] },
  java: { source: "conda", package: "openjdk", env: (folder) => ({ JAVA_HOME: `${folder}/lib/jvm` }) },
};

export const usualName = (name: string): string => (Object.hasOwn(OTHER_NAMES, name) && OTHER_NAMES[name]) || name;

export function kindOf({ name, range }: ToolRequest): Kind & { readonly package: string } {
  const kind = (Object.hasOwn(KINDS, name) && KINDS[name]) || { source: "conda" };
  return { package: isBerry(name, range) ? "@yarnpkg/cli-dist" : name, ...kind };
}

export const isBerry = (name: string, version = "1"): boolean => name === "yarn" && /^\D*([2-9]|1\d)/.test(version);

function spellOut(name: string, version: string): string {
  const line = /^lts(?:[/-](.+))?$/i.exec(version);
  if (name === "node" && line) {
    const known = Object.entries(NODE_LINES).find(([each]) => each === line[1]?.toLowerCase());
    return known?.[1] ?? ((line[1] ?? "*") === "*" ? NODE_LTS : version);
  }
  if (/^(latest|stable|current|node)$/.test(version)) return "*";
  return version.replace(name === "java" ? /^[a-z-]+-|\+.*/g : /^(c?python|ruby)-|^(go|v)(?=\d)/, "");
}

/** Ranges that all allow the usual release become that, so that their repositories share one copy of it. */
export function requestFor({ name, version, origin }: Pin): ToolRequest {
  const range = spellOut(name, version.trim()).trim() || "*";
  if (range.length > MAX_RANGE_LENGTH || validRange(range) === null) {
    throw new MayflyError(
      "bad_task",
      `${origin} asks for ${name} ${JSON.stringify(version.slice(0, 80))}, which is not a released version or a range.`,
      `Name one in the task, as in tools: { ${name}: "1.2" }, or do without it: tools: { ${name}: false }.`,
    );
  }
  const { usual } = kindOf({ name, range, origin });
  return { name, range: usual && subset(usual, range) ? usual : range, origin };
}
