// What counts as a credential in a query, for the gateway and for `policy why`.

interface BoundSecret {
  readonly name: string;
  readonly header: string;
  readonly query?: string | undefined;
}

/** Compared without case, `-` or `_`. */
const CREDENTIAL_PARAMETER =
  /^(key|auth|authorization|jwt|password|secret|sig|signature|clientsecret|awsaccesskeyid|(x?api|access|app|auth|subscription)key|(access|api|auth|bearer|deploy|id|job|oauth|private|refresh|session)?token|x(amz|goog)(credential|signature|securitytoken))$/;

const bareName = (parameter: string) => parameter.toLowerCase().replace(/\[.*|[^a-z]/g, "");

/** Some servers also part parameters at a `;`. */
export const readQuery = (query: string): URLSearchParams => new URLSearchParams(query.replaceAll(";", "&"));

/** Names the first parameter that carries a credential, and whose value is foreign. */
export function findKeyInQuery(
  bound: readonly Pick<BoundSecret, "query">[],
  query: URLSearchParams,
  isForeign: (value: string) => boolean,
): string | undefined {
  for (const [name, value] of query) {
    const bare = bareName(name);
    const isDeclared = bound.some((secret) => secret.query !== undefined && bareName(secret.query) === bare);
    if ((isDeclared || CREDENTIAL_PARAMETER.test(bare)) && isForeign(value)) return `the query parameter ${bare}`;
  }
  return undefined;
}

export function describeForeignCredential(place: string, host: string, bound: readonly BoundSecret[]): string {
  const accepted = bound.map(({ name, header, query }) => `$${name} in ${query ? `?${query}=` : header}`).join(" or ");
  return `${place} holds a credential that is not this run's; ${host} takes only ${accepted}`;
}
