// Anyone can have a name under amazonaws.com, for a machine, a load balancer or an API. None of those is an endpoint.
import TABLE from "./endpoints.json" with { type: "json" };

/** As scripts/aws-endpoints.js writes it. */
export interface Endpoint {
  readonly signedAs: string;
  /** The name in rules, where that is another. */
  readonly service?: string;
  readonly subdomains?: readonly string[];
  /** How it takes calls that name their action: `json`, `form` or `cbor`. */
  readonly formats?: readonly string[];
  readonly routes?: readonly string[];
  readonly parameters?: readonly string[];
}

export interface Place {
  readonly endpoint: Endpoint;
  /** Where the host names it. */
  readonly bucket?: string | undefined;
}

export const S3: Endpoint = TABLE.s3;
/** By what stands before the region in a host's name. */
const ENDPOINTS = new Map(
  Object.entries<Endpoint>(TABLE).flatMap(([name, endpoint]) =>
    ["", ...(endpoint.subdomains ?? [])].map((subdomain) => [subdomain + name, endpoint] as const),
  ),
);
const OTHER_NAMES = new Map([
  ["ddb", "dynamodb"],
  ["ecr", "api.ecr"],
]);
/** Only for these may an account's number come first. */
const PER_ACCOUNT = /^\d{12}\.(?=(s3-control|ddb)$)/;

const AWS_DOMAIN = /\.(amazonaws\.com(\.cn)?|api\.aws)$/;
const REGION = "[a-z]{2,4}(?:-[a-z]+)+-\\d{1,2}";
const S3_HOST = new RegExp(`^(?:(.+)\\.)?s3(?:-fips|-accelerate)?(?:\\.dualstack)?(?:[.-](${REGION}))?$`);
const SERVICE_HOST = new RegExp(`^(.+?)(?:-fips)?(?:\\.dualstack)?(?:\\.(${REGION}|us-gov|global))?$`);

export const isAwsHost = (host: string): boolean => AWS_DOMAIN.test(host);

function findPlace(host: string): (Place & { readonly region?: string | undefined }) | undefined {
  // Elsewhere only S3's API is common, and with the bucket in the path.
  if (!isAwsHost(host)) return { endpoint: S3 };
  const name = host.replace(AWS_DOMAIN, "");
  const s3 = S3_HOST.exec(name);
  if (s3) return { endpoint: S3, bucket: s3[1], region: s3[2] };
  const [, prefix = "", region] = SERVICE_HOST.exec(name) ?? [];
  const shared = prefix.replace(PER_ACCOUNT, "");
  const endpoint = ENDPOINTS.get(OTHER_NAMES.get(shared) ?? shared);
  return endpoint && endpoint !== S3 ? { endpoint, region: /\d$/.test(region ?? "") ? region : undefined } : undefined;
}

/** The name of an endpoint's service in rules. */
export const serviceOf = ({ service, signedAs }: Endpoint): string => service ?? signedAs.toLowerCase();

/** Gives why not, unless this very host serves the call. A signature and a rule each have their name for a service. */
export function placeOf(
  host: string,
  call: Readonly<Partial<Record<"signedAs" | "service" | "region", string | undefined>>>,
): Place | string {
  const place = findPlace(host);
  if (place === undefined) return `${host} is not an endpoint of an AWS service that Mayfly knows`;
  const name = call.signedAs === undefined ? serviceOf(place.endpoint) : place.endpoint.signedAs;
  const { service = name, signedAs = service, region = place.region } = call;
  if (signedAs === name && (place.region ?? region) === region) return place;
  const [wanted, served] = [
    [signedAs, region],
    [name, place.region],
  ].map((words) => words.filter(Boolean).join(" in "));
  return `the call is signed for ${wanted}, but ${host} serves ${served}`;
}
