import { setTimeout as sleep } from "node:timers/promises";
import type { Client, Connection } from "@temporalio/client";
import * as z from "zod";
import { MayflyError, messageOf } from "../base/errors.js";
import { readSecret } from "../secrets/sources.js";
import type { TemporalSettings } from "../spec/config/fleet.js";
import { readSmallFile } from "../spec/document.js";
import { loadLibrary } from "./libraries.js";
import { TEMPORAL_TIMEOUT_MS } from "./limits.js";
import { type Landmark, landmarkSchema, type Memory } from "./rollback.js";

const START_TRIES = 3;
const RETRY_MS = 300;

/**
 * What a worker tells Temporal of a request. `busy` is one for a run that another request still holds. The last two are
 * for a log that was rolled back.
 */
export type Verdict = "served" | "busy" | "rolled_back" | { readonly missed: Landmark };

const missedSchema = z.object({ missed: landmarkSchema });

const workflowIdOf = (ticket: string) => `mayfly-${ticket}`;

export async function connectionOptions({ address, tls, apiKey }: TemporalSettings) {
  const read = (file: string) => readSmallFile(file, "bad_config", "Check fleet.temporal.tls in the config.");
  const key = "fleet.temporal.apiKey";
  const secret = apiKey && (await readSecret({ name: key, from: apiKey, key }, new AbortController().signal));
  return {
    address,
    tls: tls !== undefined && {
      ...(tls.serverName && { serverNameOverride: tls.serverName }),
      ...(tls.caFile && { serverRootCACertificate: read(tls.caFile) }),
      ...(tls.certFile && tls.keyFile && { clientCertPair: { crt: read(tls.certFile), key: read(tls.keyFile) } }),
    },
    ...(secret && { apiKey: secret.reveal() }),
  };
}

export function temporalFailure({ address }: TemporalSettings, error: unknown): MayflyError {
  const cause = error instanceof Error && error.cause ? error.cause : error;
  const said = messageOf(cause).replace(/(\n\.)?\s*Resolution note:\s*$/, "");
  const remedy = said.includes("wrong version number")
    ? "It does not speak TLS there. Check the address, or set fleet.temporal.tls to false."
    : "Check that it is up, and fleet.temporal in the config.";
  return new MayflyError("fleet_unavailable", `Temporal at ${address} cannot be used: ${said}`, remedy);
}

/** Temporal's queues. A request is known to it by its ticket alone. */
export class Dispatcher implements AsyncDisposable {
  readonly #sdk = loadLibrary("@temporalio/client");
  readonly #connection: Connection;
  readonly #client: Client;

  private constructor(
    private readonly settings: TemporalSettings,
    options: Awaited<ReturnType<typeof connectionOptions>>,
  ) {
    // Without the SDK's own retries, which would hide the cause of a failure behind a timeout.
    this.#connection = this.#sdk.Connection.lazy({
      ...options,
      interceptors: [],
      channelArgs: {
        "grpc.enable_http_proxy": 0,
        "grpc.service_config_disable_resolution": 1,
        "grpc.max_reconnect_backoff_ms": 2000,
      },
    });
    this.#client = new this.#sdk.Client({ connection: this.#connection, namespace: settings.namespace });
  }

  static async open(settings: TemporalSettings): Promise<Dispatcher> {
    return new Dispatcher(settings, await connectionOptions(settings));
  }

  async #ask<Value>(work: () => Promise<Value>): Promise<Value> {
    try {
      return await this.#connection.withDeadline(Date.now() + TEMPORAL_TIMEOUT_MS, work);
    } catch (error) {
      throw temporalFailure(this.settings, error);
    }
  }

  async ping(): Promise<void> {
    await this.#ask(() => this.#connection.workflowService.describeNamespace({ namespace: this.settings.namespace }));
  }

  /** A ticket that Temporal already knows is not queued again. */
  async enqueue(ticket: string, taskQueue: string, takeoverAfterMs: number): Promise<void> {
    const start = () =>
      this.#client.workflow
        .start("mayflyRequest", {
          workflowId: workflowIdOf(ticket),
          taskQueue,
          args: [{ ticket, takeoverAfterMs }],
          workflowIdConflictPolicy: "USE_EXISTING",
          workflowIdReusePolicy: "REJECT_DUPLICATE",
        })
        .catch((error: unknown) => {
          if (!(error instanceof this.#sdk.WorkflowExecutionAlreadyStartedError)) throw error;
        });
    for (let tries = 1; ; tries++) {
      try {
        await this.#ask(start);
        return;
      } catch (error) {
        if (tries === START_TRIES) throw error;
        await sleep(RETRY_MS);
      }
    }
  }

  /** Whether a worker has this request, or will be given it. */
  isOpen(ticket: string): Promise<boolean> {
    return this.#ask(async () => {
      try {
        return (await this.#client.workflow.getHandle(workflowIdOf(ticket)).describe()).status.name === "RUNNING";
      } catch (error) {
        if (error instanceof this.#sdk.WorkflowNotFoundError) return false;
        throw error;
      }
    });
  }

  async recall(runId: string): Promise<Memory> {
    const query = `WorkflowId STARTS_WITH '${workflowIdOf(runId)}' AND ExecutionStatus = 'Completed'`;
    const [served, missed]: [string[], Landmark[]] = [[], []];
    await this.#ask(async () => {
      for await (const { workflowId, runId: execution } of this.#client.workflow.list({ query })) {
        const verdict = await this.#client.workflow
          .getHandle(workflowId, execution)
          .result()
          .catch((error: unknown) => {
            // The list lags behind the removal of old workflows.
            if (!(error instanceof this.#sdk.WorkflowNotFoundError)) throw error;
          });
        if (verdict === "served") served.push(workflowId.slice(workflowIdOf("").length));
        const found = missedSchema.safeParse(verdict).data;
        if (found) missed.push(found.missed);
      }
    });
    return { served, missed };
  }

  /** Waits until Temporal is done with the request. It is `dropped` if no worker finished it, and none will. */
  async verdictOn(ticket: string, signal: AbortSignal): Promise<Extract<Verdict, string> | "dropped"> {
    const handle = this.#client.workflow.getHandle(workflowIdOf(ticket));
    try {
      const verdict = await this.#connection.withAbortSignal(signal, () => handle.result());
      return verdict === "busy" || verdict === "served" ? verdict : "rolled_back";
    } catch (error) {
      const { WorkflowFailedError, WorkflowNotFoundError } = this.#sdk;
      if (error instanceof WorkflowFailedError || error instanceof WorkflowNotFoundError) return "dropped";
      throw temporalFailure(this.settings, error);
    }
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#connection.close();
  }
}
