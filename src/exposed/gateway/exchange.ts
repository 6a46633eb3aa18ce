import { messageOf } from "../../base/errors.js";
import type { NetworkPolicy, NetworkRule } from "../../policy/network.js";
import { protocolRuleFor } from "../../policy/network-decisions.js";
import { Scrubber } from "../../secrets/scrubber.js";
import { type Asker, holdRequest, WITHDRAWN } from "./asking.js";
import { type Audit, RequestRecord } from "./audit.js";
import { canonicalRequest, canonicalTrailers } from "./canonical.js";
import type { Credentials } from "./credentials.js";
import { findDownload, relinked } from "./downloads.js";
import { guardFormMethod } from "./form-method.js";
import { judge } from "./judge.js";
import {
  type Denial,
  deny,
  type Incoming,
  type Interceptor,
  isDenial,
  Refusal,
  type Reply,
  type Request,
  textReply,
  untilAborted,
} from "./messages.js";
import type { HttpProtocols } from "./protocols/serve-http.js";
import { askForScrubbableReply, scrubReply } from "./scrub-reply.js";
import type { Sweeper } from "./sweeper.js";
import type { TrafficMeter } from "./traffic.js";
import { bytesOfHead, bytesOfHeaders, metered, spend } from "./traffic.js";
import type { UpstreamClient } from "./upstream/client.js";
import { proxyCredentials } from "./upstream/proxy.js";
import { redirectYarn } from "./yarn-tarballs.js";

export interface Pipeline {
  readonly policy: NetworkPolicy;
  readonly credentials: Credentials;
  readonly upstream: UpstreamClient;
  readonly audit: Audit;
  readonly sweeper: Sweeper;
  readonly traffic: TrafficMeter | undefined;
  readonly intercept: Interceptor | undefined;
  readonly protocols: HttpProtocols;
  readonly asker: Asker | undefined;
}

/** The path of every request. Each stage hands on a request or a reply, or ends the matter with a denial. */
async function answer(pipeline: Pipeline, incoming: Incoming, record: RequestRecord): Promise<Reply | Denial> {
  const asked = canonicalRequest(incoming);
  if (isDenial(asked)) return asked;
  const { protocol } = protocolRuleFor(pipeline.policy, asked.host) ?? {};
  if (protocol) {
    const send = (allowed: Allowed, request: Request) => deliver(pipeline, allowed, request);
    return pipeline.protocols.serve(pipeline, protocol, asked, incoming, record, send);
  }
  const deliverBy = async (allowing: NetworkRule) => {
    const { rule, request } = await guardFormMethod(pipeline.policy, allowing, asked);
    return deliver(pipeline, { incoming, record, rule }, request);
  };
  const rule = judge(pipeline.policy, asked);
  if (!isDenial(rule)) return deliverBy(rule);
  const { host, port } = asked;
  const redirect = redirectYarn(pipeline.policy, asked);
  if (redirect || !(await pipeline.asker?.askForHost?.({ host, port, protocol: asked.protocol })))
    return redirect ?? rule;
  incoming.signal.throwIfAborted();
  const granted = judge(pipeline.policy, asked);
  return isDenial(granted) ? granted : deliverBy(granted);
}

function deliver(pipeline: Pipeline, allowed: Allowed, asked: Request): Promise<Reply | Denial> {
  const send = (request: Request) => (allowed.rule.ask ? askFirst : forward)(pipeline, allowed, request);
  return pipeline.intercept ? pipeline.intercept(asked, send, allowed.incoming.signal) : send(asked);
}

interface Allowed {
  readonly incoming: Incoming;
  readonly record: RequestRecord;
  readonly rule: NetworkRule;
}

/** Nobody is asked about a request that would be refused in any case. */
async function askFirst(pipeline: Pipeline, allowed: Allowed, request: Request): Promise<Reply | Denial> {
  const { rule, incoming, record } = allowed;
  const trial = request.signing ?? pipeline.credentials.addCredentials(request, rule);
  if (isDenial(trial)) return trial;
  const held = { request, rule, secrets: trial.used, meaning: record.meaning };
  const withdraw = () => record.deny(WITHDRAWN);
  incoming.signal.addEventListener("abort", withdraw);
  const approved = await holdRequest(pipeline, held, incoming.signal).catch((error: unknown) => {
    if (error instanceof Refusal) return error.denial;
    throw error;
  });
  incoming.signal.removeEventListener("abort", withdraw);
  return isDenial(approved) ? approved : forward(pipeline, allowed, approved);
}

