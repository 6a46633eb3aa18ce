import type { Duplex } from "node:stream";
import { Secret } from "../../base/secret.js";
import type { NetworkPolicy, NetworkRule } from "../../policy/network.js";
import { STREAM_PROTOCOLS } from "../../policy/protocols.js";
import type { Guest } from "../../sandbox/guest.js";
import type { UpstreamSettings } from "../../spec/grant/access.js";
import type { Asker } from "../gateway/asking.js";
import type { Authority } from "../gateway/authority.js";
import { batchEvents, type SendEvents } from "../gateway/event-batches.js";
import { openGateway, type PhaseSecrets } from "../gateway/gateway.js";
import { MAX_POOLED_ORIGINS } from "../gateway/limits.js";
import { type Listener, planEntrances } from "../gateway/listeners.js";
import type { Interceptor } from "../gateway/messages.js";
import type { MeterOptions } from "../gateway/models/meter.js";
import type { TrafficMeter } from "../gateway/traffic.js";
import type { TakePort } from "../link/handover.js";
import { optimiseLater } from "./optimiser.js";
import type { SentSecrets } from "./secrets.js";

const TALLY_MS = 100;

type SentRule = Omit<NetworkRule, "mirror"> & {
  readonly mirror?: Readonly<Record<"proxy" | "ca" | "authorization" | "tarballsAt", string | undefined>> | undefined;
};

/** One phase's gateway, as plain data and the supervisor's callbacks. */
export interface NetworkCall {
  readonly policy: Omit<NetworkPolicy, "allow"> & { readonly allow: readonly SentRule[] };
  readonly secrets: SentSecrets;
  readonly upstream: Omit<UpstreamSettings, "proxyFor">;
  readonly traffic: TrafficMeter | undefined;
  readonly hasTrafficLimit: boolean;
  readonly meter: MeterOptions | undefined;
  readonly record: SendEvents;
  readonly asker?: Asker | undefined;
  /** Gives the addresses, or why there are none. A phase with no rule has neither of these. */
  resolve?(host: string): Promise<readonly string[] | string>;
  proxyFor?(host: string, port: number, isPlainHttp: boolean): Promise<string | undefined>;
}

/** Rules that a person has granted, with what a phase that had no rule was not given. */
export interface Widening extends Pick<NetworkCall, "resolve" | "proxyFor" | "meter" | "asker"> {
  /** That of the policy that they are for. */
  readonly key: string;
  readonly allow: readonly SentRule[];
  readonly imposed: readonly NetworkRule[];
  readonly ca: string;
}

function ruleOf({ mirror, ...rule }: SentRule): NetworkRule {
  if (mirror === undefined) return rule;
  const { proxy, ca, authorization, tarballsAt } = mirror;
  const logins = {
    ...(proxy && { proxy: new Secret(proxy) }),
    ...(authorization && { authorization: new Secret(authorization) }),
  };
  return { ...rule, mirror: { ...logins, ...(ca && { ca }), ...(tarballsAt && { tarballsAt }) } };
}

/** Saves each request a round trip. */
function rememberProxies({ proxyFor = async () => undefined }: Pick<NetworkCall, "proxyFor">) {
  const known = new Map<string, Promise<Secret | undefined>>();
  return (...place: Parameters<typeof proxyFor>) => {
    const proxy = known.get(place.join()) ?? proxyFor(...place).then((url) => (url ? new Secret(url) : undefined));
    if (known.size >= MAX_POOLED_ORIGINS) known.clear();
    known.set(place.join(), proxy);
    return proxy;
  };
}

/** Where nothing can be refused, no request need wait for the supervisor to count it. */
function tallyFor(supervisor: TrafficMeter) {
  let [requests, bytes] = [0, 0];
  let timer: NodeJS.Timeout | undefined;
  const report = async () => {
    const counts = [requests, bytes] as const;
    clearTimeout(timer);
    [requests, bytes, timer] = [0, 0, undefined];
    if (counts.some(Boolean)) await supervisor.spend(...counts);
  };
  const spend = (moreRequests: number, moreBytes: number) => {
    [requests, bytes] = [requests + moreRequests, bytes + moreBytes];
    timer ??= setTimeout(() => report().catch(() => {}), TALLY_MS);
    return undefined;
  };
  return { spend, report };
}

/** Loaded with the first request. */
function meterLate(options: MeterOptions): Interceptor {
  let meter: Promise<Interceptor> | undefined;
  return async (...exchange) => {
    meter ??= import("../gateway/models/meter.js").then(({ createMeter }) => createMeter(options));
    return (await meter)(...exchange);
  };
}

/** The two ways to a sandbox's ports. */
export interface Ports extends Pick<Guest, "forward"> {
  readonly take: TakePort;
}

/** Disposing closes every connection, and has sent every event when it resolves. */
export async function openNetwork(ports: Ports, authority: Authority, broker: PhaseSecrets, call: NetworkCall) {
  const { record, flush } = batchEvents(call.record);
  const tally = call.traffic && !call.hasTrafficLimit ? tallyFor(call.traffic) : undefined;
  const traffic = tally ?? call.traffic;
  // A grant changes these while the gateway is open.
  const policy = { ...call.policy, allow: call.policy.allow.map(ruleOf) };
  const upstream = { ...call.upstream, proxyFor: rememberProxies(call) };
  let meter = call.meter && meterLate(call.meter);
  const asker = { ...call.asker };
  let { resolve } = call;
  const gateway = openGateway({
    ...{ authority, broker, record, traffic, policy, upstream, asker },
    onLoaded: optimiseLater,
    intercept: (request, send, signal) => (meter ? meter(request, send, signal) : send(request)),
    async resolve(host) {
      const answer = (await resolve?.(host)) ?? "no rule allows it";
      if (typeof answer === "string") throw new Error(answer);
      return answer;
    },
  });
  const opening = new Map<string, Promise<AsyncDisposable>>();
  const open = async ({ address, port, stream }: Listener) => {
    const accept = (connection: Duplex) => gateway.accept(connection, port, stream);
    // A phase that may reach nothing would only pay to load Node's server.
    const taken = !stream && call.policy.allow.length > 0 && (await ports.take(address, port, accept));
    return taken || ports.forward(port, accept, address);
  };
  const openMissing = (listeners: readonly Listener[]) =>
    Promise.all(
      listeners.map((listener) => {
        const place = `${listener.address}:${listener.port}`;
        const forward = opening.get(place) ?? open(listener);
        opening.set(place, forward);
        return forward;
      }),
    );
  const close = async () => {
    await Promise.allSettled([...opening.values()].map(async (forward) => (await forward)[Symbol.asyncDispose]()));
    await gateway[Symbol.asyncDispose]();
    await Promise.all([flush(), tally?.report()]);
  };
  const widen = async (widening: Widening) => {
    if (widening.key !== policy.key) throw new TypeError("The grant is for another phase");
    meter ??= widening.meter && meterLate(widening.meter);
    resolve = widening.resolve;
    Object.assign(upstream, { ca: widening.ca, proxyFor: rememberProxies(widening) });
    Object.assign(asker, widening.asker);
    policy.imposed = widening.imposed;
    policy.allow.push(...widening.allow.map(ruleOf));
    await openMissing(planEntrances(policy).listeners);
  };
  await openMissing(gateway.listeners).catch((error: unknown) => close().then(() => Promise.reject(error)));
  const isOpaque = gateway.listeners.some(({ stream }) => stream && STREAM_PROTOCOLS[stream.protocol].isOpaque);
  return { addresses: gateway.addresses, isOpaque, widen, [Symbol.asyncDispose]: close };
}
