// Secrets whose values a cloud issues, and which are replaced before they expire.
import { createFetch, type OutboundSettings } from "../base/outbound.js";
import type { CloudSource, StoredSource } from "../spec/grant/secret-grant.js";
import type { Broker, Loan } from "./broker.js";

export interface CloudSettings {
  readonly runId: string;
  readonly upstream: OutboundSettings;
}

export interface CloudAccess extends Pick<Broker, "remember" | "redact"> {
  /** The secret's. */
  readonly name: string;
  readonly runId: string;
  readonly signal: AbortSignal;
  readonly fetch: typeof fetch;
  /** `key` is where the config gives the source. */
  read(source: StoredSource, key: string): Promise<string>;
}

export async function leaseFromCloud(
  from: CloudSource,
  { runId, upstream }: CloudSettings,
  broker: Omit<CloudAccess, "runId" | "fetch">,
): Promise<Pick<Loan, "lease" | "isAws">> {
  const access = { ...broker, runId, fetch: createFetch(upstream) };
  return "aws" in from
    ? { isAws: true, lease: await (await import("./aws/index.js")).leaseAws(from.aws, access) }
    : { lease: await (await import("./google.js")).leaseGoogle(from.google, access) };
}
