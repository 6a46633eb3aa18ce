// `policy why` for the keys in a URL's query. No value is ever repeated, as it may be a real one.
import { type CanonicalHost, coversHost } from "../policy/hosts.js";
import { describeForeignCredential, findKeyInQuery, readQuery } from "../policy/query-credentials.js";
import type { SecretGrant } from "../spec/grant/secret-grant.js";

/** As the sandbox's shell would be given it, or as that shell would expand it. */
const standsFor = (value: string, { name }: SecretGrant) =>
  value === `$${name}` || value === `\${${name}}` || /^mayfly_placeholder_\w+$/.test(value);

/** Why the gateway would refuse this query, or else what it would do with the placeholders in it. */
export function explainQuery(secrets: readonly SecretGrant[], host: CanonicalHost, query: string, isTls: boolean) {
  const bound = secrets.filter(({ hosts }) => hosts.some((pattern) => coversHost(pattern, host)));
  const parameters = readQuery(query);
  const isForeign = (value: string) => value !== "" && !secrets.some((secret) => standsFor(value, secret));
  const place = bound.length > 0 && findKeyInQuery(bound, parameters, isForeign);
  if (place) return { refusal: describeForeignCredential(place, host, bound), remarks: [] };
  const remarks = [...new URLSearchParams(query)].flatMap(([parameter, value]) => {
    const named = secrets.filter((secret) => standsFor(value, secret));
    const swapped = named.find((secret) => isTls && bound.includes(secret) && secret.query === parameter);
    if (swapped) return `the real ${swapped.name} goes in ?${parameter}=`;
    return named.length > 0 ? `?${parameter}= keeps its placeholder` : [];
  });
  return { refusal: undefined, remarks };
}
