// All that the supervisor can ask of a sandbox's relay. src/engine/relay is the other side.
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { messageOf } from "../../base/errors.js";
import { HANDOVER_DESCRIPTOR, sidePipe } from "../../jail/inside.js";
import { lend } from "../../jail/loans.js";
import type { GuestFile, ScriptOptions } from "../../sandbox/guest.js";
import { type Authority, createAuthority } from "../gateway/authority.js";
import { openHandover, type TakePort } from "../link/handover.js";
import { connectGuest, type Session } from "../link/session.js";
import { type NetworkCall, openNetwork, type Widening } from "./network.js";
import type { RecallService } from "./recall.js";
import { RelaySecrets, type SentSecrets } from "./secrets.js";
import { runSteps, type StepsCall } from "./steps.js";

let guest: Session;
let authority: Authority;
let takePort: TakePort | undefined;
/** Of the phase whose gateway is open. */
let secrets: RelaySecrets | undefined;
let widen: ((widening: Widening) => Promise<void>) | undefined;

/** What stays open for as long as its call does. */
export interface Held<Values extends unknown[] = []> {
  readonly signal: AbortSignal;
  onOpen(...values: Values): unknown;
}

const take: TakePort = (...place) => {
  takePort ??= openHandover(HANDOVER_DESCRIPTOR);
  return takePort(...place);
};

const aborted = async (signal: AbortSignal) => signal.aborted || (await once(signal, "abort"));

export const methods = {
  /** Comes first. Gives the certificate that the sandbox is to trust. */
  async connect(loginKey: string, signal: AbortSignal): Promise<string> {
    [guest, authority] = await Promise.all([connectGuest(sidePipe(), { loginKey, signal }), createAuthority()]);
    return authority.certificatePem;
  },

  /** Never answers, so that the stream is lent for as long as the relay lives. */
  useKernelObserver(stream: Duplex): Promise<void> {
    guest.useKernelObserver(stream);
    return new Promise(() => {});
  },

  async runScript(script: string, options: ScriptOptions) {
    const { exitCode, stderr } = await guest.runScript(script, options);
    return { exitCode, stderr };
  },

  runSteps: (commands: readonly string[], call: StepsCall) => runSteps(guest, commands, call),

  writeFiles: (files: readonly GuestFile[], signal: AbortSignal) => guest.writeFiles(files, signal),

  /** `accept` is answered when the supervisor has done with the connection. */
  async forward(port: number, address: string | undefined, accept: (stream: Duplex) => Promise<void>, held: Held) {
    const pass = (connection: Duplex) => {
      const close = () => connection.end(() => connection.destroy());
      accept(lend("both", connection)).then(close, () => connection.destroy());
    };
    await using _forward = await guest.forward(port, pass, address);
    held.onOpen();
    await aborted(held.signal);
  },

  /** `onOpen` gets the hosts that need a line in /etc/hosts, and whether a client will meet a host's own certificate. */
  async serveNetwork(call: NetworkCall, held: Held<[addresses: ReadonlyMap<string, string>, isOpaque: boolean]>) {
    secrets = new RelaySecrets(call.secrets);
    try {
      await using network = await openNetwork({ forward: guest.forward, take }, authority, secrets, call);
      widen = network.widen;
      held.onOpen(network.addresses, network.isOpaque);
      await aborted(held.signal);
    } finally {
      secrets = undefined;
      widen = undefined;
    }
  },

  /** Abort it only once the gateway has closed, as that uses what this call lends. */
  async widenNetwork(widening: Widening, held: Held<[failure: string | undefined]>) {
    // The rules stand even if a port for them cannot be opened, so the loans must too.
    const failure = await widen?.(widening).then(() => undefined, messageOf);
    held.onOpen(failure);
    await aborted(held.signal);
  },

  async serveRecall(port: number, service: RecallService, held: Held) {
    await using _forward = await guest.forward(port, (await import("./recall.js")).acceptQueries(service));
    held.onOpen();
    await aborted(held.signal);
  },

  renewSecrets: (sent: SentSecrets) => secrets?.update(sent),
};

export type RelayMethods = typeof methods;
// The supervisor imports this file alone, and only its types.
export type { Asker } from "../gateway/asking.js";
export type { Ledger } from "../gateway/models/ledger.js";
export type { MeterOptions } from "../gateway/models/meter.js";
export type { RecallReply } from "./recall.js";
export type { NetworkCall, SentSecrets, StepsCall };
