import { randomBytes } from "node:crypto";
import * as z from "zod";
import { PROVISIONER_CHOICES } from "../../provisioners/choices.js";
import { MayflyError } from "../base/errors.js";
import { parseJson } from "../base/json.js";
import { sha256 } from "../journal/format.js";
import { identitySchema } from "../journal/identity.js";
import { isRunId, newRunId } from "../journal/store.js";
import { bareName } from "../spec/fields.js";
import { triggerEventSchema } from "../spec/trigger.js";
import type { Fleet } from "./fleet.js";
import { MAX_REQUEST_BYTES } from "./limits.js";
import { bodyOf, checkSignature, signRequest } from "./request-signature.js";
import { landmarkSchema } from "./rollback.js";
import type { Store } from "./store.js";

const RUN_ID_CHARS = 15;

/** Names one request. A run's first has the run's id; a later one, such as an approval, adds to it. */
export const isTicket = (text: string): boolean => /^[0-9a-z]{15}(-[0-9a-f]{12})?$/.test(text);
export const runOf = (ticket: string): string => ticket.slice(0, RUN_ID_CHARS);
export const newTicket = (id: string): string => `${id}-${randomBytes(6).toString("hex")}`;

const runId = z.string().refine(isRunId);
const provisioner = z.enum(PROVISIONER_CHOICES).optional();
const identity = identitySchema.optional();
const orderSchema = z.discriminatedUnion("action", [
  z.strictObject({
    action: z.literal("run"),
    task: z.base64(),
    /** Only for messages. */
    taskName: z.string().regex(/^\w[\w.-]{0,99}$/),
    /** Where the task lies in the repository, so that the agent may not change it. */
    taskPath: z.string().max(4096).optional(),
    repo: z.string(),
    prompt: z.string().optional(),
    loop: z.strictObject({ name: bareName, memory: z.string(), maxUsd: z.number().optional() }).optional(),
    bounds: z.strictObject({ usd: z.number().optional(), repos: z.array(z.string()) }).optional(),
    followUp: z.strictObject({ run: runId, lastPublished: runId.optional() }).optional(),
    event: triggerEventSchema.optional(),
    provisioner,
    identity,
    alsoAskedBy: z.array(identitySchema).readonly().optional(),
  }),
  z.strictObject({
    action: z.literal("resume"),
    identity,
    budget: z.record(z.string(), z.union([z.string(), z.number()])).optional(),
    newImage: z.boolean().optional(),
    provisioner,
  }),
  z.strictObject({
    action: z.enum(["approve", "reject"]),
    by: z.string(),
    identity,
    commit: z.string().optional(),
    reason: z.string().optional(),
  }),
  /** Ends a run that its worker left and Temporal has given up on. */
  z.strictObject({ action: z.literal("close") }),
]);
const requestSchema = z.strictObject({
  version: z.literal(1),
  queue: bareName,
  order: orderSchema,
  /** The last entry of the run's log that the sender had seen. */
  after: landmarkSchema.optional(),
});

export type Order = z.output<typeof orderSchema>;
export type Request = z.output<typeof requestSchema>;

/** A frozen fleet can still say no, and still close a run. */
export const canBeStopped = ({ action }: Pick<Order, "action">): boolean => action !== "reject" && action !== "close";

const fetchRequest = (store: Store, ticket: string) => store.get(`requests/${ticket}`, MAX_REQUEST_BYTES);

/** The same request may be sent again under its ticket, and no other. */
export async function storeRequest(fleet: Omit<Fleet, "config">, ticket: string, request: Request): Promise<void> {
  const body = Buffer.from(JSON.stringify(request));
  const bytes = signRequest(fleet, ticket, body);
  if (bytes.length > MAX_REQUEST_BYTES) {
    const message = `The task, prompt and event together are over the limit of ${MAX_REQUEST_BYTES / 2 ** 20} MiB.`;
    throw new MayflyError("bad_arguments", message, "Keep long texts in the repository.");
  }
  if (await fleet.store.create(`requests/${ticket}`, bytes)) return;
  const first = await fetchRequest(fleet.store, ticket);
  if (first && bodyOf(first).equals(body)) return;
  const message = `Run ${runOf(ticket)} was made by a different request under the same id.`;
  throw new MayflyError("run_exists", message, "Send the very same request again, or use a new id.");
}

export function parseRequest(bytes: Buffer | undefined, ticket: string): Request {
  const { data } = requestSchema.safeParse(parseJson(bytes ? bodyOf(bytes).toString() : ""));
  if (data) return data;
  const message = `The request ${ticket} is ${bytes ? "not one that this Mayfly can read" : "not in the store"}.`;
  throw new MayflyError("bad_arguments", message, "Give every machine the same Mayfly and the same fleet.store.");
}

/** Only to say what waits. Its signature is not checked. */
export const readRequest = async (store: Store, ticket: string): Promise<Request> =>
  parseRequest(await fetchRequest(store, ticket), ticket);

/** A request that a worker may act on, or why it may not. A person's key speaks for that person, whatever it claims. */
export async function admitRequest(fleet: Omit<Fleet, "config">, ticket: string): Promise<Request | MayflyError> {
  const stored = await fetchRequest(fleet.store, ticket);
  try {
    const { identity } = stored ? checkSignature(fleet, ticket, stored) : {};
    const request = parseRequest(stored, ticket);
    const { order } = request;
    if (identity === undefined || order.action === "close") return request;
    return { ...request, order: { ...order, identity, ...(order.action === "run" && { alsoAskedBy: undefined }) } };
  } catch (error) {
    if (error instanceof MayflyError) return error;
    throw error;
  }
}

export const removeRequest = (store: Store, ticket: string): Promise<void> => store.remove(`requests/${ticket}`);

export const listTickets = async (store: Store, startOfId: string): Promise<string[]> =>
  (await store.list("requests/", { startingWith: startOfId })).filter(isTicket);

/** The first to send a key chooses its run's id. */
export async function runIdFor(store: Store, requestId: string, onRepeat: (id: string) => void): Promise<string> {
  const [key, fresh] = [`request-ids/${sha256(requestId)}`, newRunId()];
  const id = (await store.create(key, fresh)) ? fresh : (await store.get(key, RUN_ID_CHARS))?.toString();
  if (id === undefined || !isRunId(id))
    throw new MayflyError("store_failed", `The store's ${key} is not a run's id.`, "Use another request id.");
  if (id !== fresh) onRepeat(id);
  return id;
}

const stampOf = (ms: number) => String(Math.max(0, Math.floor(ms))).padStart(14, "0");

/** These sort by time, so that a machine can ask what is new since it last looked. */
export const announce = (store: Store, ticket: string): Promise<void> =>
  store.put(`recent/${stampOf(Date.now())}-${ticket}`, "");

export const listAnnounced = async (store: Store, sinceMs: number): Promise<string[]> =>
  (await store.list("recent/", { after: stampOf(sinceMs) })).map((name) => name.replace(/^\d+-/, "")).filter(isTicket);
