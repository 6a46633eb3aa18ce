import type { Clock } from "../base/clock.js";
import type { OutboundSettings } from "../base/outbound.js";
import type { SecretEvent } from "../journal/events/secrets.js";
import { type Broker, openBroker } from "../secrets/broker.js";
import { leaseClock } from "../secrets/clock.js";
import type { Revocations } from "../secrets/vault/abandoned.js";
import type { VaultAccess } from "../secrets/vault/client.js";
import { defaultVault, type VaultSettings } from "../spec/config/vault.js";
import type { SecretGrant } from "../spec/grant/secret-grant.js";

interface SecretsConfig {
  readonly vault: VaultSettings | undefined;
  readonly upstream: OutboundSettings;
}

/** What the broker needs of a live run. */
interface Watcher {
  readonly folder?: { readonly id: string };
  readonly signal: AbortSignal;
  record(event: SecretEvent): void;
  warn(warning: string): void;
  progress(message: string): void;
}

const accessFor = (config: SecretsConfig, { remember, redact }: Pick<Broker, "remember" | "redact">): VaultAccess => ({
  settings: config.vault ?? defaultVault(),
  upstream: config.upstream,
  remember,
  redact,
});

/** Dispose it before the run's last event, so that its revocations are journalled. */
export function openRunBroker(
  run: Watcher,
  grants: readonly SecretGrant[],
  config: SecretsConfig,
  clock: Clock = leaseClock,
): Promise<Broker> {
  // Said at once as well, since the run may have hours to go.
  const warn = (warning: string) => {
    run.warn(warning);
    run.progress(warning);
  };
  const record = (event: SecretEvent) => run.record(event);
  return openBroker(grants, run.signal, {
    warn,
    clock,
    cloud: { runId: run.folder?.id ?? "run", upstream: config.upstream },
    async openVault(broker) {
      const { openVault } = await import("../secrets/vault/store.js");
      return openVault(accessFor(config, broker), { record, warn, clock }, run.signal);
    },
  });
}

/** For a run that is no longer live. Costs nothing for one that never used Vault. */
export async function revokeAbandonedLeases(
  events: readonly { readonly type: string }[],
  config: SecretsConfig,
  signal: AbortSignal,
): Promise<Revocations> {
  const ofVault = events.filter(({ type }) => type.startsWith("vault."));
  if (ofVault.length === 0) return { events: [], notes: [], left: [] };
  const { revokeAbandoned } = await import("../secrets/vault/abandoned.js");
  await using broker = await openBroker([], signal);
  return await revokeAbandoned(ofVault, accessFor(config, broker), signal);
}
