// The thread that sends. The exporters' work stays off the supervisor's event loop, and their retries end with it.
import { once } from "node:events";
import { type MessagePort, parentPort, workerData } from "node:worker_threads";
import { OTLPLogExporter } from "@opentelemetry/exporter-logs-otlp-proto";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { messageOf } from "../../base/errors.js";
import type { Signal } from "../../spec/config/telemetry.js";
import { EXPORT_TIMEOUT_MS } from "./limits.js";
import { logsOf, spansOf } from "./records.js";
import { type Channel, Sender } from "./sender.js";
import { VerifyingAgent } from "./verifying-agent.js";

export interface ThreadSettings {
  readonly home: string;
  readonly config: string;
  readonly endpoint: string;
  readonly signals: readonly Signal[];
  /** In place of those that Node trusts. */
  readonly roots: readonly string[] | undefined;
}

/** The headers' values, or why they cannot be read. */
export type Headers = Record<string, string> | string;

export type Order =
  | { readonly headers: Headers }
  | { readonly id: string | undefined; readonly isPatient: boolean; readonly reply: MessagePort };

interface Exporter<Record> {
  export(batch: Record[], done: (result: { code: number; error?: Error }) => void): void;
}

const { home, config, endpoint, signals, roots }: ThreadSettings = workerData;
const arrivals = new EventTarget();
let headers: Headers | undefined;

const optionsFor = (signal: Signal) => ({
  url: `${endpoint}/v1/${signal}`,
  timeoutMillis: EXPORT_TIMEOUT_MS,
  headers: async () => ({ ...Object(headers) }),
  ...(endpoint.startsWith("https:") && {
    httpAgentOptions: () => new VerifyingAgent({ keepAlive: true, ...(roots && { ca: [...roots] }) }),
  }),
});

function senderOf<Record>(signal: Signal, exporter: Exporter<Record>, translatorFor: Channel<Record>["translatorFor"]) {
  const send = async (batch: Record[]) => {
    if (headers === undefined) await once(arrivals, "headers");
    if (typeof headers === "string") throw new Error(headers);
    await new Promise<void>((resolve, reject) =>
      exporter.export(batch, ({ code, error }) => (code === 0 ? resolve() : reject(error))),
    );
  };
  return new Sender({ home, config, signal, translatorFor, send });
}

const senders = signals.map((signal) =>
  signal === "logs"
    ? senderOf(signal, new OTLPLogExporter(optionsFor(signal)), logsOf)
    : senderOf(signal, new OTLPTraceExporter(optionsFor(signal)), spansOf),
);
for (const sender of senders) void sender.run();

parentPort?.on("message", async (order: Order) => {
  if ("headers" in order) {
    headers = order.headers;
    arrivals.dispatchEvent(new Event("headers"));
    for (const sender of senders) sender.wake();
    return;
  }
  const problems = await Promise.all(senders.map((each) => each.flush(order.id, order.isPatient).catch(messageOf)));
  order.reply.postMessage(problems.find((problem) => problem !== undefined));
});
