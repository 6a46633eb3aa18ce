/** A lower-case ASCII DNS name with no trailing dot. Never an address. */
export type CanonicalHost = string & { readonly checked: "host" };
/** A canonical host, or `*.` and one: any depth of subdomain, but not the bare name. */
export type HostPattern = string & { readonly checked: "host pattern" };

const LABEL = /^(?!-)[a-z0-9_-]{1,63}(?<!-)$/;
/** Resolvers read a name that ends like this as an address, such as `127.1` or `0x7f000001`. */
const NUMERIC_LABEL = /^(\d+|0x[0-9a-f]*)$/;

export function canonicalHost(text: string): CanonicalHost | undefined {
  // Checked before lower-casing, which would turn the Kelvin sign into a "k".
  if (!/^[\w.-]{1,254}$/.test(text)) return undefined;
  const name = text.toLowerCase().replace(/\.$/, "");
  const labels = name.split(".");
  if (name.length > 253 || !labels.every((label) => LABEL.test(label))) return undefined;
  return NUMERIC_LABEL.test(labels.at(-1) ?? "") ? undefined : (name as CanonicalHost);
}

export function hostPattern(text: string): HostPattern | undefined {
  const prefix = text.startsWith("*.") ? "*." : "";
  const host = canonicalHost(text.slice(prefix.length));
  return host === undefined ? undefined : (`${prefix}${host}` as HostPattern);
}

/** Whether the pattern matches this host, or every host that this other pattern matches. */
export const coversHost = (pattern: HostPattern, host: CanonicalHost | HostPattern): boolean =>
  pattern.startsWith("*.") ? host.endsWith(pattern.slice(1)) : pattern === (host as string);