async function forward(pipeline: Pipeline, allowed: Allowed, request: Request): Promise<Reply | Denial> {
  const { credentials, upstream, audit, sweeper, traffic } = pipeline;
  const { incoming, record, rule } = allowed;
  const outgoing = request.signing ? await request.signing.sign(request) : credentials.addCredentials(request, rule);
  if (isDenial(outgoing)) return outgoing;
  const proxy = await upstream.plainProxyFor(request, rule.mirror);
  const proxyLogin = proxy ? proxyCredentials(proxy) : [];
  const headers = proxyLogin.length > 0 ? askForScrubbableReply(outgoing.request.headers) : outgoing.request.headers;
  const content = outgoing.request.body;
  const body = content && record.count("bytesUp", metered(traffic, content), request.rewritten?.onSending);
  const sent = { ...outgoing.request, headers, body };

  // Before the name is resolved, which under a wildcard rule already carries data out.
  const refusal = await traffic?.spend(1, bytesOfHead(sent));
  if (refusal !== undefined) return deny(refusal);
  let tries = 0;
  let reply = await upstream.send({
    request: sent,
    mirror: rule.mirror,
    signal: incoming.signal,
    trailers: async () => (request.rewritten ? [] : admitTrailers(pipeline, allowed, request)),
    async beforeSending() {
      if (++tries > 1) await spend(traffic, 0, bytesOfHead(sent));
      for (const name of outgoing.used) await audit.writeFirst({ type: "secret.used", name, host: request.host });
    },
  });
  const download = outgoing.scope && findDownload(pipeline.policy, outgoing.scope, request, reply);
  if (download) {
    for await (const _ of record.count("bytesDown", reply.body ?? []));
    if (isDenial(download)) return download;
    record.fetchedFrom = download.host;
    const { signal } = incoming;
    reply = await upstream.send({
      request: download,
      mirror: undefined,
      signal,
      trailers: async () => [],
      async beforeSending() {},
    });
  }
  if (outgoing.scope) reply = relinked(reply, outgoing.scope);
  if (proxyLogin.length > 0) reply = scrubReply(reply, new Scrubber(proxyLogin));
  if (outgoing.needsScrubbing) reply = scrubReply(reply, credentials.scrubber);
  return { ...reply, body: reply.body && record.count("bytesDown", reply.body, (bytes) => sweeper.note(bytes)) };
}

/** Some servers merge trailers into the headers, so they pass the same checks. No secret is ever put in one. */
async function admitTrailers(
  { policy, credentials, traffic }: Pipeline,
  { incoming, rule }: Allowed,
  request: Request,
) {
  const trailers = canonicalTrailers(incoming.trailers());
  if (trailers.length === 0) return trailers;
  const merged = { ...request, headers: [...request.headers, ...trailers] };
  const judged = judge(policy, merged);
  const denial = [judged, credentials.addCredentials(merged, rule)].find(isDenial);
  if (denial) throw new Refusal(denial);
  if ("ask" in judged && judged.ask) throw new Refusal(deny(`a trailer could get this past ${judged.origin}`));
  await spend(traffic, 0, bytesOfHeaders(trailers));
  return trailers;
}

/** Answers one request and journals it, however it ends. Never rejects. */
export async function exchange(pipeline: Pipeline, incoming: Incoming, overload?: Denial): Promise<void> {
  const { signal } = incoming;
  const record = new RequestRecord(pipeline.audit, incoming);
  const describe = (error: unknown) => pipeline.audit.clean(messageOf(signal.aborted ? signal.reason : error));
  const explainFailure = (error: unknown): Reply | Denial => {
    signal.throwIfAborted();
    if (error instanceof Refusal) return error.denial;
    record.status = 502;
    record.error = describe(error);
    record.close();
    return errorReply(record, `Mayfly allows ${record.host}, but got no usable answer from it: ${record.error}.\n`);
  };
  try {
    // It may have waited its turn.
    if (!overload) signal.throwIfAborted();
    const outcome = overload ?? (await untilAborted(answer(pipeline, incoming, record), signal).catch(explainFailure));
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
  return errorReply(record, `Mayfly denied this request to ${record.host || "no host"}: ${reason}.\n${remedy}`);
}

const errorReply = ({ status, errorReply }: RequestRecord, message: string): Reply =>
  errorReply?.(status, message.trim().replace("\n", " ")) ?? textReply(status, message);
