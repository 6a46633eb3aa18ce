// What the inspector is lent of the agent's sandbox: scripts as the onlooker, and origin's connections.
import { randomUUID } from "node:crypto";
import type { Duplex } from "node:stream";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { callback, lend } from "../jail/loans.js";
import { type PushEvent, pushEventSchema } from "../journal/events/children.js";
import type { Recorder } from "../journal/events/index.js";
import type { Guest, ScriptResult } from "../sandbox/guest.js";
import { type Collection, collectionSchema } from "./answers.js";
import { nothing } from "./inspector.js";
import { asRefusal, REPO_LIMITS } from "./limits.js";
import { ORIGIN_PORT } from "./load.js";
import type { Quarantine } from "./quarantine.js";

export type RunScript = (script: string, stdin: Buffer, maxOutputBytes: number) => Promise<ScriptResult>;

export function lendScripts(guest: Guest, { inspector }: Quarantine, signal: AbortSignal): RunScript {
  let isRunning = false;
  const schemas = [z.string(), z.instanceof(Buffer), z.int().positive().max(REPO_LIMITS.packBytes)] as const;
  return callback(schemas, async (script, stdin, maxOutputBytes) => {
    if (isRunning) throw inspector.reject("ran two scripts at once");
    isRunning = true;
    try {
      return await guest.runScript(script, { user: "onlooker", stdin, maxOutputBytes, signal });
    } finally {
      isRunning = false;
    }
  });
}

/** Says that the inspector knows how the work tree differed from its commit when this sandbox's setup ended. */
export interface SetupChanges {
  readonly areNoted: true;
}

export interface CollectOptions {
  /** May be left out when the task has no setup. */
  readonly setupChanges?: SetupChanges | undefined;
  /** For the commit that takes the uncommitted work. */
  readonly message: string;
}

/** Brings out what a sandbox holds, as often as it is asked and without disturbing it. Its caps span all of those. */
export class WorkCollector {
  readonly #id = randomUUID();
  #last: Collection | undefined;

  constructor(
    private readonly guest: Guest,
    private readonly quarantine: Quarantine,
    private readonly options: CollectOptions,
  ) {}

  /** Gives the very same object while nothing has changed. Rejects with a `Refusal` where the sandbox is at fault. */
  async collect(signal: AbortSignal): Promise<Collection> {
    const { guest, quarantine, options } = this;
    const collector = { id: this.#id, message: options.message, hadSetup: options.setupChanges !== undefined };
    const scripts = lendScripts(guest, quarantine, signal);
    const work = await quarantine.inspector.ask("collect", collectionSchema, collector, scripts, signal);
    if (this.#last === undefined || !isDeepStrictEqual(work, this.#last)) this.#last = work;
    return this.#last;
  }
}

/** For when the agent has ended. Where its repository is beyond reading, its files are taken as changes to `start`. */
export async function collectWork(
  guest: Guest,
  quarantine: Quarantine,
  options: CollectOptions & { readonly start?: string; readonly signal: AbortSignal },
): Promise<Collection | { violation: string }> {
  const { start = quarantine.start, signal } = options;
  const collect = () => new WorkCollector(guest, quarantine, options).collect(signal).catch(asRefusal);
  const first = await collect();
  if (!(first instanceof Error)) return first;
  return (await import("./unreadable-work.js")).collectFilesAlone(guest, quarantine, { start, signal }, first, collect);
}

/** The agent's `origin`. Disposing rejects if the controller itself failed to serve a request. */
export async function serveOrigin(
  guest: Guest,
  quarantine: Quarantine,
  record: Recorder<PushEvent>,
): Promise<AsyncDisposable> {
  const { inspector, limits, start } = quarantine;
  const closing = new AbortController();
  const open = new Map<Duplex, Promise<void>>();
  let failure: unknown;
  const onPush = callback([pushEventSchema], (event) => {
    record(event);
    return event.verdict === "allow" ? quarantine.restartFrom(event.commit) : undefined;
  });
  const noteFailure = (error: unknown) => {
    if (!closing.signal.aborted) failure ??= error;
  };
  // The inspector takes its calls in order, so no connection overtakes this.
  const opened = inspector
    .ask("openOrigin", nothing, quarantine.lastPushed() ?? start, closing.signal)
    .catch(noteFailure);
  const forward = await guest.forward(ORIGIN_PORT, (connection) => {
    connection.on("error", () => {});
    if (closing.signal.aborted || open.size >= limits.openConnections) {
      connection.destroy();
      return;
    }
    const served = inspector.ask("serveOrigin", nothing, lend("both", connection), onPush, closing.signal);
    open.set(
      connection,
      served.catch(noteFailure).finally(() => {
        connection.destroy();
        open.delete(connection);
      }),
    );
  });
  return {
    async [Symbol.asyncDispose]() {
      closing.abort();
      for (const connection of open.keys()) connection.destroy();
      await Promise.all([opened, ...open.values(), forward[Symbol.asyncDispose]()]);
      if (failure) throw failure;
    },
  };
}
