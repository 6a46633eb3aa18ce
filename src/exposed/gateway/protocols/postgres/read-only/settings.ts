/** In these, a byte that looks like a quote or a backslash is one. */
const PLAIN_ENCODING = /^(utf8|unicode|sqlascii|latin\d+|win125\d)$/;

const isOn = (value: string) => /^(on|true|yes|1)$/i.test(value);
const isPlainEncoding = (value: string) => PLAIN_ENCODING.test(value.toLowerCase().replace(/[-_]/g, ""));

/** What keeps a session read-only, and makes the server split a statement into words as the gateway does. */
const GUARDED = new Map([
  ["default_transaction_read_only", isOn],
  ["transaction_read_only", isOn],
  ["standard_conforming_strings", isOn],
  ["client_encoding", isPlainEncoding],
  ["server_encoding", isPlainEncoding],
]);

/** The server tells of each of these as a session starts, and when it has changed. */
export const REPORTED_SETTINGS = [...GUARDED.keys()].filter((name) => name !== "transaction_read_only");

/** Sent last, so that they outrank the client's `options` and the role's defaults. `RESET` comes back to them. */
export const STARTING_SETTINGS = ["default_transaction_read_only", "on", "standard_conforming_strings", "on"];

/** `value` is missing where it is not a constant, as in `RESET`. */
export function isSafeSetting(name: string, value: string | undefined): boolean {
  const isSafe = GUARDED.get(name.toLowerCase());
  return isSafe === undefined || (value !== undefined && isSafe(value));
}
