import { together } from "../base/together.js";
import type { Phase } from "../journal/events/index.js";
import type { Broker } from "../secrets/broker.js";
import type { PhaseAccess } from "../spec/grant/network.js";
import type { OpenSandbox } from "./launcher.js";
import { openGateway } from "./relay/gateway.js";

export interface PhaseNetwork {
  readonly phase: Phase;
  readonly access: PhaseAccess;
  readonly broker?: Broker | undefined;
}

/** Does the work with a gateway of the phase's own in place. No connection outlives it, so none carries a grant on. */
export async function withNetwork<Value>(
  sandbox: OpenSandbox,
  { phase, access: granted, broker }: PhaseNetwork,
  work: () => Promise<Value>,
): Promise<Value> {
  const { guest, relay, launcher } = sandbox;
  const { run, upstream, traffic } = launcher;
  const scope = { phase, sandboxId: sandbox.id };
  const setup = granted.policy.allow.length > 0 ? await import("./protocol-setup.js") : undefined;
  const access = (await setup?.setUpProtocols(granted, run.folder.dir, broker)) ?? granted;
  // With no rule the gateway refuses every request, so there is nothing to meter.
  using meter = access.policy.allow.length > 0 ? (await launcher.loadMeter())(scope) : undefined;
  await using live = await launcher.grants?.join({ sandbox, scope, broker, policy: access.policy });
  const gateway = await openGateway(relay, {
    ...{ broker, upstream, traffic },
    policy: access.policy,
    meter: meter?.options,
    asker: live?.asker,
    signal: run.signal,
    record: (event) => run.record(event, scope),
  });
  const use = async () => {
    await live?.onOpen();
    const changes =
      gateway.addresses.size > 0 ? (await import("./stream-files.js")).filesForStreams(gateway, sandbox) : [];
    const files = [...access.files, ...changes];
    if (files.length > 0) await guest.writeFiles(files, run.signal);
    const value = await work();
    const restored = changes.map(({ path, before }) => ({ path, content: before }));
    if (restored.length > 0) await guest.writeFiles(restored, run.signal);
    return value;
  };
  const working = use();
  const close = () => gateway[Symbol.asyncDispose]();
  // If the relay has ended, closing fails too. That matters only if the work did not fail, as events may be missing.
  const [value] = await together(working, working.then(close, close));
  return value;
}
