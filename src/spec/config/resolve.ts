// What only a config with sections needs.
import type { Config, ConfigFile, Settled } from "./loaded.js";
import type { SectionSettings } from "./sections.js";

function ceilingOf(file: ConfigFile): Config["ceilings"] {
  const { ceiling: value }: SectionSettings = file.value;
  return value ? [{ value, originOf: (...key) => file.originOf("ceiling", ...key) }] : [];
}

/** `folderOf` gives the folder of the config that sets a key. */
export function resolveSections(settled: Settled, files: readonly ConfigFile[], folderOf: (key: string) => string) {
  const given: SectionSettings = settled.value;
  const settings: SectionSettings = Object.fromEntries(
    [...settled.sections]
      .filter(([key]) => given[key] !== undefined)
      .map(([key, { resolve }]) => [key, resolve ? resolve(given[key], folderOf(key)) : given[key]]),
  );
  const { presets = {} } = settings;
  return {
    settings,
    ceilings: files.flatMap(ceilingOf),
    presetsWithCredentials: Object.keys(presets).filter((name) => presets[name]?.credentials),
    presetDefaults: new Map(
      Object.entries(presets).flatMap(([name, { registry, downloads = [] }]) =>
        registry ? [[name, { registry, downloads }] as const] : [],
      ),
    ),
  };
}
