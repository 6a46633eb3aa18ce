import picomatch from "picomatch";
import { matchWithGaps } from "./wildcard.js";

/** One name is matched by a regular expression, whose worst case grows with each star. */
const MAX_STARS_IN_A_NAME = 4;
const MAX_GLOB_LENGTH = 1024;
const WILDCARD = /[*?[{]/;

/** Takes a path from the repository's root, split at its slashes. */
export type GlobMatcher = (segments: readonly string[]) => boolean;

const segmentsOf = (glob: string) => glob.split("/").filter((segment) => segment !== "" && segment !== ".");

/** Why this cannot be used as a file glob, if it cannot. */
export function globProblem(glob: string): string | undefined {
  if (glob.length > MAX_GLOB_LENGTH) return `is longer than ${MAX_GLOB_LENGTH} characters`;
  if (glob.trim() !== glob || glob === "") return "is empty, or starts or ends with a space";
  if (/^[“”‘’]/.test(glob)) return "is in curly quotes, which YAML takes as part of the name; use straight ones";
  if (glob.startsWith("!")) return "starts with !, and globs cannot be negated; use hide or protect";
  if (glob.includes("\\")) return "has a backslash; separate folders with /";
  for (const segment of segmentsOf(glob)) {
    if (segment === "..") return "leaves the repository with ..";
    if (segment.split("{").length !== segment.split("}").length) {
      return "has an unclosed brace, or a slash inside braces; list the globs one by one";
    }
    if (segment !== "**" && segment.includes("**")) return "has ** inside a name; write **/*.ext for any depth";
    const choices = segment.split(/[*{]/).length - 1;
    if (choices > MAX_STARS_IN_A_NAME) return `has more than ${MAX_STARS_IN_A_NAME} stars and braces in one name`;
  }
  return undefined;
}

/** Why this glob cannot match what its author meant, as it names no path within a repository. */
export function reachProblem(glob: string): string | undefined {
  const shown = `has ${JSON.stringify(glob.slice(0, 80))}, which can match nothing:`;
  if (
    /^(~|\$\{?HOME|\$PWD|%\w+%|[A-Za-z]:\/|\w+:\/\/|\/(home|Users|root|etc|workspace)\/)/.test(glob) &&
    !/^~\$/.test(glob)
  ) {
    return `${shown} only the repository enters a sandbox. Give a path from its root, such as secrets/key, or remove it`;
  }
  if (segmentsOf(glob).includes(".git")) return `${shown} your .git never enters a sandbox. Remove it`;
  return /^[^{]*, /.test(glob) ? `${shown} it reads as one name. Put each in a list, as in [a, b]` : undefined;
}

/** A name with no slash before its end matches at any depth, as in `.gitignore`. */
export const atAnyDepth = (glob: string): string => (/^[^/]+\/?$/.test(glob) ? `**/${glob}` : glob);

function compileName(name: string): (segment: string) => boolean {
  if (!WILDCARD.test(name)) return (segment) => segment === name;
  // picomatch would pass these on to its regular expression. Without `s`, a newline in a name would defeat `*`.
  const escaped = name.replace(/[()|"+^$]/g, "\\$&");
  const pattern = picomatch.makeRe(escaped, { dot: true, nonegate: true, noextglob: true, posix: true, flags: "s" });
  return (segment) => segment === name || pattern.test(segment);
}

/** Anchored at the root. Wildcards match names that start with a dot, and a folder covers what is in it. */
export function compileGlob(glob: string): GlobMatcher {
  const names = segmentsOf(glob);
  // `a/**` needs something below `a`, so that it does not match a file of that name.
  if (names.at(-1) === "**") names.splice(-1, 1, "*");
  const parts = [...names, "**"].map((name) => (name === "**" ? null : compileName(name)));
  return (segments) =>
    matchWithGaps(
      parts,
      segments,
      (part) => part === null,
      (part, segment) => part?.(segment) === true,
    );
}

/** One spelling for all that a case-blind or normalising file system could take as the same path. */
export const foldPath = (path: string): string => (/[^ -~]/.test(path) ? foldUnicode(path) : path.toLowerCase());

const foldUnicode = (path: string) =>
  path
    .replace(/\p{Default_Ignorable_Code_Point}/gu, "")
    .normalize("NFKC")
    .toLowerCase()
    .toUpperCase()
    .toLowerCase()
    .replaceAll("ς", "σ")
    .normalize("NFKC");

/** Whether this glob names, without `**`, something that lies below the folder. */
export function leadsThrough(glob: string, folder: readonly string[]): boolean {
  const names = segmentsOf(glob);
  return (
    names.length > folder.length &&
    folder.every((segment, index) => names[index] !== "**" && compileName(names[index] ?? "")(segment))
  );
}

/** Whether `outer` surely matches all that `inner` does. It may say no where a closer look would say yes. */
export function coversGlob(outer: string, inner: string): boolean {
  const names = segmentsOf(inner);
  const firstWild = names.findIndex((name) => WILDCARD.test(name));
  const fixed = firstWild < 0 ? names : names.slice(0, firstWild);
  return outer === inner || compileGlob(outer.replace(/(^|\/)\*\*$/, ""))(fixed);
}

/** A glob for exactly this path. */
export const literalGlob = (path: string): string => path.replace(/[*?[{]/g, "[$&]");
