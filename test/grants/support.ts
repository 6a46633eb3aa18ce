import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { onTestFinished, vi } from "vitest";
import { MAYFLY, makeProject, type Project, type ProjectOptions, readEvents } from "../support/project.js";
import { startUpstream } from "../support/upstream.js";

export const [API, DOCS, OTHER] = ["api.example.com", "docs.example.com", "other.example.com"];
export const REAL_KEY = "sk-Live/9f+Qx7Zr2=Tm4Vb8Kd1Hw";
export const PATIENT = { timeout: 120_000, interval: 50 };

/** A shell loop that waits for a host to be granted, for two minutes at most. */
export const untilAllowed = (url: string) =>
  `for try in $(seq 600); do if curl -fsS ${url} 2>/dev/null; then break; fi; sleep 0.2; done`;

/** A project whose made-up hosts all lead to one server on loopback, which notes the bodies that it gets. */
export async function makeSite(options: ProjectOptions) {
  const bodies: string[] = [];
  const upstream = await startUpstream(async (request, response) => {
    bodies.push(await text(request));
    response.end(`hello from ${request.headers[":authority"] ?? request.headers.host}\n`);
  });
  const connectTo = { ...upstream.connectTo(API, DOCS, OTHER), [`${DOCS}:8443`]: `127.0.0.1:${upstream.port}` };
  const config = {
    secrets: { API_KEY: { from: { env: "API_KEY" }, hosts: [API] } },
    ...options.config,
    upstream: { caFile: "ca.pem", connectTo: { ...connectTo, ...options.config?.upstream?.connectTo } },
  };
  const project = makeProject({ ...options, config, env: { API_KEY: REAL_KEY, CI: "", ...options.env } });
  writeFileSync(join(project.folder, "ca.pem"), upstream.ca);
  onTestFinished(async () => {
    await project[Symbol.asyncDispose]();
    await upstream[Symbol.asyncDispose]();
  });
  const runs = join(project.home, "runs");
  const events = () => {
    try {
      return existsSync(runs) ? readEvents(join(runs, readdirSync(runs).sort().at(-1)!)) : [];
    } catch {
      // A line is half written.
      return [];
    }
  };
  return {
    ...project,
    upstream,
    bodies,
    reconfigure: (more: object) => project.configure({ ...config, ...more }),
    /** Waits for the newest run to journal such an event, and gives the last. */
    journalled: (fits: (event: any) => unknown) => vi.waitUntil(() => events().findLast(fits), PATIENT),
    start(...words: string[]) {
      const started = project.launch([...words, "--json"]);
      onTestFinished(async () => void (started.child.kill("SIGTERM") && (await started.ended)));
      return started;
    },
  };
}

export const denialOf = (host: string) => (event: any) => event.host === host && event.verdict === "deny";

/** The command in a real terminal. `wrap` gives the shell's line. */
export function inTerminal({ repo, env }: Pick<Project, "repo" | "env">, words: string, wrap = (line: string) => line) {
  const line = wrap(`"${process.execPath}" "${MAYFLY}" ${words}`);
  const options = { cwd: repo.root, env: { ...env, TERM: "xterm", NO_COLOR: "1", SHELL: "/bin/bash" } };
  const child = spawn("script", ["-qec", line, "/dev/null"], options);
  let [screen, read] = ["", 0];
  child.stdout.setEncoding("utf8").on("data", (more) => {
    screen += more;
  });
  const ended = once(child, "close").then(([exitCode]) => ({ exitCode, screen }));
  onTestFinished(async () => void (child.kill("SIGTERM") && (await ended)));
  return {
    ended,
    type: (keys: string) => child.stdin.write(keys),
    /** Gives what has appeared since the last call, up to this text. */
    async sees(wanted: string) {
      await vi.waitUntil(() => screen.includes(wanted, read) || child.exitCode !== null, PATIENT);
      if (!screen.includes(wanted, read)) throw new Error(`It ended without showing ${wanted}:\n${screen}`);
      const from = read;
      read = screen.indexOf(wanted, read) + wanted.length;
      return screen.slice(from, read);
    },
  };
}
