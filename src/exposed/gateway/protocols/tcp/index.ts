import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { finished } from "node:stream/promises";
import type { NetworkRule } from "../../../../policy/network.js";
import { decideStream } from "../../../../policy/network-decisions.js";
import { hold, WITHDRAWN } from "../../asking.js";
import { pump, Refusal, untilAborted } from "../../messages.js";
import type { OpenProtocol, StreamContext } from "../protocol.js";
import type { StreamRecord } from "../stream-record.js";

/** Joins a connection from the sandbox to its one host and port, and adds nothing to it. */
export const openTcp: OpenProtocol = (context) => async (client, record) => {
  const { policy, upstream, stopped } = context;
  let server: Socket | undefined;
  const ended = new AbortController();
  try {
    const decision = decideStream(policy, record.facts);
    if (decision.verdict === "deny") throw new Refusal(decision);
    if (decision.rule.ask) await holdConnection(context, decision.rule, client, record);
    await record.spend(1, 0);
    server = await upstream.openStream(record.facts);
    server.allowHalfOpen = true;
    await record.opened();
    const up = copy(client, server, (bytes) => record.spend(0, bytes), ended.signal);
    const down = copy(server, client, (bytes) => record.received(bytes), ended.signal);
    await untilAborted(Promise.all([up, down]), stopped);
    record.close();
  } catch (error) {
    record.close(stopped.aborted ? stopped.reason : error);
  } finally {
    ended.abort();
    server?.destroy();
    client.destroy();
  }
};

async function holdConnection(context: StreamContext, rule: NetworkRule, client: Duplex, record: StreamRecord) {
  const { host, port } = record.facts;
  const summary = `a TCP connection to ${host}:${port}`;
  const text = `${summary}\nWhat it then carries is not shown.`;
  const gone = new AbortController();
  client.once("close", () => gone.abort());
  try {
    await untilAborted(hold(context, rule, { host, summary, text }, gone.signal), context.stopped);
  } catch (error) {
    record.close(error instanceof Refusal ? error : new Refusal(WITHDRAWN));
    throw error;
  }
}

/** One direction, which ends without ending the other. */
async function copy(source: Duplex, destination: Duplex, count: (bytes: number) => unknown, signal: AbortSignal) {
  async function* counted() {
    for await (const chunk of source.iterator({ destroyOnReturn: false })) {
      await count(chunk.length);
      yield chunk;
    }
    destination.end();
  }
  // `finished` also notices a destination that closes while the source is silent.
  await Promise.all([pump(counted(), destination, signal), finished(destination, { readable: false, signal })]);
}
