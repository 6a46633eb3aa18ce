import { matchWithGaps } from "./wildcard.js";

/** Servers and the proxies before them each decode once. More layers than this are only ever a disguise. */
const MAX_ENCODING_LAYERS = 3;

const decodeOnce = (text: string) =>
  text.replace(/%([0-9a-f]{2})/gi, (_, hex: string) => String.fromCharCode(Number.parseInt(hex, 16)));

/** Each way in which a server might split this path, or nothing if one of them could climb out of a folder. */
function readings(path: string): string[][] | undefined {
  let decoded = path;
  for (let layer = 0; layer < MAX_ENCODING_LAYERS; layer++) decoded = decodeOnce(decoded);
  if (decoded !== decodeOnce(decoded)) return undefined;
  const loose = decoded.split(/[/\\]/);
  // Some servers drop `;parameters`, trailing blanks, or all after a NUL, `?` or `#`, and then resolve the dots.
  if (loose.some((segment) => /^\.\.?([;?#\s\0]|$)/.test(segment))) return undefined;
  // Overlong and full-width forms of `.`, `/` and `\`, which some servers fold into the real ones.
  if (/[\xc0\xc1]|\xe0[\x80-\x9f]|\xef\xbc[\x8e\x8f\xbc]|%[uU][0-9a-fA-F]{4}/.test(decoded)) return undefined;
  return [path.split("/").map(decodeOnce), loose];
}

const matchSegment = (pattern: string, segment: string) =>
  matchWithGaps(
    pattern,
    segment,
    (character) => character === "*",
    (wanted, found) => wanted === found,
  );

/** `*` stays inside a segment and `**` spans any number. The path has no query, and must match however it is read. */
export function matchesUrlPath(pattern: string, path: string): boolean {
  const wanted = decodeOnce(pattern).split("/");
  const plain = pattern.split("/").map(decodeOnce);
  const [strict, loose] = readings(path) ?? [];
  if (strict === undefined || loose === undefined) return false;
  const isGap = (part: string) => part === "**";
  return matchWithGaps(plain, strict, isGap, matchSegment) && matchWithGaps(wanted, loose, isGap, matchSegment);
}

/** Whether `outer` surely matches all that `inner` does. It may say no where a closer look would say yes. */
export const coversUrlPath = (outer: string, inner: string): boolean =>
  outer === inner ||
  (outer.endsWith("/**") && `${inner}/`.startsWith(outer.slice(0, -2))) ||
  (!inner.includes("*") && matchesUrlPath(outer, inner));

/** Whether some server might take this path for one that the pattern matches. For rules that hold a request back. */
export function mayMatchUrlPath(pattern: string, path: string): boolean {
  const [, loose] = readings(path) ?? [];
  if (loose === undefined || matchesUrlPath(pattern, path)) return true;
  // Servers ignore case, empty segments and parameters, and some take `/deploy.json` for `/deploy`.
  const fold = (segments: string[]) =>
    segments.map((each) => each.replace(/[;?#\s\0].*/s, "").toLowerCase()).filter(Boolean);
  const fits = (part: string, segment: string) => matchSegment(part, segment) || matchSegment(`${part}.*`, segment);
  return matchWithGaps(fold(decodeOnce(pattern).split("/")), fold(loose), (part) => part === "**", fits);
}

/** One spelling for those that a server may take as the same. */
export const foldUrl = (text: string): string =>
  decodeOnce(text)
    .toLowerCase()
    .replace(/[/\\]+/g, "/")
    .trim()
    .replace(/\/$/, "");
