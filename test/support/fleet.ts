import { execFile } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { stringify } from "yaml";
import { startStore, startTemporal } from "../../scripts/fleet-servers.js";
import { loadSigningKey } from "../../src/attest/receipt/keys.js";
import { Store } from "../../src/fleet/store.js";
import { fleetSchema, resolveFleet } from "../../src/spec/config/fleet.js";
import { GITEA, startGitea } from "./gitea.js";
import { finished, MAYFLY, start, taskYaml } from "./project.js";
import { makeTempFolder } from "./repos.js";
import { testCache } from "./sandboxes.js";
import { findTool } from "./tools.js";
import { startUpstream } from "./upstream.js";

export const [TEMPORAL, WEED] = [findTool("temporal"), findTool("weed")];
export const HAS_FLEET = Boolean(TEMPORAL && WEED && GITEA);
export const MODEL_KEY = "sk-fleet-3f9a1c7e5b2d";
const POLLS = 2400;

export async function until<Value>(look: () => Value | Promise<Value>): Promise<NonNullable<Value>> {
  for (let poll = 0; poll < POLLS; poll++) {
    const found = await look();
    if (found) return found;
    await sleep(100);
  }
  throw new Error(`It never came true: ${look}`);
}

/** A way to a port on loopback that can be cut and mended. */
export async function startLink(port: number, onSent = (_bytes: Buffer) => {}) {
  const sockets = new Set<Socket>();
  let isCut = false;
  let refusals = 0;
  const server = createServer((near) => {
    if (isCut) {
      refusals++;
      return void near.destroy();
    }
    const far = connect(port, "127.0.0.1");
    near.on("data", onSent);
    for (const [one, other] of [
      [near, far],
      [far, near],
    ] as const) {
      sockets.add(one.setNoDelay());
      one.on("error", () => {}).on("close", () => sockets.delete(one) && other.destroy());
      one.pipe(other);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const cut = () => {
    isCut = true;
    for (const socket of sockets) socket.destroy();
  };
  return {
    address: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    cut,
    /** How many connections it has turned away. */
    refusals: () => refusals,
    mend: () => {
      isCut = false;
    },
    async [Symbol.asyncDispose]() {
      cut();
      await new Promise((closed) => server.close(closed));
    },
  };
}

function familyOf(pid: number): number[] {
  try {
    const children = readdirSync(`/proc/${pid}/task`).map((task) => readFileSync(`/proc/${pid}/task/${task}/children`));
    return [pid, ...children.join(" ").split(" ").filter(Boolean).map(Number).flatMap(familyOf)];
  } catch {
    return [pid];
  }
}

function signalAll(pids: number[], signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has ended.
    }
  }
}

/** Real Temporal, SeaweedFS and Gitea, and machines that each have a home, a key and a config of their own. */
export async function startFleet() {
  const folder = makeTempFolder();
  const place = (...names: string[]) => join(folder.path, ...names);
  const [temporal, storage, gitea] = await Promise.all([
    startTemporal(TEMPORAL!, place("temporal")),
    startStore(WEED!, place("store")),
    startGitea(),
  ]);
  /** Requests to hold.test and api.anthropic.com, which stay open until a test answers them. */
  const held: { path: string; response: ServerResponse }[] = [];
  const hooks: { onHeld?: (path: string) => void } = {};
  const upstream = await startUpstream((request, response) => {
    hooks.onHeld?.(request.resume().url!);
    held.push({ path: request.url!, response: response.on("error", () => {}) });
  });
  writeFileSync(place("ca.pem"), gitea.ca + upstream.ca);
  writeFileSync(place("model-key"), MODEL_KEY);
  const repo = await gitea.addRepository("app", { "src/a.txt": "old\n", "docs/b.txt": "kept\n" });
  const settings = {
    temporal: temporal.config,
    store: storage.config,
    keys: place("workers.pem"),
    senders: place("senders.pem"),
  };
  writeFileSync(settings.senders, `# founder@example.com\n${loadSigningKey(place("founder")).public.pem}`);
  const ofWorkers = {
    ...gitea.config,
    secrets: { MODEL_KEY: { from: { file: place("model-key") }, hosts: ["api.anthropic.com"], header: "x-api-key" } },
    upstream: {
      connectTo: { ...gitea.connectTo, ...upstream.connectTo("hold.test", "api.anthropic.com") },
      caFile: place("ca.pem"),
    },
  };
  const resolved = resolveFleet(fleetSchema.parse(settings), folder.path);
  const store = new Store(resolved.store!);
  let serial = 0;
  const stops: (() => Promise<unknown>)[] = [];

  /** By default it has no secret, forge or repository: only the way to the fleet. `person` null leaves its key unlisted. */
  function machine({ fleet, person, ...more }: Record<string, any> = {}) {
    const root = place(`machine-${++serial}`);
    const [home, config] = [join(root, "home"), join(root, "config.yaml")];
    mkdirSync(root);
    if (person !== null)
      appendFileSync(settings.senders, `# ${person ?? `person-${serial}`}\n${loadSigningKey(home).public.pem}`);
    writeFileSync(config, stringify({ version: 1, ...more, fleet: { ...settings, ...fleet } }));
    const env = { ...process.env, HOME: root, MAYFLY_HOME: home, MAYFLY_CACHE: testCache, MAYFLY_CONFIG: config };
    const launch = (...words: string[]) =>
      start(["setpriv", "--pdeathsig", "KILL", process.execPath, MAYFLY, ...words], { cwd: root, env });
    const mayfly = (...words: string[]) => launch(...words).ended;
    const writeTask = (task: Record<string, any>) => {
      const file = join(root, `task-${++serial}.yaml`);
      writeFileSync(file, taskYaml({ name: "fix", ...task }));
      return file;
    };
    const submit = (task: Record<string, any> = {}, ...words: string[]) =>
      launch("run", writeTask(task), "--json", "--repo", repo, ...words);
    return {
      root,
      home,
      config,
      env,
      /** For what the command would not send. */
      asSender: { places: { home, config, cache: testCache }, settings: resolved, store },
      launch,
      mayfly,
      writeTask,
      submit,
      json: async (...words: string[]) => JSON.parse((await mayfly(...words, "--json")).stdout),
      run: (task: Record<string, any> = {}, ...words: string[]) => finished(submit(task, ...words)),
    };
  }

  async function startWorker(queue: string, config: Record<string, any> = {}, ...words: string[]) {
    // Its own setting only makes it send heartbeats often. How long it may be silent is the submitter's to say.
    const host = machine({ ...ofWorkers, person: null, ...config, fleet: { takeoverAfter: "3s", ...config.fleet } });
    appendFileSync(settings.keys, loadSigningKey(host.home).public.pem);
    const started = host.launch("worker", "--queue", queue, ...words);
    const pid = started.child.pid!;
    let frozen: number[] = [];
    const thaw = () => signalAll(frozen.splice(0).reverse(), "SIGCONT");
    const stop = async () => {
      thaw();
      const isDead = started.child.signalCode !== null;
      for (const signal of ["SIGTERM", "SIGINT"] as const) started.child.kill(signal);
      await started.ended;
      if (isDead) await host.mayfly("gc");
    };
    stops.push(stop);
    await started.sees("takes runs from");
    return {
      ...host,
      ...started,
      pid,
      /** With all that it has started, as when its machine is paused. */
      freeze() {
        process.kill(pid, "SIGSTOP");
        frozen = familyOf(pid);
        signalAll(frozen, "SIGSTOP");
      },
      thaw,
      stop,
    };
  }

  return {
    temporal,
    storage,
    gitea,
    repo,
    settings,
    ofWorkers,
    hooks,
    machine,
    startWorker,
    store,
    /** The setting `fleet.store` of a machine that reaches the store through this link. */
    storeThrough: (link: { address: string }) => ({ ...storage.config, endpoint: `http://${link.address}` }),
    async temporalSays(...words: string[]): Promise<string> {
      const args = [...words, "--address", temporal.config.address];
      return (await promisify(execFile)(TEMPORAL!, args, { env: { HOME: folder.path } })).stdout;
    },
    /** The next request for this path that a sandbox has made. */
    async arrival(path: string): Promise<ServerResponse> {
      const request = await until(() => held.find((each) => each.path === path));
      return held.splice(held.indexOf(request), 1)[0]!.response;
    },
    branches: async (): Promise<string[]> =>
      (await gitea.api("GET", "/repos/acme/app/git/refs/heads")).body.map(({ ref }: any) =>
        ref.slice("refs/heads/".length),
      ),
    async [Symbol.asyncDispose]() {
      await Promise.all(stops.map((stop) => stop()));
      await Promise.all([
        temporal.stop(),
        storage.stop(),
        gitea[Symbol.asyncDispose](),
        upstream[Symbol.asyncDispose](),
      ]);
      await folder[Symbol.asyncDispose]();
    },
  };
}
export type TestFleet = Awaited<ReturnType<typeof startFleet>>;
export type TestWorker = Awaited<ReturnType<TestFleet["startWorker"]>>;

/** A task whose agent prints a line, waits for `arrival(path)` to be answered, and then makes its change. */
export const holdingTask = (path: string, before = "true") => ({
  agent: { run: `${before}; echo waiting; curl -sf https://hold.test${path} && echo done && echo new > src/a.txt` },
  network: { allow: ["hold.test"] },
});
