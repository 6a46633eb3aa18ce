// A path, a query and a form are decoded once and written anew, so AWS can read in them only what the gateway did.
import { deny, Refusal } from "../../messages.js";
import { MAX_PARAMETERS } from "./limits.js";

export type Parameter = readonly [name: string, value: string];

export const malformed = (reason: string): Refusal => new Refusal(deny(reason, 400));

/** `text` has a character for each byte. */
export function decode(text: string): string {
  try {
    return decodeURIComponent(text.replace(/[\x80-\xff]/g, percentOf));
  } catch {
    throw malformed("a part of this call is not percent-encoded UTF-8");
  }
}

const percentOf = (character: string) => `%${character.charCodeAt(0).toString(16).toUpperCase()}`;

/** As AWS's signatures want it. */
export const encode = (text: string): string => encodeURIComponent(text).replace(/[!'()*]/g, percentOf);

export function parseParameters(text: string): Parameter[] {
  const pairs = text.split("&", MAX_PARAMETERS + 1);
  if (pairs.length > MAX_PARAMETERS) throw malformed(`a call to AWS may have at most ${MAX_PARAMETERS} parameters`);
  return pairs.filter(Boolean).map((pair) => {
    const [name = "", ...value] = pair.replaceAll("+", " ").split("=");
    return [decode(name), decode(value.join("="))];
  });
}

export const formatParameters = (parameters: readonly Parameter[]): string =>
  parameters.map(([name, value]) => `${encode(name)}=${encode(value)}`).join("&");

/** Those after the first slash. Throws if a server might resolve dots in them. */
export function parseSegments(path: string): string[] {
  const segments = path.split("/").slice(1).map(decode);
  if (segments.some((segment) => /(^|[/\\])\.\.?([/\\]|$)/.test(segment)))
    throw malformed("a path with . or .. in it could be read in two ways");
  return segments;
}

export const formatSegments = (segments: readonly string[]): string => `/${segments.map(encode).join("/")}`;
