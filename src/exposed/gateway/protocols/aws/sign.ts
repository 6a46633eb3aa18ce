import type { AwsKeys } from "../../../../secrets/aws/keys.js";
import { sha256Of, signerFor } from "../../../../secrets/aws/signer.js";
import { toOutgoing, valuesOf, withHeader, without } from "../../headers.js";
import type { Request } from "../../messages.js";
import { authorityOf } from "../../upstream/call.js";
import { malformed, parseParameters } from "./encoding.js";
import { MAX_BODY_BYTES } from "./limits.js";
import type { ReadBody } from "./read-call.js";
import type { Scope } from "./scope.js";
import { type SignNext, signChunks } from "./signed-chunks.js";

const DIGEST_HEADER = "x-amz-content-sha256";
/** S3 checks a digest against the body itself, so the body need not be held. */
const PASSES_UNREAD = /^([0-9a-f]{64}|UNSIGNED-PAYLOAD|STREAMING-UNSIGNED-PAYLOAD-TRAILER)$/;
const HAS_SIGNED_CHUNKS = /^STREAMING-AWS4-HMAC-SHA256-PAYLOAD(-TRAILER)?$/;
/** What AWS requires to be signed. A proxy on the way may change the others. */
const IS_SIGNED = /^(x-amz-|content-(type|md5)$)/;

function queryOf({ query }: Request): Record<string, string[]> {
  const values: Record<string, string[]> = Object.create(null);
  for (const [name, value] of parseParameters(query.slice(1))) values[name] = [...(values[name] ?? []), value];
  return values;
}

/** For a request that `readCall` has rewritten. Throws a `Refusal`. */
export async function signRequest(
  request: Request,
  { signedAs, region }: Omit<Scope, "keyId">,
  keys: AwsKeys,
  read: ReadBody,
): Promise<Request> {
  const claimed = valuesOf(request.headers, DIGEST_HEADER).join();
  const isStreamed = signedAs === "s3" && (PASSES_UNREAD.test(claimed) || HAS_SIGNED_CHUNKS.test(claimed));
  if (!isStreamed && claimed.startsWith("STREAMING-"))
    throw malformed(`a body sent as ${claimed.slice(0, 80)} cannot be signed again`);
  const whole = isStreamed ? undefined : await read(request.body, MAX_BODY_BYTES);

  let headers = without(request.headers, "authorization", "date", "x-amz-date", "x-amz-security-token");
  if (whole && (claimed !== "" || signedAs === "s3")) headers = withHeader(headers, DIGEST_HEADER, sha256Of(whole));
  if (whole && request.body) headers = withHeader(headers, "content-length", String(whole.length));
  const signer = signerFor(keys, signedAs, region);
  const signingDate = new Date();
  const toSign = toOutgoing(headers.filter(([name]) => IS_SIGNED.test(name))) as Record<string, string>;
  const { method, host: hostname, path } = request;
  const signed = await signer.sign(
    {
      method,
      protocol: "https:",
      hostname,
      path,
      query: queryOf(request),
      headers: { ...toSign, host: authorityOf(request) },
      body: whole,
    },
    { signingDate },
  );
  headers = [...headers.filter(([name]) => !IS_SIGNED.test(name)), ...without(Object.entries(signed.headers), "host")];
  if (whole) return { ...request, headers, body: request.body && [whole] };
  if (!request.body || !HAS_SIGNED_CHUNKS.test(claimed)) return { ...request, headers };

  const { authorization = "", "x-amz-date": time = "" } = signed.headers;
  let previous = authorization.slice(-64);
  const signNext: SignNext = async (kind, digests) => {
    const lines = [
      `AWS4-HMAC-SHA256-${kind}`,
      time,
      `${time.slice(0, 8)}/${region}/s3/aws4_request`,
      previous,
      ...digests,
    ];
    previous = await signer.sign(lines.join("\n"), { signingDate });
    return previous;
  };
  return { ...request, headers, body: signChunks(request.body, signNext) };
}
