// One sandbox's relay: the jailed child that parses all that the sandbox sends. src/exposed/relay is the other side.
import type { Duplex } from "node:stream";
import * as z from "zod";
import { withDeadline } from "../../base/deadline.js";
import { MayflyError } from "../../base/errors.js";
import type { RelayMethods } from "../../exposed/relay/methods.js";
import { adoptChild, type Child } from "../../jail/child.js";
import { type Launched, launchRelay } from "../../jail/launch.js";
import { MAX_CERTIFICATE_LENGTH, OPEN_TIMEOUT_MS } from "./limits.js";

export interface Relay
  extends Pick<Child<RelayMethods>, "call" | "reject" | "sidePipe" | "handoverPipe">,
    AsyncDisposable {
  [Symbol.asyncDispose](): Promise<void>;
  /** For a call whose failure is ignored, and so needs no vetting. */
  readonly callUnvetted: Relay["call"];
  /** Hands it the sandbox's stream, which is closed when the relay ends. Gives the certificate of its authority. */
  connect(channel: Duplex, loginKey: string, signal: AbortSignal): Promise<string>;
}

/** Jailed, and told nothing yet. */
const spares: Child<RelayMethods>[] = [];

/** Keeps a jailed relay for the first sandbox. Disposing ends it, unless it was taken. */
export function keepFirstRelay(launched: Launched): AsyncDisposable {
  spares.push(adoptChild(launched));
  return { [Symbol.asyncDispose]: async () => spares.pop()?.[Symbol.asyncDispose]() };
}

/** Start it before the sandbox, so that it loads while that boots. */
export function startRelay(isJailed: boolean, cache?: string): Relay {
  const child = (isJailed && spares.pop()) || adoptChild<RelayMethods>(launchRelay(isJailed, cache));
  const { sidePipe, handoverPipe } = child;
  let channel: Duplex | undefined;
  let channelFault: Error | undefined;

  const call: Relay["call"] = (name, answer, ...given) =>
    child.call(name, answer, ...given).catch(async (error: unknown) => {
      throw (await import("./failures.js")).vetFailure(error, given, channelFault);
    });

  return {
    call,
    callUnvetted: child.call,
    reject: child.reject,
    sidePipe,
    handoverPipe,
    async connect(stream, loginKey, signal) {
      channel = stream;
      // Unless the sandbox has a copy by now, the relay finds it closed, and keeps to SSH.
      handoverPipe.destroy();
      stream.on("error", (error) => {
        channelFault ??= error;
      });
      if (stream !== sidePipe) (await import("./join.js")).joinStreams(stream, sidePipe);
      return call("connect", z.string().max(MAX_CERTIFICATE_LENGTH), loginKey, signal);
    },
    async [Symbol.asyncDispose]() {
      channel?.destroy();
      await child[Symbol.asyncDispose]();
    },
  };
}

/** For a call that keeps something open. Resolves once `open` has been called. Disposing ends the call, and awaits it. */
export async function holdOpen<Value>(
  start: (open: (value: Value) => void, signal: AbortSignal) => Promise<unknown>,
  cancel?: AbortSignal,
): Promise<{ readonly value: Value } & AsyncDisposable> {
  const closing = new AbortController();
  const unopened = () =>
    new MayflyError("sandbox_failed", "The relay did not open a port in the sandbox.", "Run `mayfly doctor`.");
  let ended: Promise<unknown>;
  const opened = new Promise<Value>((resolve, reject) => {
    ended = start(resolve, closing.signal);
    ended.then(() => reject(unopened()), reject);
  });
  const close = async () => {
    closing.abort();
    await ended;
  };
  try {
    return { value: await withDeadline(opened, OPEN_TIMEOUT_MS, unopened, cancel), [Symbol.asyncDispose]: close };
  } catch (error) {
    closing.abort();
    throw error;
  }
}
