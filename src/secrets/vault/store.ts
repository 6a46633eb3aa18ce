import * as z from "zod";
import type { VaultSource } from "../../spec/grant/secret-grant.js";
import type { SecretStore } from "../broker.js";
import { VAULT_CANCEL_GRACE_MS } from "../limits.js";
import { toSecret, unavailable } from "../sources.js";
import { type VaultAccess, VaultClient, type VaultReply } from "./client.js";
import { Leases, type LeaseWatchers } from "./leases.js";

const MAX_LISTED_FIELDS = 20;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

const kv2Mount = z.object({ path: z.string(), options: z.object({ version: z.literal("2") }) });
const kv2Version = z.object({
  data: z.record(z.string(), z.unknown()).nullable(),
  metadata: z.object({ version: z.number(), destroyed: z.boolean() }),
});

interface Entry {
  readonly fields: Readonly<Record<string, unknown>>;
  readonly isLeased: boolean;
}

/** Aborts a little after `signal`: a lease whose id never arrived could not be revoked. */
function withGrace(signal: AbortSignal): AbortSignal {
  const later = new AbortController();
  const abortSoon = () => setTimeout(() => later.abort(signal.reason), VAULT_CANCEL_GRACE_MS).unref();
  signal.addEventListener("abort", abortSoon, { once: true });
  return later.signal;
}

/** Logs in. Disposing revokes every lease, and the token if it was made here. */
export async function openVault(
  access: VaultAccess,
  watchers: LeaseWatchers,
  signal: AbortSignal,
): Promise<SecretStore> {
  signal.throwIfAborted();
  const client = new VaultClient(access);
  const leases = new Leases(client, watchers);
  const patient = withGrace(signal);
  const { protocol, hostname } = new URL(client.address);
  if (protocol === "http:" && !LOOPBACK.test(hostname)) {
    watchers.warn(`Vault at ${client.address} is reached without TLS, so its token and secrets travel in the clear.`);
  }

  const loggedInAtMs = watchers.clock.nowMs();
  const login = await client.logIn(signal, patient);
  try {
    // A batch token has no accessor, and cannot be revoked.
    const kind = login.isOurs && login.accessor !== "" ? "token" : "operator-token";
    leases.hold({ kind, id: login.accessor, path: login.path }, login, loggedInAtMs);
  } catch (error) {
    await leases.revokeAll();
    throw error;
  }

  /** Takes `secret/app`, as `vault kv get` does, as well as the API's `secret/data/app`. */
  async function toApiPath(path: string): Promise<string> {
    if (/^[^/]+\/(data|creds)\//.test(path)) return path;
    const mount = kv2Mount.safeParse(
      (await client.call(`sys/internal/ui/mounts/${path}`, undefined, signal)).data,
    ).data;
    if (!mount || !path.startsWith(mount.path) || path.startsWith(`${mount.path}data/`)) return path;
    return `${mount.path}data/${path.slice(mount.path.length)}`;
  }

  async function readEntry(name: string, givenPath: string, place: string): Promise<Entry> {
    const path = await toApiPath(givenPath);
    signal.throwIfAborted();
    const sinceMs = watchers.clock.nowMs();
    const reply = await client.call(path, undefined, patient);
    if (reply.lease_id) {
      const terms = { ttlSeconds: reply.lease_duration ?? 0, renewable: reply.renewable === true };
      leases.hold({ kind: "secret", id: reply.lease_id, path }, terms, sinceMs);
    }
    signal.throwIfAborted();
    const version = kv2Version.safeParse(reply.data).data;
    const fields = version ? version.data : reply.data;
    if (reply.ok && fields) return { fields, isLeased: Boolean(reply.lease_id) };
    throw explain({ name, place }, path, reply, version?.metadata);
  }

  function explain(
    { name, place }: Record<"name" | "place", string>,
    path: string,
    reply: VaultReply,
    gone?: { version: number; destroyed: boolean },
  ) {
    const fail = (problem: string, remedy: string) => unavailable({ name }, problem, remedy);
    if (gone?.destroyed)
      return fail(`version ${gone.version} of ${path} was destroyed`, "Write it anew with `vault kv put`.");
    if (gone) return fail(`version ${gone.version} of ${path} was deleted`, "Bring it back with `vault kv undelete`.");
    if (reply.status === 403) {
      const remedy = `Check that the token is still valid, and give its policy "read" on ${path}.`;
      return fail(`Vault does not let this token read ${path}`, remedy);
    }
    if (reply.status >= 500) return client.unexpected(path, reply);
    const problem = reply.status === 404 ? `Vault has nothing at ${path}` : `Vault refuses ${path} (${reply.problem})`;
    return fail(problem, `Correct ${place}.vault.path, or vault.namespace, in the config.`);
  }

  /** By path, so that two secrets from one dynamic path belong together. */
  const entries = new Map<string, Entry>();
  async function openEntry(name: string, path: string, place = `secrets.${name}.from`) {
    const entry = entries.get(path) ?? (await readEntry(name, path, place));
    entries.set(path, entry);
    const textOf = (wanted: string, key: string): string => {
      const value = entry.fields[wanted];
      if (typeof value === "string") return value;
      const known = Object.keys(entry.fields).filter((each) => typeof entry.fields[each] === "string");
      const remedy = `Set ${place}.vault.${key} to one of: ${known.slice(0, MAX_LISTED_FIELDS).join(", ")}.`;
      throw unavailable({ name }, `${path} in Vault has no text field ${wanted}`, access.redact(remedy));
    };
    return { entry, textOf };
  }

  return {
    readText: async (name, { path, field }, place) => (await openEntry(name, path, place)).textOf(field, "field"),
    async read(name: string, { path, field, userField }: VaultSource) {
      const { entry, textOf } = await openEntry(name, path);
      const userKey = userField ?? (entry.isLeased && "username" in entry.fields ? "username" : undefined);
      const value = toSecret({ name }, textOf(field, "field"));
      return userKey === undefined ? { value } : { value, user: textOf(userKey, "userField") };
    },
    async settle() {
      entries.clear();
      // Stored values need no token once they are read.
      if (leases.holdsSecret) leases.startRenewing();
      else await leases.revokeAll();
    },
    [Symbol.asyncDispose]: () => leases.revokeAll(),
  };
}
