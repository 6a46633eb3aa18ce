// Many frameworks take a POST's method from a `_method` field in its body, which could get it past a rule that asks.
import type { NetworkPolicy, NetworkRule } from "../../policy/network.js";
import { decideRequest } from "../../policy/network-decisions.js";
import { encodingOf } from "./encodings.js";
import { valuesOf } from "./headers.js";
import { MAX_HELD_BYTES } from "./limits.js";
import { type Body, deny, Refusal, type Request } from "./messages.js";

/** Rack reads a body with no type as a form, and Laravel also reads JSON. */
const HAS_FIELDS = /^\s*$|urlencoded|multipart|json/i;
/** PHP drops the spaces before a name, and reads a dot in it as `_`. */
const FIELD = /[&;"'=[\]+\s][_.]method(?!\w)/i;
/** More than the longest spelling of the field, so that none is missed between two chunks. */
const OVERLAP_CHARACTERS = 128;

const decode = (text: string) =>
  text.replace(/(?:%|\\u00)([0-9a-f]{2})|\\/gi, (_, hex?: string) =>
    hex ? String.fromCharCode(Number.parseInt(hex, 16)) : "",
  );

/** Gives a function that takes each chunk in turn, and tells whether the field ends in it. */
function watchForField(): (chunk: Buffer) => boolean {
  let before = "&";
  return (chunk) => {
    // Without its zero bytes, UTF-16 reads as ASCII.
    const text = before + chunk.toString("latin1").replaceAll("\0", "");
    before = text.slice(-OVERLAP_CHARACTERS);
    return FIELD.test(decode(text));
  };
}

/** A rule that would hold this request if it had another method. */
function findAsking(policy: NetworkPolicy, request: Request): NetworkRule | undefined {
  const methods = [...policy.allow, ...(policy.imposed ?? [])].flatMap(({ ask, methods }) => (ask && methods) || []);
  for (const method of new Set(methods)) {
    const decision = decideRequest(policy, { ...request, method });
    if (decision.verdict === "allow" && decision.rule.ask) return decision.rule;
  }
  return undefined;
}

async function* refusingField(body: Body, { origin }: NetworkRule) {
  const hasField = watchForField();
  for await (const chunk of body) {
    if (hasField(chunk)) throw new Refusal(deny(`_method in a body too long to show could get it past ${origin}`));
    yield chunk;
  }
}

/** Gives the rule `ask` if the body has the field. A body too long to be shown is cut off before the field's end. */
export async function guardFormMethod(policy: NetworkPolicy, rule: NetworkRule, request: Request) {
  const { method, headers, body } = request;
  const asking = !rule.ask && method === "POST" && body && findAsking(policy, request);
  if (!asking || !HAS_FIELDS.test(valuesOf(headers, "content-type").join(""))) return { rule, request };
  const held: NetworkRule = { ...rule, ask: true, origin: asking.origin };
  if (encodingOf(headers) !== "") return { rule: held, request };

  const source = (async function* () {
    yield* body;
  })();
  const chunks: Buffer[] = [];
  for (let bytes = 0; bytes <= MAX_HELD_BYTES; ) {
    const { done, value } = await source.next();
    if (done)
      return { rule: watchForField()(Buffer.concat(chunks)) ? held : rule, request: { ...request, body: chunks } };
    bytes += value.length;
    chunks.push(value);
  }
  async function* whole() {
    yield* chunks.splice(0);
    yield* source;
  }
  return { rule, request: { ...request, body: refusingField(whole(), asking) } };
}
