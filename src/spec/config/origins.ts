import { formatKey } from "../key-path.js";
import type { ConfigFile } from "./loaded.js";

/** Where one key of the configs was written. Never its value, which may hold a credential. */
export interface SettingOrigin {
  readonly key: string;
  /** Such as `/etc/mayfly/config.yaml:12`. With two, the user's repeats or narrows the machine's. */
  readonly origins: readonly string[];
}

function listPaths(value: unknown, path: readonly string[]): (readonly string[])[] {
  const isSection = typeof value === "object" && value !== null && !Array.isArray(value);
  const given = isSection ? Object.entries(value).filter(([, each]) => each !== undefined) : [];
  const isDeepEnough = path.length === (path[0] === "ceiling" ? 3 : 2);
  return given.length === 0 || isDeepEnough ? [path] : given.flatMap(([key, each]) => listPaths(each, [...path, key]));
}

/** `files` has the machine's first. A key that is not listed has its default. */
export function listOrigins(files: readonly ConfigFile[]): SettingOrigin[] {
  const origins = new Map<string, string[]>();
  for (const file of files) {
    const { $schema: _, version: __, ...value } = file.value;
    for (const path of listPaths(value, []).filter(({ length }) => length > 0))
      origins.set(formatKey(path), [...(origins.get(formatKey(path)) ?? []), file.originOf(...path)]);
  }
  return [...origins].map(([key, places]) => ({ key, origins: places })).sort((a, b) => a.key.localeCompare(b.key));
}
