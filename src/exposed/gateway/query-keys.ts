// Secrets that the config puts in a query parameter, and not in a header.
import { unescape as decodePercents } from "node:querystring";
import type { BrokeredSecret } from "../../secrets/broker.js";

/**
 * Puts each secret in the place of its placeholder, where that is the whole value of the secret's own parameter. Only `&`
 * parts parameters here: after a `;`, most servers would take the key as part of another value, which they may store.
 */
export function swapInQuery(
  query: string,
  secrets: readonly BrokeredSecret[],
  onSwap: (secret: BrokeredSecret) => void,
) {
  if (!secrets.some((secret) => secret.query !== undefined)) return query;
  const swap = (parameter: string) => {
    const [name = "", ...values] = parameter.split("=");
    const value = decodePercents(values.join("="));
    const secret = secrets.find((each) => each.query === decodePercents(name) && each.placeholder === value);
    if (secret === undefined) return parameter;
    onSwap(secret);
    return `${name}=${encodeURIComponent(secret.value.reveal())}`;
  };
  return query && `?${query.slice(1).split("&").map(swap).join("&")}`;
}
