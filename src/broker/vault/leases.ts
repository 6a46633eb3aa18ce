import { messageOf } from "../../core/errors.js";
import type { LeaseFacts, SecretEvent } from "../../core/event-types/secrets.js";
import type { Recorder } from "../../core/events.js";
import { awaitRenewal, type Clock } from "../clock.js";
import type { VaultClient, VaultReply } from "./client.js";

/** Vault counts in whole seconds. */
const ROUNDING_SECONDS = 1;

export interface LeaseWatchers {
  readonly record: Recorder<SecretEvent>;
  readonly warn: (warning: string) => void;
  readonly clock: Clock;
}

interface Terms {
  /** 0: it never expires. */
  readonly ttlSeconds: number;
  readonly renewable: boolean;
}

interface Lease extends Terms {
  readonly facts: LeaseFacts;
  expiresAtMs: number;
}

export const describeLease = ({ kind, path }: LeaseFacts): string =>
  kind === "secret" ? `Vault's lease on ${path}` : "The Vault token";

export const describeExpiry = (expiresAt: string | null): string =>
  expiresAt === null ? "It never expires." : `It expires at ${expiresAt}.`;

const expiryOf = ({ ttlSeconds, expiresAtMs }: Lease) => (ttlSeconds > 0 ? new Date(expiresAtMs).toISOString() : null);

/** What went wrong, if anything did. */
export const problemOf = (call: Promise<VaultReply>, needed: string): Promise<string | undefined> =>
  call.then(({ ok, status, problem }) => {
    if (ok) return undefined;
    return status === 403
      ? `Vault refused: the token must be valid and may need "update" on ${needed}.`
      : `${problem}.`;
  }, messageOf);

/** Keeps a run's leases and its token alive, and ends them. */
export class Leases {
  readonly #held: Lease[] = [];
  readonly #renewals: Promise<void>[] = [];
  readonly #closing = new AbortController();

  constructor(
    private readonly client: VaultClient,
    private readonly watchers: LeaseWatchers,
  ) {}

  get holdsSecret(): boolean {
    return this.#held.some(({ facts }) => facts.kind === "secret");
  }

  /** `sinceMs` is when it was asked for. It is held even if the journal fails, so that it is still revoked. */
  hold(facts: LeaseFacts, { ttlSeconds, renewable }: Terms, sinceMs: number): void {
    const lease = { facts, ttlSeconds, renewable, expiresAtMs: sinceMs + ttlSeconds * 1000 };
    this.#held.push(lease);
    if (facts.kind === "operator-token") return;
    this.watchers.record({ type: "vault.leased", ...facts, address: this.client.address, expiresAt: expiryOf(lease) });
  }

  startRenewing(): void {
    this.#renewals.push(...this.#held.filter(({ ttlSeconds }) => ttlSeconds > 0).map((lease) => this.#keep(lease)));
  }

  async #keep(lease: Lease): Promise<void> {
    const { clock, warn } = this.watchers;
    const { facts } = lease;
    const { signal } = this.#closing;
    const fail = (error: string) => {
      this.#record({ type: "vault.failed", ...facts, action: "renew", error, expiresAt: expiryOf(lease) });
      warn(`${describeLease(facts)} could not be renewed: ${error} ${describeExpiry(expiryOf(lease))}`);
    };
    let canRenew = lease.renewable;
    let isFailing = false;
    while (await awaitRenewal(clock, lease.expiresAtMs, signal)) {
      if (!canRenew) {
        fail("It is not renewable, or has reached its longest life. Raise the role's max_ttl.");
        await clock.sleepUntil(lease.expiresAtMs, signal).catch(() => {});
        break;
      }
      const sinceMs = clock.nowMs();
      // No increment is named, so that the role's own period applies.
      const path = facts.kind === "secret" ? "sys/leases/renew" : "auth/token/renew-self";
      const call = this.client.call(path, facts.kind === "secret" ? { lease_id: facts.id } : {}, signal);
      const problem = await problemOf(call, path);
      if (signal.aborted) return;
      if (problem !== undefined) {
        if (!isFailing) fail(problem);
        isFailing = true;
        if (clock.nowMs() >= lease.expiresAtMs) break;
        continue;
      }
      const reply = await call;
      const { lease_duration: seconds, renewable } = reply.auth ?? reply;
      const expiresAtMs = sinceMs + (seconds ?? 0) * 1000;
      canRenew = renewable === true && expiresAtMs > lease.expiresAtMs + ROUNDING_SECONDS * 1000;
      // A short lease gains less than the rounding at each renewal, and is still being renewed in full.
      canRenew ||= renewable === true && (seconds ?? 0) >= lease.ttlSeconds;
      isFailing = false;
      lease.expiresAtMs = expiresAtMs;
      this.#record({ type: "vault.renewed", ...facts, expiresAt: new Date(expiresAtMs).toISOString() });
    }
    if (!signal.aborted) warn(`${describeLease(facts)} expired during the run, so its secrets stopped working.`);
  }

  /** Never rejects: what cannot be revoked is journalled and warned of. */
  async revokeAll(): Promise<void> {
    this.#closing.abort();
    await Promise.all(this.#renewals);
    const held = this.#held.splice(0);
    const token = held.find(({ facts }) => facts.kind === "token");
    const secrets = held.filter(({ facts }) => facts.kind === "secret");
    const calls = secrets.map(({ facts }) => this.client.revokeLease(facts.id));
    const problems = await Promise.all(calls.map((call) => problemOf(call, "sys/leases/revoke")));
    // Last, because the leases need it. Those that it had no right to revoke go with it.
    const path = "auth/token/revoke-self";
    const tokenProblem = token && (await problemOf(this.client.call(path, {}), path));
    for (const [index, lease] of secrets.entries()) {
      const isQueued = token && !tokenProblem && (await calls[index]?.catch(() => {}))?.status === 403;
      if (isQueued) this.#record({ type: "vault.revoked", ...lease.facts, queued: true });
      else this.#settle(lease, problems[index]);
    }
    if (token) this.#settle(token, tokenProblem);
  }

  #settle(lease: Lease, error: string | undefined): void {
    const { facts } = lease;
    if (error === undefined) {
      this.#record({ type: "vault.revoked", ...facts });
      return;
    }
    const expiresAt = expiryOf(lease);
    this.#record({ type: "vault.failed", ...facts, action: "revoke", error, expiresAt });
    const remedy = "`mayfly gc` tries again.";
    this.watchers.warn(`${describeLease(facts)} was not revoked: ${error} ${describeExpiry(expiresAt)} ${remedy}`);
  }

  #record(event: SecretEvent): void {
    try {
      this.watchers.record(event);
    } catch {
      // The recorder has stopped the run. Its leases must still be ended.
    }
  }
}
