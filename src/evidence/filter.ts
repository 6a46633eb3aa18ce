import { compileGlob } from "../policy/globs.js";
import { canonicalHost, coversHost, type HostPattern } from "../policy/hosts.js";
import type { StoredEvent } from "./journal-format.js";

export interface EventFilter {
  readonly denied?: boolean | undefined;
  /** Whole types, or families such as `net`. */
  readonly types?: readonly string[] | undefined;
  /** A glob. Without a leading slash it matches at any depth. */
  readonly path?: string | undefined;
  readonly host?: HostPattern | undefined;
}

/** An event must pass every part that is given. */
export function compileFilter({ denied, types, path, host }: EventFilter): (event: StoredEvent) => boolean {
  const matchesPath = path === undefined ? undefined : compileGlob(path.startsWith("/") ? path : `**/${path}`);
  const families = types?.map((type) => `${type.replace(/\.?\*?$/, "")}.`);
  return (event) => {
    if (denied && event.verdict !== "deny") return false;
    if (families && !families.some((family) => `${event.type}.`.startsWith(family))) return false;
    if (host !== undefined) {
      const name = typeof event.host === "string" ? canonicalHost(event.host) : undefined;
      if (name === undefined || !coversHost(host, name)) return false;
    }
    const paths = [event.path, event.urlPath].filter((each) => typeof each === "string");
    return matchesPath === undefined || paths.some((each) => matchesPath(each.split("/").filter(Boolean)));
  };
}
