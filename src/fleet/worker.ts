import { setMaxListeners } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import type { Context } from "@temporalio/activity";
import { loadSigningKey } from "../attest/receipt/keys.js";
import { MayflyError, messageOf, toMayflyError } from "../base/errors.js";
import { isAlive } from "../base/process-id.js";
import { collectGarbage } from "../engine/lost-runs.js";
import { loadOperator } from "../engine/operator.js";
import type { PlaceOptions } from "../engine/options.js";
import { cancellation } from "../engine/outcome.js";
import { Spares } from "../engine/spares/index.js";
import { newRunId } from "../journal/store.js";
import { serveAssignment, type Workplace } from "./assignment.js";
import { type Fleet, listedKeys, openFleet } from "./fleet.js";
import { loadLibrary } from "./libraries.js";
import { fleetFolder } from "./mirror.js";
import { isTicket, runOf } from "./request.js";
import { type Landmark, landmarkSchema } from "./rollback.js";
import { listedSenders } from "./senders.js";
import { connectionOptions, Dispatcher, temporalFailure, type Verdict } from "./temporal.js";
import { dropSparesOnFreeze, Watch } from "./watch.js";
import { bundleWorkflow } from "./workflow-bundle.js";

const HEARTBEAT_EVERY_MS = 500;
/** So many can be missed before Temporal gives up on a worker. */
const HEARTBEATS_PER_TAKEOVER = 4;

export interface WorkerOptions extends PlaceOptions {
  readonly queue: string | undefined;
  /** How many runs at once. */
  readonly runs: number;
  /** Once this aborts, the worker takes no more runs, and those that it has get `drainMs` to finish. */
  readonly drain: AbortSignal;
  readonly drainMs: number;
  /** Cuts that time short. */
  readonly hurry: AbortSignal;
  say(line: string): void;
}

const handOver = (why: string) =>
  new MayflyError("fleet_unavailable", `The run was left to another worker, as ${why}.`, "It goes on by itself.");

function checkOwnKeyIsListed({ places, settings }: Fleet): void {
  const { id } = loadSigningKey(places.home).public;
  if (settings.keys === undefined || listedKeys(settings).some((key) => key.id === id)) return;
  const message = `${settings.keys} lacks this worker's key, so no other machine would trust its runs.`;
  throw new MayflyError("bad_key", message, "Add what `mayfly key show` prints here to that file, on every machine.");
}

/** What a worker that died on this machine left: sandboxes, tokens and its copies of runs. */
async function clearRemains(fleet: Fleet, { say }: WorkerOptions): Promise<void> {
  const { warnings } = await collectGarbage(fleet, new AbortController().signal);
  for (const warning of warnings) say(warning);
  const work = fleetFolder(fleet, "work");
  for (const name of readdirSync(work))
    if (!isAlive(name.replace(/\..*/, ""))) rmSync(join(work, name), { recursive: true, force: true });
}

function signalFor(context: Context, hurry: AbortSignal): { signal: AbortSignal } & Disposable {
  const stopper = new AbortController();
  const leave = () => stopper.abort(handOver("the one that had it was shutting down"));
  const obey = () => {
    const { cancelRequested, workerShutdown } = context.cancellationDetails ?? {};
    if (workerShutdown) leave();
    stopper.abort(cancelRequested ? cancellation() : handOver("Temporal lost touch with the one that had it"));
  };
  context.cancellationSignal.addEventListener("abort", obey);
  hurry.addEventListener("abort", leave);
  if (hurry.aborted) leave();
  return { signal: stopper.signal, [Symbol.dispose]: () => hurry.removeEventListener("abort", leave) };
}

