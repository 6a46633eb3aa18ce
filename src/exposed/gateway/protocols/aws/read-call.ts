// Reads what a request asks of AWS, and rewrites it so that it can mean nothing else.

import { type Endpoint, placeOf, S3, serviceOf } from "../../../../policy/aws/endpoint.js";
import type { Meaning } from "../../../../policy/meaning.js";
import { encodingOf } from "../../encodings.js";
import { valuesOf, withHeader } from "../../headers.js";
import { deny, Refusal, type Request } from "../../messages.js";
import {
  formatParameters,
  formatSegments,
  malformed,
  type Parameter,
  parseParameters,
  parseSegments,
} from "./encoding.js";
import { MAX_FORM_BYTES } from "./limits.js";
import { findRoutes } from "./routes.js";
import { readS3 } from "./s3.js";
import type { Scope } from "./scope.js";

/** Holds a whole body in memory, or throws a `Refusal`. */
export type ReadBody = (body: Request["body"], maxBytes: number) => Promise<Buffer>;

export interface ReadCall {
  readonly meaning: Meaning;
  /** A copy also reads its source, and some headers need a permission of their own. */
  readonly implied: readonly Meaning[];
  readonly request: Request;
}

const ACTION = /^[A-Z][A-Za-z0-9_]{1,127}$/;
const SELECTS_ACTION = /^\s*(action|operation)\s*$/i;
const SIGNS_IN_QUERY =
  /^(x-amz-(algorithm|credential|signature|security-token)|awsaccesskeyid|signature|securitytoken)$/i;
const FORM = "application/x-www-form-urlencoded";

function refuseDisguises({ headers, isWebSocket }: Request): void {
  if (isWebSocket) throw new Refusal(deny("a WebSocket to AWS cannot be judged"));
  const [disguised] =
    headers.find(
      ([name]) => /^(x.amz|smithy)/.test(name) && /^[a-z-]*_/.test(name) && !name.startsWith("x-amz-meta-"),
    ) ?? [];
  if (disguised) throw malformed(`the header ${disguised} could be taken for another`);
}

function refuseSignature(parameters: readonly Parameter[]): void {
  if (parameters.some(([name]) => SIGNS_IN_QUERY.test(name)))
    throw new Refusal(deny("a parameter holds a signature or a key, and only the authorization header may"));
}

async function readForm(request: Request, query: readonly Parameter[], read: ReadBody) {
  if (encodingOf(request.headers) !== "") throw malformed("a compressed form cannot be judged");
  const fields = parseParameters((await read(request.body, MAX_FORM_BYTES)).toString("latin1"));
  refuseSignature(fields);
  const [first, ...others] = [...query, ...fields].filter(([name]) => SELECTS_ACTION.test(name));
  if (first?.[0] !== "Action" || others.length > 0) throw malformed("the call must have exactly one Action");
  if (request.method === "GET") return { action: first[1], request };
  const body = Buffer.from(formatParameters(fields));
  const typed = withHeader(request.headers, "content-type", `${FORM}; charset=utf-8`);
  const headers = withHeader(typed, "content-length", String(body.length));
  return { action: first[1], request: { ...request, headers, body: [body], rewritten: { onSending() {} } } };
}

/** A service reads the action from one place, by the request's form. So a request may have the marks of only one form. */
async function readAction(
  request: Request,
  endpoint: Endpoint,
  segments: readonly string[],
  parameters: readonly Parameter[],
  read: ReadBody,
) {
  const { method, path, headers } = request;
  const only = (name: string) => valuesOf(headers, name).join("\n");
  const [type = ""] = only("content-type")
    .toLowerCase()
    .split(/ *;(?=[^\n]*$)/);
  const [target, smithy] = [only("x-amz-target"), only("smithy-protocol")];
  const takes = (format: string) => endpoint.formats?.includes(format) ?? false;
  const isBarePost = method === "POST" && parameters.length === 0;
  const named = (action: string | undefined) => ({ action, request });

  if (target !== "") {
    const isJson =
      takes("json") &&
      isBarePost &&
      path === "/" &&
      smithy === "" &&
      /^application\/x-amz-(json|cbor)-1\.[01]$/.test(type);
    return named(isJson ? /^[\w.]+\.(\w+)$/.exec(target)?.[1] : undefined);
  }
  if (smithy !== "") {
    const isCbor =
      takes("cbor") && isBarePost && smithy === "rpc-v2-cbor" && (type === "application/cbor" || !request.body);
    return named(isCbor ? /^\/service\/[\w.]+\/operation\/(\w+)$/.exec(path)?.[1] : undefined);
  }
  if (takes("form") && path === "/" && (method === "GET" || (method === "POST" && (type === FORM || !request.body)))) {
    return readForm(request, parameters, read);
  }
  const parts = segments.at(-1) === "" ? segments.slice(0, -1) : segments;
  const [route] = parts.includes("") || type === FORM ? [] : findRoutes(endpoint, method, parts, parameters);
  const isOwn = (name: string) => route?.parameters.some(([own]) => own === name);
  const names = parameters.map(([name]) => name);
  const couldSelect = (name: string) =>
    isOwn(name)
      ? names.indexOf(name) !== names.lastIndexOf(name) && SELECTS_ACTION.test(name)
      : /^(Action|Operation)$/.test(name);
  return named(names.some(couldSelect) ? undefined : route?.action);
}

/** Throws a `Refusal`. */
export async function readCall(sent: Request, scope: Omit<Scope, "keyId">, read: ReadBody): Promise<ReadCall> {
  const place = placeOf(sent.host, scope);
  if (typeof place === "string") throw new Refusal(deny(place));
  const { endpoint, bucket } = place;
  // In S3 an encoded slash is a slash.
  const segments = parseSegments(endpoint === S3 ? sent.path.replace(/%2f/gi, "/") : sent.path);
  const parameters = parseParameters(sent.query.slice(1));
  refuseDisguises(sent);
  refuseSignature(parameters);
  const query = parameters.length > 0 ? `?${formatParameters(parameters)}` : "";
  const plain = { ...sent, path: formatSegments(segments), query };
  const service = serviceOf(endpoint);
  const meaningOf = ({ action, ...rest }: Pick<Meaning, "action" | "resource" | "name">): Meaning => ({
    protocol: "aws",
    action: `${service}:${action}`,
    scope: scope.region,
    ...rest,
  });

  if (endpoint === S3) {
    if (valuesOf(sent.headers, "x-amz-target").length > 0) throw malformed("S3 does not take x-amz-target");
    const [own, ...implied] = readS3(plain, bucket === undefined ? segments : [bucket, ...segments], parameters);
    return { request: plain, meaning: meaningOf(own), implied: implied.map(meaningOf) };
  }
  const { action, request } = await readAction(plain, endpoint, segments, parameters, read);
  if (action === undefined || !ACTION.test(action))
    throw new Refusal(deny(`Mayfly cannot tell which action of ${service} this ${sent.method} is`));
  const name = service === "bedrock" && segments[0] === "model" ? segments[1] : undefined;
  return { request, meaning: meaningOf({ action, name }), implied: [] };
}
