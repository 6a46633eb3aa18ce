import { randomBytes } from "node:crypto";
import type { Clock } from "../base/clock.js";
import { messageOf } from "../base/errors.js";
import type { Secret } from "../base/secret.js";
import type { Environment } from "../sandbox/guest.js";
import type { CloudSource, SecretGrant, StoredSource, VaultSource } from "../spec/grant/secret-grant.js";
import { partsOf } from "./aws/keys.js";
import { awaitRenewal, leaseClock } from "./clock.js";
import type { CloudSettings } from "./cloud.js";
import { RELEASE_RETRY_MS } from "./limits.js";
import { Scrubber } from "./scrubber.js";
import { readSecret, readSource } from "./sources.js";

/** All that a secret may be used for, whatever the network rules allow. */
export interface SecretScope {
  readonly methods: readonly string[];
  readonly paths: readonly string[];
  /** Lower case. Refused as query parameters too. */
  readonly deniedHeaders?: readonly string[] | undefined;
  /** Those of the paths that redirect to a file on a host that no rule could name. The gateway fetches that. */
  readonly downloads?: readonly string[] | undefined;
  /** Where a reply's `link` header names a page by `from` and an id, outside this scope, that is respelt as `to`. */
  readonly linkAliases?: { readonly from: string; readonly to: string } | undefined;
}

export interface BrokeredSecret extends Omit<SecretGrant, "from"> {
  readonly placeholder: string;
  /** Read it at each use: a lent secret's changes. */
  readonly value: Secret;
  readonly only?: SecretScope | undefined;
  /** The value is packed AWS keys. They sign requests, and never take the placeholder's place. */
  readonly isAws?: boolean | undefined;
}

export interface Loan extends Pick<BrokeredSecret, "name" | "hosts" | "header" | "only" | "isAws"> {
  /** Called at once, and again before each value expires. The lender revokes what it made. */
  lease(): Promise<{ readonly value: Secret; readonly expiresAt?: Date | undefined }>;
}

/** Disposing revokes what Vault leased. It never rejects, and is safe to do twice. */
export interface Broker extends AsyncDisposable {
  /** From each secret's name to the random text that stands for it in this run. */
  readonly placeholders: Environment;
  /** For the gateway. Empty once the broker is disposed, so that nothing more is swapped. */
  readonly secrets: readonly BrokeredSecret[];
  /** The same, but kept after disposal, so that their hosts stay guarded. */
  readonly issued: readonly BrokeredSecret[];
  /** Every real value so far. This one array only grows. */
  readonly values: readonly Secret[];
  /** Calls back whenever `secrets`, or the value of one, has changed. */
  watch(onChange: () => void): Disposable;
  /** Adds a secret with a placeholder. Rejects as its first lease does. */
  lend(loan: Loan): Promise<void>;
  /** Adds a value that only the supervisor uses, to be redacted and scanned for. No relay learns of it. */
  remember(value: Secret): void;
  /** Replaces each real value, also an encoded one, with `[secret]`. Still works after disposal. */
  redact(text: string): string;
  containsSecret(bytes: Uint8Array): boolean;
}

export interface SecretStore extends AsyncDisposable {
  read(name: string, source: VaultSource): Promise<{ readonly value: Secret; readonly user?: string | undefined }>;
  /** Unchecked, for a value that is no header. `place` is where the config gives the source. */
  readText(name: string, source: VaultSource, place: string): Promise<string>;
  /** Nothing more will be read. */
  settle(): Promise<void>;
}

export interface BrokerOptions {
  /** Called only if a secret is kept in Vault. */
  readonly openVault?: (broker: Pick<Broker, "remember" | "redact">) => Promise<SecretStore>;
  /** Needed only if a cloud issues a secret. */
  readonly cloud?: CloudSettings;
  readonly warn?: (warning: string) => void;
  readonly clock?: Clock | undefined;
}

const newPlaceholder = () => `mayfly_placeholder_${randomBytes(16).toString("hex")}`;

class RunBroker implements Broker {
  readonly issued: BrokeredSecret[] = [];
  readonly values: Secret[] = [];
  readonly #scrubber = new Scrubber([], this.values);
  readonly #closing = new AbortController();
  readonly #renewals: Promise<void>[] = [];
  readonly #watchers = new Set<() => void>();
  #vault: SecretStore | undefined;
  #closed: Promise<void> | undefined;

  constructor(private readonly options: BrokerOptions) {}

  get placeholders(): Environment {
    const aws = this.issued.find(({ isAws }) => isAws)?.placeholder;
    return {
      ...(aws && { AWS_ACCESS_KEY_ID: aws, AWS_SECRET_ACCESS_KEY: aws }),
      ...Object.fromEntries(this.issued.map(({ name, placeholder }) => [name, placeholder])),
    };
  }

