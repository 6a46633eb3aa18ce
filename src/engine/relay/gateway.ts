// What a relay is given for one phase's gateway, and what it may ask in return.
import * as z from "zod";
import { listOf } from "../../base/list-schema.js";
import type { Asker, MeterOptions, NetworkCall, SentSecrets } from "../../exposed/relay/methods.js";
import { callback } from "../../jail/loans.js";
import { gatewayEventSchema } from "../../journal/events/children.js";
import type { NetworkPolicy } from "../../policy/network.js";
import type { Broker } from "../../secrets/broker.js";
import type { UpstreamSettings } from "../../spec/grant/access.js";
import type { TrafficBudget } from "../budgets/traffic.js";
import { MAX_GATEWAY_EVENTS, MAX_HOST_LENGTH } from "./limits.js";
import { holdOpen, type Relay } from "./process.js";
import type { Routes } from "./routes.js";

const host = z.string().max(MAX_HOST_LENGTH);
const count = z.int().nonnegative();
const NO_ROUTES: Routes = { allow: [], ca: "", lent: {} };

export interface GatewaySpec {
  readonly policy: NetworkPolicy;
  readonly upstream: UpstreamSettings;
  readonly broker?: Broker | undefined;
  readonly traffic?: TrafficBudget | undefined;
  readonly meter?: MeterOptions | undefined;
  readonly asker?: Asker | undefined;
  /** Gives up the opening. */
  readonly signal?: AbortSignal;
  record(event: z.output<typeof gatewayEventSchema>): void;
}

/** Only those with a placeholder. What the broker merely remembers, such as Vault's token, never leaves. */
const secretsOf = (broker: Broker | undefined): SentSecrets => ({
  areLive: broker !== undefined && broker.secrets.length > 0,
  issued: (broker?.issued ?? []).map((secret) => ({ ...secret, value: secret.value.reveal() })),
});

function describeGateway(spec: GatewaySpec, { allow, ca, lent }: Routes): NetworkCall {
  const { policy, upstream, broker, traffic, meter, asker, record } = spec;
  const { connectTo, allowPrivate } = upstream;
  return {
    policy: { ...policy, allow },
    secrets: secretsOf(broker),
    upstream: { connectTo, allowPrivate, ca },
    ...{ meter, asker },
    traffic: traffic && { spend: callback([count, count], (requests, bytes) => traffic.spend(requests, bytes)) },
    hasTrafficLimit: traffic?.hasLimit !== false,
    record: callback([listOf(gatewayEventSchema, MAX_GATEWAY_EVENTS)], (events) => {
      for (const event of events) record(event);
    }),
    ...lent,
  };
}

export interface OpenGateway extends AsyncDisposable {
  /** The hosts that must resolve, in the sandbox, to an address of their own. */
  readonly addresses: ReadonlyMap<string, string>;
  /** Whether a client will meet a host's own certificate. */
  readonly isOpaque: boolean;
}

/** Disposing closes every connection, and has journalled every request when it resolves. */
export async function openGateway(relay: Relay, spec: GatewaySpec): Promise<OpenGateway> {
  const { broker, policy, upstream } = spec;
  const routes =
    policy.allow.length > 0 ? (await import("./routes.js")).routesFor(policy, upstream, broker) : NO_ROUTES;
  // If this fails, the relay has ended, and so does the phase.
  const renewals = broker?.watch(() => relay.call("renewSecrets", z.undefined(), secretsOf(broker)).catch(() => {}));
  const held = await holdOpen<Omit<OpenGateway, typeof Symbol.asyncDispose>>((open, signal) => {
    const isSmall = (given: unknown) => given instanceof Map && given.size <= policy.allow.length;
    const schemas = [z.custom<Map<string, string>>(isSmall).pipe(z.map(host, host)), z.boolean()] as const;
    const onOpen = callback(schemas, (addresses, isOpaque) => open({ addresses, isOpaque }));
    const call = relay.call("serveNetwork", z.undefined(), describeGateway(spec, routes), { signal, onOpen });
    return call.finally(() => renewals?.[Symbol.dispose]());
  }, spec.signal);
  return { ...held.value, [Symbol.asyncDispose]: held[Symbol.asyncDispose] };
}
