// The keys of a task that belong to one feature each. A key's schema is loaded only if a task has it.
import { absent } from "../fields.js";

const FEATURES = {
  repo: () => import("./repo-keys.js"),
  services: () => import("./services-keys.js"),
  tools: () => import("./tools-keys.js"),
  packages: () => import("./tools-keys.js"),
  prove: () => import("./prove-keys.js"),
  expect: () => import("./output-keys.js"),
  outputs: () => import("./output-keys.js"),
  labels: () => import("./output-keys.js"),
  trigger: () => import("./trigger-keys.js"),
  network: () => import("./network-keys.js"),
  files: () => import("./files-keys.js"),
  publish: () => import("./publish-keys.js"),
};

type KeysOf<Key extends keyof typeof FEATURES> = Awaited<ReturnType<(typeof FEATURES)[Key]>>["taskKeys"];
export type FeatureKeys = { readonly [Key in keyof typeof FEATURES]: KeysOf<Key>[Key & keyof KeysOf<Key>] };

export async function loadFeatureKeys(given: readonly string[]): Promise<FeatureKeys> {
  const keys: Record<string, unknown> = {};
  for (const [key, load] of Object.entries(FEATURES)) {
    const { taskKeys }: { taskKeys: typeof keys } = given.includes(key) ? await load() : { taskKeys: {} };
    keys[key] = taskKeys[key] ?? absent;
  }
  return keys as FeatureKeys;
}
