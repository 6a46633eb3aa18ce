import { readdirSync } from "node:fs";
import { dirname } from "node:path";
import * as z from "zod";
import { MayflyError } from "../../base/errors.js";
import { packagePath } from "../../base/places.js";
import type { AgentsConfig } from "../config/agents.js";
import { resolvePath } from "../config/paths.js";
import { openDocument, readSmallFile } from "../document.js";
import * as field from "../fields.js";
import { parseOrExplain } from "../issues.js";
import type { Layer } from "../layer.js";
import type { OutputRule } from "../output-rules.js";
import { baseUrl, model } from "./fields.js";
import { integrity, packageVersion } from "./package-fields.js";

const { list, section } = field;

const npmPackage = section({
  package: z.string().regex(/^(@[a-z0-9][\w.-]*\/)?[a-z0-9][\w.-]*$/, "must be an npm package's name"),
  version: packageVersion,
  integrity,
  programs: z.record(
    field.bareName,
    z.string().regex(/^\w[\w.-]*(\/\w[\w.-]*)*$/, "must be a file in the package, such as bin/cli.js"),
  ),
});

const wording = {
  when: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  step: z.string().optional(),
};

const outputRule: z.ZodType<OutputRule> = section({
  ...wording,
  error: z.string().optional(),
  result: z.string().optional(),
  closing: z.string().optional(),
  fragment: z.string().optional(),
  each: z.string().optional(),
  items: list(section(wording)).optional(),
}).refine(({ each, items }) => (each === undefined) === (items === undefined), "needs each and items together");

const presetSchema = section({
  version: field.formatVersion,
  description: z.string(),
  layer: section({ x64: npmPackage.optional(), arm64: npmPackage.optional(), any: npmPackage.optional() }).optional(),
  packages: list(z.string().regex(/^[a-z0-9][a-z0-9+.-]+$/, "must be a Debian package's name")).optional(),
  files: z.record(z.string().regex(/^\w[\w.-]*$/, "must be a file's name"), z.string()).optional(),
  command: field.command,
  env: z.record(field.variableName, field.text).optional(),
  model: model.optional(),
  secret: section({
    name: field.variableName,
    header: z.string().regex(/^[a-z0-9_-]{1,64}$/, "must be a header's name in lower case, such as x-api-key"),
  }),
  baseUrl,
  api: list(
    section({
      methods: list(z.enum(["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"])).min(1),
      paths: list(z.string().regex(/^\/[\w/.~:@*-]*$/, "must be a path below baseUrl, such as /v1/messages")).min(1),
    }),
  ).min(1),
  output: list(outputRule).refine(
    (rules) => rules.some(({ result }) => result !== undefined),
    "needs a rule with a result, or every run would fail",
  ),
});
export type PresetFile = z.output<typeof presetSchema>;

/** The part of the operator's config that says which presets there are. */
export interface PresetSources {
  readonly path: string;
  readonly agents: AgentsConfig;
}

function findPresetFiles({ path, agents }: PresetSources): Map<string, string> {
  const files = new Map<string, string>();
  for (const file of readdirSync(packagePath("policies", "agents")).sort()) {
    if (file.endsWith(".yaml")) files.set(file.slice(0, -".yaml".length), packagePath("policies", "agents", file));
  }
  for (const [name, { file }] of Object.entries(agents)) {
    if (file !== undefined) files.set(name, resolvePath(file, dirname(path)));
  }
  const stray = Object.keys(agents).find((name) => !files.has(name));
  if (stray === undefined) return files;
  const message = `${path}: agents.${stray} is no shipped preset, and names no file.`;
  throw new MayflyError("bad_config", message, field.didYouMean(stray, [...files.keys()]));
}

/** `origin` is where the name was written. */
export function loadAgentPreset(name: string, origin: string, config: PresetSources): PresetFile {
  const files = findPresetFiles(config);
  const file = files.get(name);
  if (file === undefined) {
    const message = `${origin}: there is no agent preset ${name}.`;
    throw new MayflyError("bad_task", message, field.didYouMean(name, [...files.keys()]));
  }
  const remedy = "Mend the preset. Every key is in docs/reference/agents.md.";
  const bytes = readSmallFile(file, "bad_config", `Check agents.${name}.file in ${config.path}.`);
  return parseOrExplain(openDocument(file, bytes, { code: "bad_config", remedy }), presetSchema).value;
}

/** Sandboxes have this machine's processor. */
export function layerOf(name: string, { layer }: PresetFile, arch: string = process.arch): Layer | undefined {
  if (layer === undefined) return undefined;
  const chosen = (arch === "x64" || arch === "arm64" ? layer[arch] : undefined) ?? layer.any;
  if (chosen) return { name, ...chosen };
  const remedy = `Run it on ${Object.keys(layer).join(" or ")}, or add a package to the preset's layer.`;
  throw new MayflyError("unknown_image", `The preset ${name} has no package for ${arch} processors.`, remedy);
}
