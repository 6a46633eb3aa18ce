import ipaddr from "ipaddr.js";
import type { Denial } from "../messages.js";

const GLOBAL_UNICAST = ipaddr.IPv6.parseCIDR("2000::/3");
const WELL_KNOWN_NAT64 = ipaddr.IPv6.parseCIDR("64:ff9b::/96");
/** Azure's platform services, at an address that looks public. */
const AZURE_WIRE_SERVER = "168.63.129.16";

export function isPublicAddress(text: string): boolean {
  if (!ipaddr.IPv4.isValidFourPartDecimal(text) && !ipaddr.IPv6.isValid(text)) return false;
  const address = ipaddr.process(text);
  if (address instanceof ipaddr.IPv4) return address.range() === "unicast" && address.toString() !== AZURE_WIRE_SERVER;
  // On an IPv6-only network, every IPv4 host is reached this way.
  if (address.match(WELL_KNOWN_NAT64)) return isPublicAddress(address.toByteArray().slice(-4).join("."));
  return address.range() === "unicast" && address.match(GLOBAL_UNICAST);
}

/** Carries a denial up through the connection pool. It does not tell the sandbox the address. */
export class PrivateAddressError extends Error {
  readonly denial: Denial;

  constructor(host: string) {
    super(`${host} resolves to a private or reserved address`);
    const suggestion = `add ${host} to upstream.allowPrivate in the operator's config`;
    this.denial = { verdict: "deny", reason: this.message, suggestion };
  }
}
