// A stored request is a line of JSON with its sender's signature, and then the request as JSON.
import { sign, verify } from "node:crypto";
import * as z from "zod";
import { loadSigningKey } from "../attest/receipt/keys.js";
import { MayflyError } from "../base/errors.js";
import { parseJson } from "../base/json.js";
import { sha256 } from "../journal/format.js";
import type { Fleet } from "./fleet.js";
import { MAX_REQUEST_AGE_MS } from "./limits.js";
import { findSender, type Sender } from "./senders.js";

const sealSchema = z.object({
  version: z.literal(2),
  key: z.string().regex(/^[0-9a-f]{64}$/),
  sentAt: z.iso.datetime(),
  signature: z.string(),
});

type Machine = Pick<Fleet, "places" | "settings">;

/** With the ticket and the store, so that a copy is no request for another run or another fleet. */
const signedBytes = ({ settings: { store } }: Machine, ticket: string, sentAt: string, body: Buffer) =>
  Buffer.from(JSON.stringify(["mayfly fleet request v2", store?.bucket, store?.prefix, ticket, sentAt, sha256(body)]));

export function signRequest(machine: Machine, ticket: string, body: Buffer): Buffer {
  const [key, sentAt] = [loadSigningKey(machine.places.home), new Date().toISOString()];
  const signature = sign(null, signedBytes(machine, ticket, sentAt, body), key.private).toString("base64");
  return Buffer.concat([
    Buffer.from(`${JSON.stringify({ version: 2, key: key.public.id, sentAt, signature })}\n`),
    body,
  ]);
}

/** One of version 1 has no signature, and no line break. */
export const bodyOf = (stored: Buffer): Buffer => stored.subarray(stored.indexOf("\n") + 1);

export function checkSignature(machine: Machine, ticket: string, stored: Buffer): Sender {
  const refuse = (problem: string, remedy: string) =>
    new MayflyError("bad_key", `The request ${ticket} ${problem}.`, remedy);
  const seal = sealSchema.safeParse(parseJson(stored.toString("utf8", 0, Math.max(0, stored.indexOf("\n"))))).data;
  if (seal === undefined)
    throw refuse("is not signed", "Upgrade Mayfly on the machine that sent it, and send it again.");
  const sender = findSender(machine, seal.key);
  if (sender === undefined) {
    throw refuse(
      `is signed by the key ${seal.key}, which the worker does not know`,
      "Have what `mayfly key show` prints on the sender added to the workers' fleet.senders, or for a server to fleet.keys.",
    );
  }
  const signed = signedBytes(machine, ticket, seal.sentAt, bodyOf(stored));
  if (!verify(null, signed, sender.key.key, Buffer.from(seal.signature, "base64")))
    throw refuse("is not as its sender signed it", "Find out who can write to the store.");
  if (Date.now() - Date.parse(seal.sentAt) > MAX_REQUEST_AGE_MS)
    throw refuse(`was sent at ${seal.sentAt}, which is too long ago`, "Check the sender's clock, and send it again.");
  return sender;
}
