// Gives a request to the protocol that its host speaks.
import { messageOf } from "../../../base/errors.js";
import type { Meaning } from "../../../policy/meaning.js";
import type { NetworkRule } from "../../../policy/network.js";
import { decideEndpoint, decideMeaning } from "../../../policy/network-decisions.js";
import type { HttpProtocol } from "../../../policy/rule-kinds/index.js";
import { RequestRecord } from "../audit.js";
import { BufferPool, collectBody } from "../buffer-pool.js";
import type { Pipeline } from "../exchange.js";
import { methodsOf, PATH_OVERRIDE } from "../judge.js";
import { type Denial, deny, EXCHANGE_OVER, type Incoming, isDenial, type Reply, type Request } from "../messages.js";
import type { ProtocolCall, ServeHttp } from "./http-protocol.js";
import { HTTP_PROTOCOLS } from "./http-protocols.js";
import { MAX_HELD_BYTES } from "./limits.js";

const POOL_IS_FULL = `open requests already hold ${MAX_HELD_BYTES} bytes`;

/** The rest of an allowed request's way. */
type Deliver = (
  allowed: { incoming: Incoming; record: RequestRecord; rule: NetworkRule },
  request: Request,
) => Promise<Reply | Denial>;

/** A protocol's reading holds only if the host cannot be talked into another. */
function checkUnambiguous(request: Request): Denial | undefined {
  if (methodsOf(request).length > 1) return deny("a method override is never allowed where a rule has a protocol");
  const [override] = request.headers.find(([name]) => PATH_OVERRIDE.test(name)) ?? [];
  if (override) return deny(`${override} is never allowed where a rule has a protocol`);
  const hasStrayBody = ["GET", "HEAD"].includes(request.method) && request.body && !request.isWebSocket;
  return hasStrayBody ? deny(`a ${request.method} may have no body where a rule has a protocol`) : undefined;
}

/** One phase's protocols on top of HTTPS. */
export class HttpProtocols {
  readonly #opened = new Map<HttpProtocol, Promise<ServeHttp>>();
  readonly #buffers = new BufferPool(MAX_HELD_BYTES);

  async serve(
    pipeline: Pipeline,
    protocol: HttpProtocol,
    request: Request,
    incoming: Incoming,
    record: RequestRecord,
    deliver: Deliver,
  ) {
    const { policy, audit } = pipeline;
    const reached = decideEndpoint(policy, request, protocol);
    const refusal = isDenial(reached) ? reached : checkUnambiguous(request);
    if (refusal) return refusal;
    const decide = (meaning: Meaning, on: RequestRecord): NetworkRule | Denial => {
      on.note(meaning);
      const decision = decideMeaning(policy, request, meaning);
      return decision.verdict === "allow" ? decision.rule : decision;
    };
    const hold = this.#buffers.open(incoming.signal);
    const call: ProtocolCall = {
      signal: incoming.signal,
      decide: (meaning) => decide(meaning, record),
      allows: (meaning) => decideMeaning(policy, request, meaning).verdict === "allow",
      note: (meaning) => record.note(meaning),
      wordErrors(errorReply) {
        record.errorReply = errorReply;
      },
      hold,
      read: (body, maxBytes, what) => collectBody(body ?? [], hold, { maxBytes, what, whenPoolIsFull: POOL_IS_FULL }),
      send: (sent, rule) => deliver({ incoming, record, rule }, sent),
      async sendOwn(sent, meaning, use) {
        const { method, path, query, host } = sent;
        const own = new RequestRecord(audit, { ...incoming, method, target: path + query, headers: [["host", host]] });
        const over = new AbortController();
        const signal = AbortSignal.any([incoming.signal, over.signal]);
        try {
          const rule = decide(meaning, own);
          const reply = isDenial(rule)
            ? rule
            : await deliver({ incoming: { ...incoming, signal, trailers: () => [] }, record: own, rule }, sent);
          own.status = reply.status ?? 403;
          return isDenial(reply) ? own.deny(reply) : await use(reply);
        } catch (error) {
          own.error = audit.clean(messageOf(error));
          throw error;
        } finally {
          over.abort(EXCHANGE_OVER);
          own.close();
        }
      },
    };
    const opening = this.#opened.get(protocol) ?? HTTP_PROTOCOLS[protocol]().then((open) => open(pipeline));
    this.#opened.set(protocol, opening);
    return (await opening)(request, call);
  }
}
