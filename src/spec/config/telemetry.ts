import * as z from "zod";
import { list, orEmpty, section } from "../fields.js";
import type { SecretSource } from "../grant/secret-grant.js";
import { resolveSource, secretSourceSchema } from "./secret.js";

export const SIGNALS = ["logs", "traces"] as const;
export type Signal = (typeof SIGNALS)[number];

const endpoint = z.string().refine((text) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return (
    /^https?:$/.test(url?.protocol ?? "") &&
    !/[?#]|\/v1\/(logs|traces)\/*$/.test(text) &&
    !url?.username &&
    !url?.password
  );
}, "must be a collector's base URL with no log-in or query, such as http://localhost:4318");

const headerName = z.string().regex(/^[\w-]{1,64}$/, "must be a header's name, such as authorization");

const telemetrySchema = section({
  otlp: section({
    endpoint: endpoint.describe("Takes OTLP over HTTP. /v1/logs and /v1/traces are added to it."),
    headers: orEmpty(z.record(headerName, secretSourceSchema)).describe("Where to read each header's value."),
    signals: list(z.enum(SIGNALS)).min(1).optional().describe("Default: both."),
  }).optional(),
}).describe("Where each run's events and traces are sent as it goes.");

export interface TelemetrySettings {
  /** With no final slash. */
  readonly endpoint: string;
  readonly headers: Readonly<Record<string, SecretSource>>;
  readonly signals: readonly Signal[];
}

function resolveTelemetry({ otlp }: z.output<typeof telemetrySchema>, folder: string): TelemetrySettings | undefined {
  if (otlp === undefined) return undefined;
  const headers = Object.entries(otlp.headers ?? {}).map(([name, from]) => [name, resolveSource(from, folder)]);
  return {
    endpoint: new URL(otlp.endpoint).href.replace(/\/+$/, ""),
    headers: Object.fromEntries(headers),
    signals: [...new Set(otlp.signals ?? SIGNALS)],
  };
}

export const configSection = { schema: orEmpty(telemetrySchema), resolve: resolveTelemetry };
