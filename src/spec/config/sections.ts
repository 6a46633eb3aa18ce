// The sections of the config that belong to one feature each. A section's code is loaded only if a config has it.
import type * as z from "zod";
import type { ProvisionerKind } from "../../../provisioners/kind.js";
import { PROVISIONERS } from "../../../provisioners/registry.js";
import { absent } from "../fields.js";

/** What a feature's file exports as `configSection`. */
export interface ConfigSection<Given = unknown, Settings = Given> {
  readonly schema: z.ZodType<Given | undefined>;
  /** Fills in defaults, and makes paths absolute. `folder` is the config's. Without it, the settings are as given. */
  resolve?(given: Given, folder: string): Settings | undefined;
}

const kinds: readonly ProvisionerKind[] = PROVISIONERS;
const OF_PROVISIONERS: object = Object.fromEntries(
  kinds.flatMap(({ name, loadConfig }) => (loadConfig ? [[name, loadConfig]] : [])),
);

const FEATURES = {
  secrets: () => import("./secret.js"),
  agents: () => import("./agents.js"),
  vault: () => import("./vault.js"),
  scan: () => import("./scan.js"),
  evidence: () => import("./evidence.js"),
  telemetry: () => import("./telemetry.js"),
  forges: () => import("./forge.js"),
  commits: () => import("./commits.js"),
  alerts: () => import("./alerts.js"),
  serve: () => import("./serve.js"),
  fleet: () => import("./fleet.js"),
  embeddings: () => import("./embeddings.js"),
  models: () => import("./model.js"),
  ...OF_PROVISIONERS,
  upstream: () => import("./upstream-keys.js"),
  presets: () => import("./presets.js"),
  images: () => import("./image-keys.js"),
  setupCache: () => import("./cache.js"),
  ceiling: () => import("./restrictions.js"),
};

type SettingsOf<Section extends { schema: z.ZodType }> = Section extends { resolve(...given: never): infer Settings }
  ? Settings
  : z.output<Section["schema"]>;

/** By key, for the sections that a config has. Only each provisioner knows the type of its own. */
export type SectionSettings = Readonly<Record<string, unknown>> & {
  readonly [Key in keyof typeof FEATURES]?: SettingsOf<Awaited<ReturnType<(typeof FEATURES)[Key]>>["configSection"]>;
};

export type Sections = ReadonlyMap<string, ConfigSection>;

export async function loadSections(isWanted: (key: string) => boolean): Promise<Sections> {
  const sections = new Map<string, ConfigSection>();
  for (const [key, load] of Object.entries(FEATURES)) {
    sections.set(key, isWanted(key) ? (await load()).configSection : { schema: absent });
  }
  return sections;
}
