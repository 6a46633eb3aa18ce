import * as z from "zod";
import { bareName, duration, orEmpty, path, section } from "../fields.js";
import type { SecretSource } from "../grant/secret-grant.js";
import { resolvePath } from "./paths.js";
import { resolveSource, secretSourceSchema } from "./secret.js";

const DAY_MS = 86_400e3;
const DEFAULT_TAKEOVER_MS = 30_000;
const LEAST_TAKEOVER_MS = 3000;

const tlsSchema = section({
  caFile: path.optional().describe("Trusted in place of the usual roots."),
  certFile: path.optional().describe("The client's certificate, for mutual TLS."),
  keyFile: path.optional(),
  serverName: z.string().min(1).optional().describe("The name on the server's certificate. Default: the address's."),
}).refine((tls) => (tls.certFile === undefined) === (tls.keyFile === undefined), "needs both certFile and keyFile");

const temporalSchema = section({
  address: z.string().regex(/^([\w.-]+|\[[\da-f:]+\]):\d{1,5}$/i, "must be a host and a port, such as localhost:7233"),
  namespace: z.string().min(1).optional().describe("Default: default."),
  tls: z.union([z.boolean(), tlsSchema]).optional().describe("Default: on with an apiKey, and otherwise off."),
  apiKey: secretSourceSchema.optional(),
});

const endpoint = z.string().refine((text) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return /^https?:$/.test(url?.protocol ?? "") && !(url?.username || url?.password || url?.search || url?.hash);
}, "must be a URL with no log-in or query, such as https://s3.example.com");

const storeSchema = section({
  bucket: z.string().regex(/^[a-z\d][a-z\d.-]{1,61}[a-z\d]$/, "must be a bucket's name, such as acme-mayfly"),
  prefix: z
    .string()
    .regex(/^([\w-]+\/)+$/, "must be a folder that ends in a slash, such as team-a/")
    .optional(),
  endpoint: endpoint.optional().describe("Default: Amazon S3."),
  region: bareName.optional().describe("Default: us-east-1."),
  accessKeyId: secretSourceSchema.optional().describe("Default: $AWS_ACCESS_KEY_ID."),
  secretAccessKey: secretSourceSchema.optional().describe("Default: $AWS_SECRET_ACCESS_KEY."),
  sessionToken: secretSourceSchema.optional(),
});

export const fleetSchema = section({
  temporal: temporalSchema.describe("With this set, runs are dispatched to workers."),
  store: storeSchema.optional().describe("The S3-compatible store that holds requests and evidence. A fleet needs it."),
  keys: path.optional().describe("A file with the public key of every worker and server. Default: this machine's own."),
  senders: path
    .optional()
    .describe("For workers: a file with the name and public key of each person who sends requests."),
  queue: bareName.optional().describe("Where runs are sent, and where a worker takes them. Default: mayfly."),
  takeoverAfter: duration(3600e3)
    .refine((ms) => ms >= LEAST_TAKEOVER_MS, "must be at least 3s")
    .optional()
    .describe("How long a worker may be silent before its run moves. Default: 30s."),
  listSince: duration(3650 * DAY_MS)
    .optional()
    .describe("How far back a machine fetches runs in order to list them. Default: 24h."),
}).describe("A fleet of workers on Temporal.");

export interface TemporalSettings {
  readonly address: string;
  readonly namespace: string;
  readonly tls: z.output<typeof tlsSchema> | undefined;
  readonly apiKey: SecretSource | undefined;
}

export interface StoreSettings {
  readonly bucket: string;
  readonly prefix: string;
  readonly endpoint: string | undefined;
  readonly region: string;
  readonly accessKeyId: SecretSource;
  readonly secretAccessKey: SecretSource;
  readonly sessionToken: SecretSource | undefined;
}

export interface FleetSettings {
  readonly temporal: TemporalSettings;
  readonly store: StoreSettings | undefined;
  readonly keys: string | undefined;
  readonly senders: string | undefined;
  readonly queue: string;
  readonly takeoverAfterMs: number;
  readonly listSinceMs: number;
}

function resolveTemporal(temporal: z.output<typeof temporalSchema>, folder: string): TemporalSettings {
  const { address, namespace = "default", apiKey, tls = apiKey !== undefined } = temporal;
  const { caFile, certFile, keyFile, serverName }: z.output<typeof tlsSchema> = typeof tls === "object" ? tls : {};
  const [ca, cert, key] = [caFile, certFile, keyFile].map((file) => file && resolvePath(file, folder));
  return {
    address,
    namespace,
    tls: tls ? { caFile: ca, certFile: cert, keyFile: key, serverName } : undefined,
    apiKey: apiKey && resolveSource(apiKey, folder),
  };
}

function resolveStore(store: z.output<typeof storeSchema>, folder: string): StoreSettings {
  return {
    bucket: store.bucket,
    prefix: store.prefix ?? "",
    endpoint: store.endpoint,
    region: store.region ?? "us-east-1",
    accessKeyId: resolveSource(store.accessKeyId ?? { env: "AWS_ACCESS_KEY_ID" }, folder),
    secretAccessKey: resolveSource(store.secretAccessKey ?? { env: "AWS_SECRET_ACCESS_KEY" }, folder),
    sessionToken: store.sessionToken && resolveSource(store.sessionToken, folder),
  };
}

/** `folder` holds the config. */
export const resolveFleet = (fleet: z.output<typeof fleetSchema>, folder: string): FleetSettings => ({
  temporal: resolveTemporal(fleet.temporal, folder),
  store: fleet.store && resolveStore(fleet.store, folder),
  keys: fleet.keys && resolvePath(fleet.keys, folder),
  senders: fleet.senders && resolvePath(fleet.senders, folder),
  queue: fleet.queue ?? "mayfly",
  takeoverAfterMs: fleet.takeoverAfter ?? DEFAULT_TAKEOVER_MS,
  listSinceMs: fleet.listSince ?? DAY_MS,
});

export const configSection = { schema: orEmpty(fleetSchema), resolve: resolveFleet };
