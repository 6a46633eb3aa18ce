// Sends runs' events and traces to the config's collector. The journal is the queue, so a run never waits for it.
import { once } from "node:events";
import { MessageChannel, Worker } from "node:worker_threads";
import { deadlineSignal } from "../../base/deadline.js";
import { messageOf } from "../../base/errors.js";
import { nodeRoots } from "../../base/node-roots.js";
import { packagePath } from "../../base/places.js";
import { isAlive } from "../../base/process-id.js";
import { countOf } from "../../base/units.js";
import type { RunFolder } from "../../journal/store.js";
import { readSecret } from "../../secrets/sources.js";
import type { TelemetrySettings } from "../../spec/config/telemetry.js";
import type { Operator } from "../operator.js";
import { MAX_CLOSING_MS } from "./limits.js";
import { addItems, listItems } from "./outbox.js";
import type { Headers, Order, ThreadSettings } from "./thread.js";

interface Thread {
  readonly worker: Worker;
  readonly settings: string;
  /** Gives why. */
  readonly ended: Promise<string>;
}

/** By home and config. None keeps the process alive, but in a server each goes on trying between runs. */
const threads = new Map<string, Thread>();

function threadFor({ places: { home }, config }: Operator, { endpoint, signals }: TelemetrySettings): Thread {
  const workerData: ThreadSettings = {
    home,
    config: config.pathOf("telemetry"),
    endpoint,
    signals,
    roots: config.upstream.ca === undefined ? undefined : [...nodeRoots(), config.upstream.ca],
  };
  const [key, settings] = [`${home}\n${workerData.config}`, JSON.stringify(workerData)];
  const running = threads.get(key);
  if (running?.settings === settings) return running;
  void running?.worker.terminate();
  // With no variables, so that an OTEL_* that was meant for another program adds no header and moves nothing.
  const worker = new Worker(packagePath("dist/js/telemetry.js"), { workerData, env: {}, execArgv: [] });
  const ended = once(worker, "exit")
    .then(() => "its settings changed", messageOf)
    .finally(() => threads.get(key)?.worker === worker && threads.delete(key));
  worker.unref();
  threads.set(key, { worker, settings, ended });
  return { worker, settings, ended };
}

async function readHeaders({ headers }: TelemetrySettings): Promise<Headers> {
  const values: Record<string, string> = {};
  for (const [name, from] of Object.entries(headers)) {
    const key = `telemetry.otlp.headers.${name}`;
    values[name] = (await readSecret({ name: key, from, key }, new AbortController().signal)).reveal();
  }
  return values;
}

/** The headers are read anew each time, as a token may have been replaced. */
function wake(operator: Operator, settings: TelemetrySettings): void {
  const { worker } = threadFor(operator, settings);
  void readHeaders(settings)
    .catch(messageOf)
    .then((headers) => worker.postMessage({ headers } satisfies Order));
}

async function flush(operator: Operator, settings: TelemetrySettings, id: string | undefined, signal: AbortSignal) {
  const { worker, ended } = threadFor(operator, settings);
  const { port1, port2: reply } = new MessageChannel();
  using _port = { [Symbol.dispose]: () => port1.close() };
  worker.postMessage({ id, isPatient: id === undefined, reply } satisfies Order, [reply]);
  const answer = once(port1, "message", { signal }).then(
    ([problem]): string | undefined => problem,
    () => "it takes them too slowly",
  );
  return (await Promise.race([answer, ended]))?.replace(/\.$/, "");
}

/** From now until the run ends, what it records is sent. So is what earlier runs left. */
export function followRun(operator: Operator, run: RunFolder): void {
  const { telemetry } = operator.config;
  if (telemetry === undefined) return;
  addItems(operator.places.home, run, operator.config.pathOf("telemetry"), telemetry.signals);
  wake(operator, telemetry);
}

/** Waits for an ended run's last events, but only while the collector answers promptly. Gives a warning if some are left. */
export async function finishRun(operator: Operator, id: string): Promise<string | undefined> {
  const { telemetry } = operator.config;
  const problem = telemetry && (await flush(operator, telemetry, id, deadlineSignal(MAX_CLOSING_MS)));
  return (
    problem &&
    `Not all of run ${id} has reached the collector at ${telemetry.endpoint}: ${problem}. The rest is kept, and the next run and \`mayfly gc\` send it.`
  );
}

/** Sends what ended processes left. Gives a warning for what is still unsent. */
export async function sendBacklog(operator: Operator, signal: AbortSignal): Promise<string[]> {
  const { telemetry } = operator.config;
  const countLeft = () =>
    new Set(listItems(operator.places.home).flatMap(({ id, owner }) => (isAlive(owner) ? [] : [id]))).size;
  if (countLeft() === 0) return [];
  if (telemetry) wake(operator, telemetry);
  const problem = telemetry && (await flush(operator, telemetry, undefined, signal));
  if (problem) return [`Some runs have not reached the collector at ${telemetry.endpoint} yet: ${problem}.`];
  const others = countLeft();
  return others > 0
    ? [`Telemetry of ${countOf(others, "run")} waits for another config's collector; pass that as --config.`]
    : [];
}
