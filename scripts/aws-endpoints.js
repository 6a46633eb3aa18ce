// Writes what the gateway knows of AWS's endpoints, from the API models that botocore ships (Apache-2.0).
// Usage: node scripts/aws-endpoints.js PATH/TO/botocore/data
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";

const OUTPUT = "src/policy/aws/endpoints.json";
/** Where the name in a signature is not the one that rules use. S3 Control acts on a whole account, not a bucket. */
const SERVICE_NAMES = new Map([
  ["monitoring", "cloudwatch"],
  ["s3-control", "s3-control"],
]);
const CALL_FORMATS = new Map([
  ["json", "json"],
  ["query", "form"],
  ["ec2", "form"],
  ["smithy-rpc-v2-cbor", "cbor"],
]);

/** @param {string} folder */
function readModel(folder) {
  const file = join(folder, readdirSync(folder).sort().at(-1) ?? "", "service-2.json");
  return JSON.parse((existsSync(file) ? readFileSync(file) : gunzipSync(readFileSync(`${file}.gz`))).toString());
}

/** `Action METHOD /path?parameter&name=value`, with `*` for a segment and `**` for several. */
function routeOf(/** @type {any} */ { name, http, input }, /** @type {any} */ shapes) {
  const [path, ...query] = http.requestUri.split(/[?&]/);
  const { required = [], members = {} } = shapes[input?.shape] ?? {};
  for (const member of required)
    if (members[member].location === "querystring") query.push(members[member].locationName);
  const pattern = path.replace(/\{[^}]*\+\}/g, "**").replace(/\{[^}]*\}/g, "*");
  return `${name} ${http.method} ${pattern}${query.length > 0 ? `?${query.join("&")}` : ""}`;
}

const data = process.argv[2];
if (data === undefined) throw new Error("Name botocore's data folder.");
/** @type {Record<string, { signedAs: string, service?: string, subdomains?: string[], formats?: string[], routes?: string[], parameters?: string[] }>} */
const endpoints = {};
/** @type {(known: string[] | undefined, more: string[]) => string[] | undefined} */
const merged = (known = [], more) =>
  known.length + more.length > 0 ? [...new Set([...known, ...more])].sort() : undefined;

for (const entry of readdirSync(data, { withFileTypes: true }).filter((each) => each.isDirectory())) {
  const { metadata, operations, shapes } = readModel(join(data, entry.name));
  const { endpointPrefix, signingName = endpointPrefix, protocol, protocols = [protocol] } = metadata;
  if (signingName === "execute-api" || !/^(s3|s3v4|v4)$/.test(metadata.signatureVersion)) continue;
  const all = Object.entries(operations).map(([name, operation]) => ({ ...operation, name }));
  /** @type {(typeof endpoints)[string]} */
  const known = endpoints[endpointPrefix] ?? { signedAs: signingName, service: SERVICE_NAMES.get(endpointPrefix) };
  if (known.signedAs !== signingName) throw new Error(`${endpointPrefix} is signed under two names`);
  const prefixes = all.map(({ endpoint }) => endpoint?.hostPrefix ?? "{}").filter((prefix) => !prefix.includes("{"));
  known.subdomains = merged(known.subdomains, prefixes);
  known.formats = merged(
    known.formats,
    protocols.flatMap((/** @type {string} */ name) => CALL_FORMATS.get(name) ?? []),
  );
  known.routes = merged(known.routes, protocol.startsWith("rest") ? all.map((each) => routeOf(each, shapes)) : []);
  if (endpointPrefix === "s3") {
    const members = all.flatMap(({ input }) => Object.values(shapes[input?.shape]?.members ?? {}));
    known.parameters = merged(
      [],
      members.filter(({ location }) => location === "querystring").map(({ locationName }) => locationName),
    );
  }
  endpoints[endpointPrefix] = known;
}
const lines = Object.keys(endpoints)
  .sort()
  .map((name) => `${JSON.stringify(name)}:${JSON.stringify(endpoints[name])}`);
writeFileSync(OUTPUT, `{\n${lines.join(",\n")}\n}\n`);
