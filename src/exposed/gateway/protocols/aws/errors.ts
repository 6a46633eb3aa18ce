// Words a denial as the service would, so that an SDK shows its reason and does not try again.
import { valuesOf, withHeader } from "../../headers.js";
import type { Reply, Request } from "../../messages.js";
import { MAX_ERROR_BYTES } from "./limits.js";
import type { ReadBody } from "./read-call.js";

const escapeXml = (text: string) =>
  text.replace(/[<>&]/g, (mark) => `&#${mark.charCodeAt(0)};`).replace(/\p{Cc}/gu, " ");

function cborText(text: string): Buffer {
  const bytes = Buffer.from(text);
  return Buffer.concat([Buffer.of(0x79, bytes.length >> 8, bytes.length & 0xff), bytes]);
}

function contentOf(
  { headers, query }: Request,
  signedAs: string,
  code: string,
  message: string,
): [type: string, body: string | Buffer] {
  const has = (name: string, value = "") => valuesOf(headers, name).some((each) => each.startsWith(value));
  const error = `<Error><Code>${code}</Code><Message>${escapeXml(message)}</Message></Error>`;
  if (signedAs === "s3") return ["application/xml", error];
  if (signedAs === "ec2") return ["text/xml", `<Response><Errors>${error}</Errors></Response>`];
  const isForm = has("content-type", "application/x-www-form-urlencoded") || /[?&]Action=/.test(query);
  if (isForm || ["route53", "cloudfront"].includes(signedAs))
    return ["text/xml", `<ErrorResponse>${error}</ErrorResponse>`];
  if (!has("smithy-protocol")) return ["application/json", JSON.stringify({ __type: code, message })];
  const mapOfTwo = Buffer.of(0xa2);
  return ["application/cbor", Buffer.concat([mapOfTwo, ...["__type", code, "message", message].map(cborText)])];
}

export function errorReply(request: Request, signedAs: string, status: number, message: string): Reply {
  const code = status === 403 ? "AccessDenied" : status >= 500 ? "ServiceUnavailable" : "InvalidRequest";
  const [type, content] = contentOf(request, signedAs, code, message.trim());
  const body = Buffer.from(content);
  const protocol = type === "application/cbor" ? [["smithy-protocol", "rpc-v2-cbor"] as const] : [];
  const headers = [
    ["content-type", type],
    ["content-length", String(body.length)],
    ["x-amzn-errortype", code],
    ...protocol,
  ] as const;
  return { status, headers, body: [body], trailers: () => [] };
}

/** S3 quotes a request whose signature is wrong in hex too, session token and all. A sandbox can cause that. */
export async function withoutHexQuotes(reply: Reply, read: ReadBody): Promise<Reply> {
  if (reply.status < 400 || reply.body === undefined) return reply;
  const text = (await read(reply.body, MAX_ERROR_BYTES)).toString("latin1");
  if (text === "") return { ...reply, body: [] };
  const body = Buffer.from(text.replace(/(<(?:CanonicalRequest|StringToSign)Bytes>)[^<]*/g, "$1"), "latin1");
  return { ...reply, headers: withHeader(reply.headers, "content-length", String(body.length)), body: [body] };
}
