import type * as z from "zod";
import type { Located } from "../document.js";
import type { UpstreamSettings } from "../grant/access.js";
import type { Layer } from "../layer.js";
import type { RegistryDefaults } from "../network-presets/languages.js";
import type { AgentsConfig } from "./agents.js";
import type { AlertSenders } from "./alerts.js";
import type { SetupCacheConfig } from "./cache.js";
import type { CommitsConfig } from "./commits.js";
import type { EmbeddingsSettings } from "./embeddings.js";
import type { ExportSettings } from "./evidence.js";
import type { FleetSettings } from "./fleet.js";
import type { ForgeConfig } from "./forge.js";
import type { ImageSettings } from "./image.js";
import type { ModelConfig } from "./model.js";
import type { Restrictions } from "./restrictions.js";
import type { ScanSettings } from "./scan.js";
import type { configSchema } from "./schema.js";
import type { OfferedSecret } from "./secret.js";
import type { SectionSettings, Sections } from "./sections.js";
import type { ServeSettings } from "./serve.js";
import type { TelemetrySettings } from "./telemetry.js";
import type { VaultSettings } from "./vault.js";

export interface ConfigFile extends Located<z.output<ReturnType<typeof configSchema>>> {
  readonly path: string;
  readonly sections: Sections;
}

/** What applies of the machine's config and the user's. */
export interface Settled extends Pick<ConfigFile, "value" | "sections"> {
  /** The one that sets this top-level key. */
  fileOf(key: string): ConfigFile;
}

/** What the operator allows, with every path made absolute. */
export interface Config {
  /** The user's, which need not exist. */
  readonly path: string;
  /** Those that exist, the machine's first. */
  readonly files: readonly ConfigFile[];
  /** The top-level keys that the machine's config has, even with no value. */
  readonly machineKeys: readonly string[];
  /** The file in which this top-level key is set, or else would be. */
  pathOf(key: string): string;
  readonly repos: readonly string[];
  readonly trustedTasks: readonly string[];
  readonly safeCi: readonly string[];
  readonly jail: boolean;
  readonly observer: "auto" | "strace";
  readonly secrets: ReadonlyMap<string, OfferedSecret>;
  readonly agents: AgentsConfig;
  /** The file of the hashes that agents' versions had at their first use. */
  readonly agentPins: string;
  /** What a resumed run began with. */
  readonly keptLayers?: readonly Layer[];
  readonly vault: VaultSettings | undefined;
  readonly scan: ScanSettings | undefined;
  readonly export: ExportSettings | undefined;
  readonly telemetry: TelemetrySettings | undefined;
  readonly forges: readonly ForgeConfig[];
  readonly alerts: AlertSenders;
  readonly serve: ServeSettings | undefined;
  readonly fleet: FleetSettings | undefined;
  readonly embeddings?: EmbeddingsSettings | undefined;
  readonly models: ModelConfig | undefined;
  readonly provisioners: SectionSettings;
  readonly upstream: UpstreamSettings;
  readonly presetsWithCredentials: readonly string[];
  readonly presetDefaults: ReadonlyMap<string, RegistryDefaults>;
  readonly images: ImageSettings;
  readonly setupCache: SetupCacheConfig | undefined;
  readonly commits: CommitsConfig | undefined;
  /** The machine's and the operator's. All of them apply. */
  readonly ceilings: readonly Located<Restrictions>[];
}