  get secrets(): readonly BrokeredSecret[] {
    return this.#closing.signal.aborted ? [] : this.issued;
  }

  async load(grants: readonly SecretGrant[], signal: AbortSignal): Promise<void> {
    // One at a time, as a command may ask the operator to unlock something.
    for (const { from, ...grant } of grants) {
      if ("aws" in from || "google" in from) {
        await this.lend({ ...grant, ...(await this.#leaseFromCloud(grant.name, from, signal)) });
        continue;
      }
      const { value, user = grant.user } =
        "vault" in from
          ? await (await this.#openVault()).read(grant.name, from.vault)
          : { value: await readSecret({ name: grant.name, from }, signal) };
      this.remember(value);
      this.issued.push({ ...grant, user, value, placeholder: newPlaceholder() });
    }
    await this.#vault?.settle();
  }

  async #leaseFromCloud(name: string, source: CloudSource, loading: AbortSignal) {
    const { remember, redact, options } = this;
    if (!options.cloud) throw new TypeError("This broker was opened without access to clouds");
    const signal = AbortSignal.any([loading, this.#closing.signal]);
    const read = async (from: StoredSource, key: string) =>
      "vault" in from
        ? (await this.#openVault()).readText(name, from.vault, key)
        : readSource({ name, from, key }, signal);
    return (await import("./cloud.js")).leaseFromCloud(source, options.cloud, { name, signal, read, remember, redact });
  }

  async #openVault(): Promise<SecretStore> {
    if (!this.options.openVault) throw new TypeError("This broker was opened without Vault");
    this.#vault ??= await this.options.openVault(this);
    return this.#vault;
  }

  async lend(loan: Loan): Promise<void> {
    const { name, hosts, header, only, isAws } = loan;
    if (this.issued.some((secret) => secret.name === name)) throw new TypeError(`The broker already holds ${name}`);
    const { value, expiresAt } = await loan.lease();
    this.remember(value);
    const secret = { name, hosts, header, only, isAws, value, placeholder: newPlaceholder() };
    this.issued.push(secret);
    this.#tellWatchers();
    this.#renewals.push(this.#keepFresh(loan, secret, expiresAt));
  }

  async #keepFresh(loan: Loan, secret: { value: Secret }, firstExpiry: Date | undefined): Promise<void> {
    const { clock = leaseClock, warn } = this.options;
    let expiresAt = firstExpiry;
    while (expiresAt !== undefined) {
      const leftMs = expiresAt.getTime() - clock.nowMs();
      const dueMs = clock.nowMs() + (leftMs > 0 ? leftMs : 2 * RELEASE_RETRY_MS);
      if (!(await awaitRenewal(clock, dueMs, this.#closing.signal))) return;
      try {
        const next = await loan.lease();
        this.remember(next.value);
        secret.value = next.value;
        this.#tellWatchers();
        expiresAt = next.expiresAt;
      } catch (error) {
        if (this.#closing.signal.aborted && (error as Error).name === "AbortError") return;
        const cause = this.redact(messageOf(error));
        warn?.(`${loan.name} could not be replaced, and its value expires at ${expiresAt?.toISOString()}: ${cause}`);
      }
    }
  }

  watch(onChange: () => void): Disposable {
    this.#watchers.add(onChange);
    return { [Symbol.dispose]: () => void this.#watchers.delete(onChange) };
  }

  #tellWatchers(): void {
    for (const onChange of this.#watchers) onChange();
  }

  readonly remember = (value: Secret): void => void this.values.push(...partsOf(value));

  readonly redact = (text: string): string => this.#scrubber.redact(text);

  readonly containsSecret = (bytes: Uint8Array): boolean =>
    this.values.length > 0 && this.#scrubber.contains(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength));

  [Symbol.asyncDispose](): Promise<void> {
    this.#closing.abort();
    this.#tellWatchers();
    this.#closed ??= Promise.all([this.#vault?.[Symbol.asyncDispose](), ...this.#renewals]).then(() => {});
    return this.#closed;
  }
}

/** Reads every value now, so that a missing one is known before a sandbox is made. Leaves no lease when it rejects. */
export async function openBroker(
  grants: readonly SecretGrant[],
  signal: AbortSignal,
  options: BrokerOptions = {},
): Promise<Broker> {
  const broker = new RunBroker(options);
  try {
    await broker.load(grants, signal);
    return broker;
  } catch (error) {
    await broker[Symbol.asyncDispose]();
    throw error;
  }
}
