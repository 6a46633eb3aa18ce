import { statSync } from "node:fs";
import { dirname, join } from "node:path";
import { findPlaces } from "../../base/places.js";
import { openDocument, parseOpened, readSmallFile } from "../document.js";
import type { UpstreamSettings } from "../grant/access.js";
import { DEFAULT_IMAGES } from "./image.js";
import type { Config, ConfigFile } from "./loaded.js";
import { resolvePath, resolveRepositories } from "./paths.js";
import { configSchema } from "./schema.js";
import { loadSections, type SectionSettings } from "./sections.js";

export type { Config };

const SYSTEM_CONFIG = "/etc/mayfly/config.yaml";
const DIRECT: UpstreamSettings = { connectTo: new Map(), allowPrivate: [], ca: undefined, proxyFor: () => undefined };

const namesProxy = () => Object.keys(process.env).some((name) => /^(https?|all)_proxy$/i.test(name));

async function readConfig(path: string, required: boolean): Promise<ConfigFile | undefined> {
  // Only absence is let through: a ceiling that cannot be read must not be skipped.
  if (!required && statSync(path, { throwIfNoEntry: false }) === undefined) return undefined;
  const bytes = readSmallFile(path, "bad_config", "Check the file, and the path in --config or MAYFLY_CONFIG.");
  const remedy = "Mend the config, then try it with `mayfly doctor`. Every key is in docs/reference.md.";
  const document = openDocument(path, bytes, { code: "bad_config", remedy });
  const keys = document.listKeys();
  const sections = await loadSections((key) => keys.includes(key));
  return { ...(await parseOpened(document, configSchema(sections))), path, sections };
}

/** A config that the user named must exist. */
export async function loadConfig(
  path: string,
  required: boolean,
  systemPath = SYSTEM_CONFIG,
  home = findPlaces().home,
): Promise<Config> {
  const own = path === systemPath ? undefined : await readConfig(path, required);
  const machine = await readConfig(systemPath, required && path === systemPath);
  const files = [machine, own].filter((each) => each !== undefined);
  const file = machine ? (await import("./machine.js")).settle(machine, own) : own && { ...own, fileOf: () => own };
  const machineKeys = Object.keys(machine?.value ?? {});
  const pathOf = (key: string) => (machineKeys.includes(key) ? systemPath : path);
  const folderOf = (key: string) => dirname(pathOf(key));
  const { repos = [], trustedTasks = [], safeCi = [] } = file?.value ?? {};
  const { settings, ...derived } =
    file && Object.keys(file.value).some((key) => file.sections.has(key))
      ? (await import("./resolve.js")).resolveSections(file, files, folderOf)
      : { settings: {} as SectionSettings, ceilings: [], presetsWithCredentials: [], presetDefaults: new Map() };
  const { upstream, images = DEFAULT_IMAGES } = settings;
  const origin = file?.fileOf("upstream").originOf("upstream", "caFile") ?? path;
  const caFile = upstream?.caFile ? { path: resolvePath(upstream.caFile, folderOf("upstream")), origin } : undefined;

  return {
    ...{ path, files, machineKeys, pathOf, telemetry: settings.telemetry, commits: settings.commits },
    repos: resolveRepositories(repos, folderOf("repos")),
    trustedTasks: trustedTasks.map((place) => resolvePath(place, folderOf("trustedTasks"))),
    safeCi: resolveRepositories(safeCi, folderOf("safeCi")),
    jail: file?.value.jail ?? true,
    observer: file?.value.observer ?? "auto",
    secrets: settings.secrets ?? new Map(),
    agents: settings.agents ?? {},
    agentPins: join(home, "agent-pins.v1"),
    vault: settings.vault,
    scan: settings.scan,
    export: settings.evidence,
    forges: settings.forges ?? [],
    alerts: settings.alerts ?? new Map(),
    serve: settings.serve,
    fleet: settings.fleet,
    models: settings.models,
    embeddings: settings.embeddings,
    provisioners: settings,
    upstream: upstream || namesProxy() ? (await import("./upstream.js")).resolveUpstream(upstream, caFile) : DIRECT,
    images,
    setupCache: settings.setupCache,
    ...derived,
  };
}
