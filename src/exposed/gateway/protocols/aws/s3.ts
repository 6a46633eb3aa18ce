import { isAwsHost, S3 } from "../../../../policy/aws/endpoint.js";
import type { Meaning } from "../../../../policy/meaning.js";
import { valuesOf } from "../../headers.js";
import { deny, Refusal, type Request } from "../../messages.js";
import { malformed, type Parameter, parseSegments } from "./encoding.js";
import { findRoutes } from "./routes.js";

/** The resource is a bucket, and the name a key. */
type S3Action = Pick<Meaning, "action" | "resource" | "name">;

const BUCKET = /^[A-Za-z0-9][\w.-]{1,254}$/;
/** The SDKs add it, and S3 ignores it. */
const SDK_HINT = "x-id";
const COPIES = new Map([
  ["PutObject", "CopyObject"],
  ["UploadPart", "UploadPartCopy"],
]);
/** They share another's route, or are served only by hosts that the gateway does not sign for. */
const NOT_ROUTED = new Set([...COPIES.values(), "ListDirectoryBuckets", "RenameObject", "WriteGetObjectResponse"]);
/** S3 asks for these permissions too, where a write has such a header. */
const IMPLIED: readonly (readonly [RegExp, string])[] = [
  [/^x-amz-(grant-.*|acl: (?!private$|bucket-owner-full-control$))/, "Acl"],
  [/^x-amz-object-lock-(mode|retain-until-date):/, "Retention"],
  [/^x-amz-object-lock-legal-hold:/, "LegalHold"],
];

function checkedBucket(name: string | undefined, host: string): string {
  // MinIO has its administration there.
  if (name !== undefined && BUCKET.test(name) && (name !== "minio" || isAwsHost(host))) return name;
  throw malformed(`${JSON.stringify((name ?? "").slice(0, 80))} is not a bucket's name`);
}

function readOfSource(source: string, host: string): S3Action {
  const [, path] = /^\/?([^?]+)(\?versionId=[\w.%+-]+)?$/.exec(source) ?? [];
  const [bucket, ...key] = parseSegments(`/${path ?? ""}`)
    .join("/")
    .split("/");
  // A server that decodes twice would find dots that are not there now.
  if (key.length === 0 || /(^|\/|%2f)(\.|%2e){1,2}(\/|%2f|$)/i.test(key.join("/")))
    throw malformed("x-amz-copy-source must be BUCKET/KEY");
  return { action: "GetObject", resource: checkedBucket(bucket, host), name: key.join("/") };
}

/** All that a request does, its own action first. `segments` begin with the bucket. Throws a `Refusal`. */
export function readS3(
  request: Request,
  segments: readonly string[],
  parameters: readonly Parameter[],
): [S3Action, ...S3Action[]] {
  const { method, host, headers } = request;
  const [name, ...key] = segments;
  const bucket = name === "" && key.length === 0 ? undefined : checkedBucket(name, host);
  if (key.length > 1 && key[0] === "") throw malformed("a key that begins with a slash could be read as no key");
  const place = bucket === undefined ? [] : key.join("") === "" ? [bucket] : [bucket, "key"];
  const route = findRoutes(S3, method, place, parameters).find(({ action }) => !NOT_ROUTED.has(action));
  if (route === undefined) throw new Refusal(deny(`Mayfly knows no S3 action for this ${method}`));

  // Another parameter, such as `acl`, could select another action, and servers differ on which one wins.
  const names = parameters.map(([each]) => each);
  const isKnown = (each: string) =>
    each === SDK_HINT ||
    route.parameters.some(([own]) => own === each) ||
    (each !== "uploadId" && S3.parameters?.includes(each));
  const stray = names.find((each, at) => !isKnown(each) || names.indexOf(each) !== at);
  if (stray !== undefined)
    throw malformed(`s3:${route.action} does not take ${JSON.stringify(stray.slice(0, 80))}, or not twice`);

  const [source, second] = valuesOf(headers, "x-amz-copy-source");
  const action = source === undefined ? route.action : COPIES.get(route.action);
  if (action === undefined || second !== undefined)
    throw malformed(`s3:${route.action} does not take this x-amz-copy-source`);
  const target =
    action === "CreateBucket"
      ? "PutBucket"
      : /^(PutObject|CopyObject|CreateMultipartUpload)$/.test(action) && "PutObject";
  const implied = target
    ? IMPLIED.filter(([pattern]) => headers.some((header) => pattern.test(header.join(": "))))
    : [];
  const object = { resource: bucket, name: key.join("/") || undefined };
  return [
    { action, ...object },
    ...(source === undefined ? [] : [readOfSource(source, host)]),
    ...implied.map(([, aspect]) => ({ action: `${target}${aspect}`, ...object })),
  ];
}
