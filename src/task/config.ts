import { X509Certificate } from "node:crypto";
import { statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, resolve } from "node:path";
import type * as z from "zod";
import { MayflyError } from "../core/errors.js";
import type { SecretGrant, SecretSource, UpstreamSettings } from "./access.js";
import { configSchema, type Restrictions } from "./config-schema.js";
import { type Located, parseFile, readSmallFile } from "./document.js";

const SYSTEM_CONFIG = "/etc/mayfly/config.yaml";
const DEFAULT_IMAGE_AGE_MS = 14 * 86_400e3;

type ConfigFile = Located<z.output<typeof configSchema>>;

export interface OfferedSecret extends SecretGrant {
  /** Absent: any task may ask for it. */
  readonly repos: readonly string[] | undefined;
}

/** What the operator allows, with every path made absolute. */
export interface Config {
  readonly path: string;
  readonly found: boolean;
  readonly repos: readonly string[];
  readonly trustedTasks: readonly string[];
  readonly secrets: ReadonlyMap<string, OfferedSecret>;
  readonly upstream: UpstreamSettings;
  readonly presetsWithCredentials: readonly string[];
  readonly images: { readonly maxAgeMs: number; readonly mirror?: string | undefined };
  /** The machine's and the operator's. All of them apply. */
  readonly ceilings: readonly Located<Restrictions>[];
}

function readConfig(path: string, required: boolean): ConfigFile | undefined {
  // Only absence is let through: a ceiling that cannot be read must not be skipped.
  if (!required && statSync(path, { throwIfNoEntry: false }) === undefined) return undefined;
  const bytes = readSmallFile(path, "bad_config", "Check the file, and the path in --config or MAYFLY_CONFIG.");
  const remedy = "Mend the config, then try it with `mayfly doctor`. Every key is in docs/reference.md.";
  return parseFile(path, bytes, { schema: configSchema, code: "bad_config", remedy });
}

function readCertificates(path: string, origin: string): string {
  const remedy = `Point upstream.caFile (${origin}) at a file of PEM certificates.`;
  const pem = readSmallFile(path, "bad_config", remedy).toString();
  try {
    new X509Certificate(pem);
  } catch (cause) {
    throw new MayflyError("bad_config", `${path} holds no PEM certificate.`, remedy, { cause });
  }
  return pem;
}

function ceilingOf(file: ConfigFile | undefined): Located<Restrictions>[] {
  const value = file?.value.ceiling;
  return file && value ? [{ value, originOf: (...key) => file.originOf("ceiling", ...key) }] : [];
}

/** A config that the user named must exist. */
export function loadConfig(path: string, required: boolean, systemPath = SYSTEM_CONFIG): Config {
  const file = readConfig(path, required);
  const { repos = [], trustedTasks = [], secrets = {}, upstream, presets = {}, images } = file?.value ?? {};
  const folder = dirname(path);
  const absolute = (place: string) => resolve(folder, place.replace(/^~(?=\/|$)/, homedir()));
  const addresses = (patterns: string[]) => patterns.map((each) => (/^[.~]/.test(each) ? absolute(each) : each));
  const sourceOf = ({ env, file, command = "" }: { env?: string; file?: string; command?: string }): SecretSource => {
    if (env !== undefined) return { env };
    return file !== undefined ? { file: absolute(file) } : { command, cwd: folder };
  };

  return {
    path,
    found: file !== undefined,
    repos: addresses(repos),
    trustedTasks: trustedTasks.map(absolute),
    secrets: new Map(
      Object.entries(secrets).map(([name, { from, hosts, header = "authorization", repos }]) => [
        name,
        { name, from: sourceOf(from), hosts, header, repos: repos && addresses(repos) },
      ]),
    ),
    upstream: {
      connectTo: upstream?.connectTo ?? new Map(),
      allowPrivate: upstream?.allowPrivate ?? [],
      ca: file && upstream?.caFile && readCertificates(absolute(upstream.caFile), file.originOf("upstream", "caFile")),
    },
    presetsWithCredentials: Object.keys(presets).filter((name) => presets[name]?.credentials),
    images: { maxAgeMs: images?.maxAge ?? DEFAULT_IMAGE_AGE_MS, mirror: images?.mirror },
    ceilings: [...(path === systemPath ? [] : ceilingOf(readConfig(systemPath, false))), ...ceilingOf(file)],
  };
}
