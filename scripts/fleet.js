// A fleet to try on one machine: Temporal's development server, SeaweedFS and two workers. Ctrl-C removes it all.
// Its arguments are the repositories that the workers may use.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { stringify } from "yaml";
import { startStore, startTemporal } from "./fleet-servers.js";

const root = join(import.meta.dirname, "..");
const mayfly = join(root, process.env.MAYFLY_DIST ?? "dist/js", "mayfly.js");
const folder = mkdtempSync(join(tmpdir(), "mayfly-fleet-"));
const [config, keys] = [join(folder, "config.yaml"), join(folder, "workers.pem")];
const interrupted = new Promise((resolve) => {
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, resolve);
});

const GUIDE = `
The fleet is up. List your repository under "repos" in its config, with any "forges" and "secrets" that it
needs; the workers read it anew for each run. Then, in another terminal:

  export MAYFLY_CONFIG=${config} MAYFLY_HOME=${join(folder, "you")}
  node ${mayfly} run --repo URL TASK
  node ${mayfly} ls

Ctrl-C stops it, and removes its runs.
`;

/** @param {string} name */
function startWorker(name) {
  const env = { ...process.env, MAYFLY_HOME: join(folder, name), MAYFLY_CONFIG: config };
  appendFileSync(keys, execFileSync(process.execPath, [mayfly, "key", "show"], { env }));
  const command = [process.execPath, mayfly, "worker", "--drain", "1s"];
  const child = spawn("setpriv", ["--pdeathsig", "TERM", ...command], { env, detached: true });
  const closed = once(child, "close");
  const polling = new Promise((resolve) => {
    createInterface(child.stderr).on("line", (line) => {
      console.log(`${name}: ${line}`);
      if (line.includes("takes runs from")) resolve(line);
    });
  });
  const stop = () => {
    child.kill("SIGTERM");
    return closed;
  };
  return { closed, polling, stop };
}

/** @type {{ config?: unknown, stop(): Promise<unknown> }[]} */
const parts = [];
try {
  console.log("Starting Temporal and SeaweedFS, which takes about 15 s.");
  parts.push(await startTemporal(join(root, ".tools/bin/temporal"), join(folder, "temporal")));
  parts.push(await startStore(join(root, ".tools/bin/weed"), join(folder, "store")));
  const fleet = { temporal: parts[0]?.config, store: parts[1]?.config, keys };
  writeFileSync(config, stringify({ version: 1, repos: process.argv.slice(2), fleet }));
  // Listed as a server is, so that one person may both start a run and approve it.
  const yours = { ...process.env, MAYFLY_HOME: join(folder, "you") };
  appendFileSync(keys, execFileSync(process.execPath, [mayfly, "key", "show"], { env: yours }));
  const workers = ["worker-1", "worker-2"].map(startWorker);
  parts.push(...workers);
  // One may be killed, to see the other take its runs over.
  const ending = Promise.race([interrupted, Promise.all(workers.map(({ closed }) => closed))]);
  void Promise.all(workers.map(({ polling }) => polling)).then(() => console.log(GUIDE));
  if (Array.isArray(await ending)) process.exitCode = 1;
} finally {
  for (const part of parts.reverse()) await part.stop();
  rmSync(folder, { recursive: true, force: true });
}
