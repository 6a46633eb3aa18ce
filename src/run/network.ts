import type { Broker } from "../broker/broker.js";
import type { Phase } from "../core/events.js";
import { openGateway } from "../gateway/gateway.js";
import type { Inspector } from "../gateway/messages.js";
import type { PhaseAccess } from "../task/grant/network.js";
import type { OpenSandbox } from "./launcher.js";

export interface PhaseNetwork {
  readonly phase: Phase;
  readonly access: PhaseAccess;
  readonly broker?: Broker | undefined;
  readonly inspect?: Inspector | undefined;
}

/** Does the work with a gateway of the phase's own in place. No connection outlives it, so none carries a grant on. */
export async function withNetwork<Value>(
  sandbox: OpenSandbox,
  { phase, access, broker, inspect }: PhaseNetwork,
  work: () => Promise<Value>,
): Promise<Value> {
  const { guest, launcher } = sandbox;
  const { run, authority, upstream } = launcher;
  await using gateway = openGateway({
    authority,
    policy: access.policy,
    broker,
    inspect,
    upstream,
    record: (event) => run.record(event, { phase, sandboxId: sandbox.id }),
  });
  const forwards = await Promise.all(
    gateway.ports.map((port) => guest.forward(port, (connection) => gateway.accept(connection, port))),
  );
  await using _forwards = {
    async [Symbol.asyncDispose]() {
      await Promise.all(forwards.map((forward) => forward[Symbol.asyncDispose]()));
    },
  };
  if (access.files.length > 0) await guest.writeFiles(access.files, run.signal);
  return await work();
}
