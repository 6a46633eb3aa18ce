import { parseJson } from "../../../base/json.js";
import { type Claim, collectBody } from "../buffer-pool.js";
import { decompress, encodingOf } from "../encodings.js";
import { without } from "../headers.js";
import { type Body, type Denial, deny, isDenial, type Request } from "../messages.js";
import { foldName, isObject, type JsonObject } from "./json.js";
import { MAX_BUFFERED_BYTES, MAX_JSON_MARKS, MAX_REQUEST_BYTES } from "./limits.js";

const CALL_CAP = {
  maxBytes: MAX_REQUEST_BYTES,
  what: "a model call",
  whenPoolIsFull: `open model calls already hold ${MAX_BUFFERED_BYTES} bytes`,
};

export const collect = (body: Body, claim: Claim) => collectBody(body, claim, CALL_CAP);

function hasTooManyValues(bytes: Buffer): boolean {
  if (bytes.length <= MAX_JSON_MARKS) return false;
  let marks = 0;
  for (const mark of Buffer.from("{[,")) {
    for (let at = bytes.indexOf(mark); at >= 0; at = bytes.indexOf(mark, at + 1)) {
      if (++marks > MAX_JSON_MARKS) return true;
    }
  }
  return false;
}

/** A lenient server might find an object here, after a byte order mark, in UTF-16 or with a NaN in it. */
const resemblesObject = (bytes: Buffer) => /^[^!-~]*\{/.test(bytes.toString("latin1"));

/**
 * Reads a whole request. Where the host is not certain to serve models and the body is plainly something else, that body
 * is given back as it came.
 */
export async function readCall(
  { headers, body = [] }: Request,
  isCertain: boolean,
  claim: Claim,
): Promise<{ call: JsonObject } | { other: Buffer } | Denial> {
  const sent = await collect(body, claim);
  if (isDenial(sent)) return sent;
  const decoded = decompress(headers, [sent]);
  if (!decoded) return deny("a model call may be compressed only with gzip, deflate or br", 415);
  const corrupt = () => deny("the body of this model call cannot be decompressed", 400);
  const bytes = encodingOf(headers) === "" ? sent : await collect(decoded.body, claim).catch(corrupt);
  if (isDenial(bytes)) return bytes;

  if (!isCertain && !resemblesObject(bytes)) return { other: sent };
  if (hasTooManyValues(bytes)) return deny(`a model call may have at most ${MAX_JSON_MARKS} values`, 413);
  const call = parseJson(bytes.toString());
  if (!isObject(call)) return deny("the body of a model call must be a JSON object, in UTF-8", 400);
  return isCertain || Object.keys(call).some((name) => foldName(name) === "model") ? { call } : { other: sent };
}

/** The host gets the body as it was parsed here, so that no second reading of the bytes exists. */
export function withJsonBody(request: Request, call: JsonObject, onSending = () => {}): Request {
  const bytes = Buffer.from(JSON.stringify(call));
  const own = [
    ["content-type", "application/json"],
    ["content-length", String(bytes.length)],
    ["accept-encoding", "identity"],
  ] as const;
  // With a field mask, Google would leave the usage out of its reply.
  const others = without(request.headers, "content-encoding", "x-goog-fieldmask", ...own.map(([name]) => name));
  return { ...request, headers: [...others, ...own], body: [bytes], rewritten: { onSending } };
}