function activitiesOf(place: Workplace, hurry: AbortSignal) {
  const { ApplicationFailure, Context } = loadLibrary("@temporalio/activity");
  /** Temporal keeps what it is told, unencrypted, so it is told a code alone. */
  const failure = (code: string, nonRetryable = false) =>
    Object.assign(ApplicationFailure.create({ message: code, type: code, nonRetryable }), { stack: "" });
  return {
    // Temporal has stored this name in the workflows that are open.
    async takeTurn(ticket: unknown): Promise<Verdict> {
      if (typeof ticket !== "string" || !isTicket(ticket)) throw failure("bad_arguments", true);
      const context = Context.current();
      const { attempt, heartbeatTimeoutMs: patienceMs = place.fleet.settings.takeoverAfterMs } = context.info;
      using stopping = signalFor(context, hurry);
      // Temporal gives the last heartbeat to the next try, which thus knows how far the log had come.
      const heard = landmarkSchema.safeParse(context.info.heartbeatDetails).data;
      let written = heard;
      const onWritten = (landmark: Landmark) => (written = landmark);
      const heartbeat = setInterval(() => context.heartbeat(written), HEARTBEAT_EVERY_MS);
      try {
        return await place.spares.during(() =>
          serveAssignment(place, { ticket, attempt, patienceMs, signal: stopping.signal, heard, onWritten }),
        );
      } catch (thrown) {
        const { code, message } = toMayflyError(thrown);
        place.say(`Run ${runOf(ticket)}: given up. ${message}`);
        throw failure(code, code === "cancelled");
      } finally {
        clearInterval(heartbeat);
      }
    },
  };
}

/** Takes runs from a queue until it is drained. One process can hold only one worker. */
export async function runWorker(options: WorkerOptions): Promise<void> {
  const { runs, drain, drainMs, hurry, say } = options;
  const { places, config } = await loadOperator(options);
  const fleet = openFleet(places, config);
  const { temporal, takeoverAfterMs } = fleet.settings;
  const { DefaultLogger, NativeConnection, Runtime, Worker } = loadLibrary("@temporalio/worker");
  checkOwnKeyIsListed(fleet);
  await using dispatcher = await Dispatcher.open(temporal);
  await dispatcher.ping();
  // Each run needs these two, so a fault in either should show now.
  listedSenders(fleet.settings);
  await dispatcher.recall(newRunId());
  await fleet.store.checkFencing();
  await clearRemains(fleet, options);

  Runtime.install({
    shutdownSignals: [],
    logger: new DefaultLogger("ERROR", ({ message }) => say(`Temporal: ${message}`)),
    telemetryOptions: { logging: { filter: { core: "ERROR", other: "ERROR" }, forward: {} } },
  });
  const connection = await NativeConnection.connect(await connectionOptions(temporal)).catch((error: unknown) => {
    throw temporalFailure(temporal, messageOf(error));
  });
  await using _connection = { [Symbol.asyncDispose]: () => connection.close() };
  // Each run listens.
  setMaxListeners(0, hurry);
  await using spares = new Spares({ home: places.home, stopping: drain, say });
  using watch = new Watch(fleet.store, dispatcher);
  using _spares = dropSparesOnFreeze(fleet.store, spares);
  const [name, queue] = [`${hostname()}:${process.pid}`, options.queue ?? fleet.settings.queue];
  const worker = await Worker.create({
    connection,
    namespace: temporal.namespace,
    taskQueue: queue,
    identity: name,
    workflowBundle: await bundleWorkflow(places.cache),
    activities: activitiesOf({ fleet, name, queue, dispatcher, watch, spares, say }, hurry),
    maxConcurrentActivityTaskExecutions: runs,
    // The workflow is one step, so there is nothing to gain by tying it to a worker that may die.
    maxCachedWorkflows: 0,
    maxHeartbeatThrottleInterval: takeoverAfterMs / HEARTBEATS_PER_TAKEOVER,
    shutdownGraceTime: drainMs,
  });
  const running = worker.run();
  const shutDown = () => worker.getState() === "RUNNING" && worker.shutdown();
  drain.addEventListener("abort", shutDown);
  if (drain.aborted) shutDown();
  else say(`The worker ${name} takes runs from the queue ${queue}, ${runs} at a time.`);
  await running.catch((error: unknown) => {
    throw temporalFailure(temporal, error);
  });
}
