import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeProject, type ProjectOptions } from "./project.js";
import { type Handler, startUpstream } from "./upstream.js";

export const REAL_KEY = "real-key-5f1c9a7e2b4d";
const HOSTS = ["api.example.com", "other.example.com", "unlisted.example.com"];

/**
 * A project whose hosts all lead to one local server, listed or not, so that a broken guard shows as a request there and
 * nothing leaves the machine. API_KEY is bound to api.example.com.
 */
export async function makeServedProject(options: ProjectOptions & { handler?: Handler }) {
  return makeProjectBehind(await startUpstream(options.handler), HOSTS, {
    ...options,
    env: { API_KEY: REAL_KEY, ...options.env },
    config: { secrets: { API_KEY: { from: { env: "API_KEY" }, hosts: ["api.example.com"] } }, ...options.config },
  });
}

/** These hosts lead to that server, which ends with the project. */
export function makeProjectBehind(
  upstream: Awaited<ReturnType<typeof startUpstream>>,
  hosts: string[],
  options: ProjectOptions,
) {
  const project = makeProject({
    ...options,
    config: { upstream: { caFile: "ca.pem", connectTo: upstream.connectTo(...hosts) }, ...options.config },
  });
  writeFileSync(join(project.folder, "ca.pem"), upstream.ca);
  return {
    ...project,
    upstream,
    async [Symbol.asyncDispose]() {
      await project[Symbol.asyncDispose]();
      await upstream[Symbol.asyncDispose]();
    },
  };
}

/** A script that runs each probe and prints its output under its name, so that many share one slow sandbox. */
export const probeScript = (probes: Record<string, string>): string =>
  Object.entries(probes)
    .map(([name, command]) => `set +e; echo '@@${name}'; (${command}\n) 2>&1; echo " exit=$?"`)
    .join("\n");

export const readProbes = (log: string): Record<string, string> =>
  Object.fromEntries(
    log
      .split(/^@@/m)
      .slice(1)
      .map((part) => [
        part.slice(0, part.indexOf("\n")),
        part
          .slice(part.indexOf("\n") + 1)
          .replace(/\s+/g, " ")
          .trim(),
      ]),
  );
