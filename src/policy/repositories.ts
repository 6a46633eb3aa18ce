import { coversUrlPath, matchesUrlPath } from "./url-paths.js";

/** One spelling for a repository's address, whether or not it was written with `.git` or a last slash. */
export const plainAddress = (address: string) =>
  address
    .replace(/\/+$/, "")
    .replace(/\.git$/, "")
    .replace(/^[a-z+]+:\/\/[^/]*/i, (origin) => origin.toLowerCase());

export const sameRepository = (one: string, other: string): boolean => plainAddress(one) === plainAddress(other);

/** `*` stays inside one part of the address and `**` spans several. */
export const matchesRepository = (pattern: string, address: string): boolean =>
  // These would let a wildcard in the host's place match a name that git never connects to.
  !/[?#\\]/.test(address) && matchesUrlPath(plainAddress(pattern), plainAddress(address));

export const coversRepository = (outer: string, inner: string): boolean =>
  coversUrlPath(plainAddress(outer), plainAddress(inner));
