// Stand-ins for AWS and Google. They check signatures with code that shares nothing with the gateway's signer.
import { createHash, createHmac, createVerify, generateKeyPairSync } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { buffer } from "node:stream/consumers";
import { EventStreamCodec } from "@smithy/core/event-streams";

export const KEYS = {
  accessKeyId: "AKIA" + "TESTOPERATOR0001",
  secretAccessKey: "wJ4l/rXUt+nFEMI7MDENGbPxRf1CYtestOnlyKey9",
};
export const ROLE = "arn:aws:iam::123456789012:role/agent";
export const hostOf = ({ headers }: IncomingMessage) => String(headers[":authority"] ?? headers.host);

const sha256 = (data: string | Buffer) => createHash("sha256").update(data).digest("hex");
const strictly = (text: string) =>
  encodeURIComponent(text).replace(/[!'()*]/g, (mark) => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`);

/** Why AWS would refuse this request's signature, if it would. */
function faultIn(request: IncomingMessage, body: Buffer, known: readonly any[]): string | undefined {
  const { headers, method, url } = request;
  const [, id, scope = "", names = "", signature] =
    /Credential=(\w+)\/(\S+), SignedHeaders=(\S+), Signature=(\w+)$/.exec(headers.authorization ?? "") ?? [];
  const keys = known.find(({ accessKeyId }) => accessKeyId === id);
  if (!keys || keys.sessionToken !== headers["x-amz-security-token"]) return "InvalidClientTokenId";
  const signed = names.split(";");
  if (
    ["host", ...Object.keys(headers).filter((name) => name.startsWith("x-amz-"))].some((name) => !signed.includes(name))
  )
    return "UnsignedHeader";
  const claimed = String(headers["x-amz-content-sha256"] ?? sha256(body));
  if (/^[0-9a-f]+$/.test(claimed) && claimed !== sha256(body)) return "XAmzContentSHA256Mismatch";
  const [path = "", query = ""] = url!.split("?");
  const pairs = [...new URLSearchParams(query)].map((pair) => pair.map(strictly).join("\0")).sort();
  const canonical = [
    method,
    scope.includes("/s3/") ? path : path.split("/").map(strictly).join("/"),
    pairs.join("&").replaceAll("\0", "="),
    ...signed.map((name) => `${name}:${name === "host" ? hostOf(request) : String(headers[name]).replace(/ +/g, " ")}`),
    ...["", names, claimed],
  ].join("\n");
  const hmac = (key: string | Buffer, text: string) => createHmac("sha256", key).update(text).digest();
  const key = scope.split("/").reduce<string | Buffer>(hmac, `AWS4${keys.secretAccessKey}`);
  const expected = hmac(key, ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha256(canonical)].join("\n"));
  return expected.toString("hex") === signature ? undefined : "SignatureDoesNotMatch";
}

export type Serve = (request: IncomingMessage, response: ServerResponse, body: Buffer) => unknown;

/** Any AWS host. It knows `KEYS` and the sessions that its STS has given, and hands `serve` each other well-signed call. */
export function makeAws(serve: Serve = (_, response) => response.end("{}"), sessionMs = 3600e3) {
  const known: any[] = [KEYS];
  const served: { host: string; url: string; method: string; headers: any; body: Buffer; keyId: string }[] = [];
  const assumed: Record<string, string>[] = [];
  async function handler(request: IncomingMessage, response: ServerResponse) {
    const body = await buffer(request).catch(() => undefined);
    if (body === undefined) return undefined;
    const { headers, url = "", method = "" } = request;
    // As S3 does, an error quotes what it was sent.
    const refuse = (code: string) =>
      response
        .writeHead(403)
        .end(
          `<Error><Code>${code}</Code><Message>${headers.authorization} ${headers["x-amz-security-token"]}</Message></Error>`,
        );
    const fault = faultIn(request, body, known);
    if (fault) return refuse(fault);
    const form = Object.fromEntries(new URLSearchParams(hostOf(request).startsWith("sts.") ? body.toString() : ""));
    if (form.Action !== "AssumeRole") {
      served.push({
        host: hostOf(request),
        url,
        method,
        headers,
        body,
        keyId: /=(\w+)/.exec(headers.authorization!)![1]!,
      });
      return serve(request, response, body);
    }
    if (form.RoleArn !== ROLE) return refuse("AccessDenied");
    const count = assumed.push(form);
    const session = {
      accessKeyId: `ASIA${"TESTSESSION"}${String(count).padStart(5, "0")}`,
      secretAccessKey: `session/secret+${sha256(`secret ${count}`).slice(0, 25)}`,
      sessionToken: `FwoG/session+token=${sha256(`token ${count}`)}`,
    };
    known.push(session);
    const fields = Object.entries({ ...session, expiration: new Date(Date.now() + sessionMs).toISOString() });
    const xml = fields
      .map(([name, value]) => [name[0]!.toUpperCase() + name.slice(1), value])
      .map(([name, value]) => `<${name}>${value}</${name}>`);
    return response.end(
      `<AssumeRoleResponse><AssumeRoleResult><Credentials>${xml.join("")}</Credentials></AssumeRoleResult></AssumeRoleResponse>`,
    );
  }
  return {
    handler,
    served,
    assumed,
    known,
    realValues: (): string[] => known.flatMap((keys) => Object.values<string>(keys)),
  };
}

export const codec = new EventStreamCodec(
  (bytes: any) => Buffer.from(bytes).toString(),
  (text: string) => Buffer.from(text),
);

/** As Bedrock sends one of the model's events, or a failure. */
export function frameOf(event: any): Buffer {
  const isFailure = event.type === "error";
  const headers = isFailure
    ? { ":message-type": "exception", ":exception-type": "modelStreamErrorException" }
    : { ":event-type": "chunk", ":message-type": "event" };
  const payload = isFailure ? event.error : { bytes: Buffer.from(JSON.stringify(event)).toString("base64"), p: "abc" };
  const typed = Object.entries({ ...headers, ":content-type": "application/json" }).map(([name, value]) => [
    name,
    { type: "string", value },
  ]);
  return Buffer.from(codec.encode({ headers: Object.fromEntries(typed), body: Buffer.from(JSON.stringify(payload)) }));
}

export const GOOGLE_HOSTS = ["oauth2.googleapis.com", "iamcredentials.googleapis.com"];
export const IMPERSONATED = "agent@shop.iam.gserviceaccount.com";

/** Gives tokens for a JWT that `credentials` signed, and hands `serve` each other call that has one. */
export function makeGoogle(serve: Serve = (_, response) => response.end("{}")) {
  const { publicKey, privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const credentials = {
    type: "service_account",
    client_email: "mayfly@shop.iam.gserviceaccount.com",
    private_key: privateKey.export({ type: "pkcs8", format: "pem" }),
  };
  const tokens: string[] = [];
  const mint = () => tokens[tokens.push(`ya29.${sha256(`token ${tokens.length}`)}`) - 1];
  async function handler(request: IncomingMessage, response: ServerResponse) {
    const body = await buffer(request);
    const answer = (status: number, value: object) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
    if (hostOf(request) === "oauth2.googleapis.com") {
      const [head, claims, signature = ""] = (new URLSearchParams(body.toString()).get("assertion") ?? "").split(".");
      const isSigned = createVerify("sha256").update(`${head}.${claims}`).verify(publicKey, signature, "base64url");
      return isSigned
        ? answer(200, { access_token: mint(), expires_in: 3600 })
        : answer(400, { error: "invalid_grant", error_description: "Invalid JWT Signature." });
    }
    if (!tokens.some((token) => request.headers.authorization === `Bearer ${token}`))
      return answer(401, { error: { message: "Unauthenticated" } });
    if (!request.url!.endsWith(`/${IMPERSONATED}:generateAccessToken`)) return serve(request, response, body);
    return answer(200, { accessToken: mint(), expireTime: new Date(Date.now() + 3600e3).toISOString() });
  }
  return { handler, credentials, tokens };
}

/** Claude in either cloud. It refuses what the cloud would, and `contentFor` gives each reply's one block. */
export function makeClaude(
  contentFor: (call: any) => any = () => ({ type: "text", text: "Hello" }),
  outputTokens = 100,
) {
  const calls: any[] = [];
  const counted: any[] = [];
  const serve: Serve = (request, response, bytes) => {
    const [isBedrock, call, url] = [hostOf(request).startsWith("bedrock"), JSON.parse(bytes.toString()), request.url!];
    const answer = (status: number, value: object) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
    if (url.includes("count-tokens")) {
      counted.push(isBedrock ? JSON.parse(atob(call.input.invokeModel.body)) : call);
      return answer(200, isBedrock ? { inputTokens: 30_000 } : { input_tokens: 30_000 });
    }
    const version = isBedrock ? "bedrock-2023-05-31" : "vertex-2023-10-16";
    if (call.anthropic_version !== version || "model" in call || (isBedrock && "stream" in call))
      return answer(400, { message: "Extra inputs are not permitted" });
    calls.push({ ...call, url, headers: request.headers });
    const block = contentFor(call);
    const usage = { input_tokens: 1000, output_tokens: Math.min(outputTokens, call.max_tokens) };
    const stop = { stop_reason: block.type === "text" ? "end_turn" : "tool_use", stop_sequence: null };
    const message = {
      id: `msg_${calls.length}`,
      type: "message",
      role: "assistant",
      model: "claude",
      content: [block],
      ...stop,
      usage,
    };
    if (!(isBedrock ? url.includes("response-stream") : call.stream)) return answer(200, message);
    const [empty, delta] =
      block.type === "text"
        ? [{ text: "" }, { type: "text_delta", text: block.text }]
        : [{ input: {} }, { type: "input_json_delta", partial_json: JSON.stringify(block.input) }];
    const opening = {
      type: "message_start",
      message: { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 1 } },
    };
    const events =
      block.type === "error"
        ? [opening, block]
        : [
            opening,
            { type: "content_block_start", index: 0, content_block: { ...block, ...empty } },
            { type: "content_block_delta", index: 0, delta },
            { type: "content_block_stop", index: 0 },
            { type: "message_delta", delta: stop, usage: { output_tokens: usage.output_tokens } },
            { type: "message_stop" },
          ];
    response.writeHead(200, { "content-type": isBedrock ? "application/vnd.amazon.eventstream" : "text/event-stream" });
    for (const event of events)
      response.write(isBedrock ? frameOf(event) : `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`);
    return response.end();
  };
  return { serve, calls, counted };
}

/** An upload in signed chunks. The gateway does not check these signatures, so they are zeros. */
export function inSignedChunks(chunks: readonly Buffer[], trailer?: string): Buffer {
  const zeros = "0".repeat(64);
  const framed = chunks.flatMap((chunk) => [
    `${chunk.length.toString(16)};chunk-signature=${zeros}\r\n`,
    chunk,
    "\r\n",
  ]);
  const end = `0;chunk-signature=${zeros}\r\n${trailer ? `${trailer}\r\nx-amz-trailer-signature:${zeros}\r\n` : ""}\r\n`;
  return Buffer.concat([...framed, end].map((piece) => Buffer.from(piece)));
}
