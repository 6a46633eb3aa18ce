import { randomBytes } from "node:crypto";
import type { Environment } from "../core/guest.js";
import type { Secret } from "../core/secret.js";
import type { SecretGrant } from "../task/access.js";
import { Scrubber } from "./scrubber.js";
import { readSecret } from "./sources.js";

export interface BrokeredSecret extends Omit<SecretGrant, "from"> {
  readonly placeholder: string;
  readonly value: Secret;
}

export interface Broker extends AsyncDisposable {
  /** From each secret's name to the random text that stands for it in this run. */
  readonly placeholders: Environment;
  /** For the gateway. Empty once the broker is disposed, so that nothing more is swapped. */
  readonly secrets: readonly BrokeredSecret[];
  /** Replaces each real value, also an encoded one, with `[secret]`. Still works after disposal. */
  redact(text: string): string;
  containsSecret(bytes: Uint8Array): boolean;
}

/** Reads every value now, so that a missing one is known before a sandbox is made. */
export async function openBroker(grants: readonly SecretGrant[], signal: AbortSignal): Promise<Broker> {
  let secrets: BrokeredSecret[] = [];
  // One at a time, as a command may ask the operator to unlock something.
  for (const grant of grants) {
    const { name, hosts, header } = grant;
    const placeholder = `mayfly_placeholder_${randomBytes(16).toString("hex")}`;
    secrets.push({ name, hosts, header, placeholder, value: await readSecret(grant, signal) });
  }
  const scrubber = new Scrubber(secrets.map(({ value }) => value));
  return {
    placeholders: Object.fromEntries(secrets.map(({ name, placeholder }) => [name, placeholder])),
    get secrets() {
      return secrets;
    },
    redact: (text) => scrubber.redact(text),
    containsSecret: (bytes) => scrubber.contains(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)),
    async [Symbol.asyncDispose]() {
      secrets = [];
    },
  };
}
