import { messageOf } from "../core/errors.js";
import type { NetworkPolicy } from "../policy/network.js";
import { type Audit, RequestRecord } from "./audit.js";
import { canonicalRequest } from "./canonical.js";
import type { Custody } from "./custody.js";
import { judge } from "./judge.js";
import {
  type Denial,
  type Incoming,
  type Inspector,
  isDenial,
  type Reply,
  type Request,
  textReply,
  untilAborted,
} from "./messages.js";
import { scrubReply } from "./scrub-reply.js";
import { PrivateAddressError } from "./upstream/addresses.js";
import type { UpstreamClient } from "./upstream/client.js";

export interface Pipeline {
  readonly policy: NetworkPolicy;
  readonly custody: Custody;
  readonly upstream: UpstreamClient;
  readonly audit: Audit;
  readonly inspect: Inspector | undefined;
}

/** The path of every request. Each stage hands on a request or a reply, or ends the matter with a denial. */
async function relay(pipeline: Pipeline, incoming: Incoming, record: RequestRecord): Promise<Reply | Denial> {
  const { policy, custody, upstream, audit, inspect } = pipeline;
  const asked = canonicalRequest(incoming);
  if (isDenial(asked)) return asked;
  const rule = judge(policy, asked);
  if (isDenial(rule)) return rule;

  const send = async (request: Request): Promise<Reply | Denial> => {
    const outgoing = custody.addCredentials(request, rule);
    if (isDenial(outgoing)) return outgoing;
    const reply = await upstream.send({
      request: { ...outgoing.request, body: request.body && record.count("bytesUp", request.body) },
      mirror: rule.mirror,
      signal: incoming.signal,
      beforeSending() {
        for (const name of outgoing.used) {
          if (!audit.write({ type: "secret.used", name, host: request.host })) throw new Error("the journal failed");
        }
      },
    });
    const safe = outgoing.needsScrubbing ? scrubReply(reply, custody.scrubber) : reply;
    return { ...safe, body: safe.body && record.count("bytesDown", safe.body) };
  };
  return inspect ? inspect(asked, send, incoming.signal) : send(asked);
}

/** Answers one request and journals it, however it ends. Never rejects. */
export async function exchange(pipeline: Pipeline, incoming: Incoming, overload?: Denial): Promise<void> {
  const { signal } = incoming;
  const record = new RequestRecord(pipeline.audit, incoming);
  const describe = (error: unknown) => pipeline.audit.clean(messageOf(signal.aborted ? signal.reason : error));
  const explainFailure = (error: unknown): Reply | Denial => {
    signal.throwIfAborted();
    if (error instanceof PrivateAddressError) return error.denial;
    record.status = 502;
    record.error = describe(error);
    record.close();
    return textReply(502, `Mayfly allows ${record.host}, but got no usable answer from it: ${record.error}.\n`);
  };
  try {
    const outcome = overload ?? (await untilAborted(relay(pipeline, incoming, record), signal).catch(explainFailure));
    const reply = isDenial(outcome) ? refuse(record, outcome) : outcome;
    signal.throwIfAborted();
    record.status = reply.status;
    await untilAborted(incoming.respond(reply), signal);
  } catch (error) {
    // Closing the connection is how a WebSocket ends.
    if (!(record.status === 101 && signal.aborted)) record.error = describe(error);
    incoming.drop();
  } finally {
    record.close();
  }
}

function refuse(record: RequestRecord, denial: Denial): Reply {
  const { reason, suggestion } = record.deny(denial);
  record.status = denial.status ?? 403;
  record.close();
  const remedy = suggestion === undefined ? "" : `To allow it, ${suggestion}.\n`;
  return textReply(record.status, `Mayfly denied this request to ${record.host || "no host"}: ${reason}.\n${remedy}`);
}
