import { isIP } from "node:net";
import { MayflyError } from "../../base/errors.js";
import { compileGlob, globProblem } from "../../policy/globs.js";
import { canonicalHost, coversHost, hostPattern } from "../../policy/hosts.js";
import { WORKSPACE } from "../../sandbox/layout.js";
import { compilePackage } from "./packages.js";
import type { UseKind } from "./uses.js";

/** A run must have touched each that is given. */
export interface Search {
  /** Any of the four below, or part of a host or of the run's id, name, branch, repository or starter. */
  readonly text?: string | undefined;
  /** A host, a `*.` pattern or an address. */
  readonly host?: string | undefined;
  /** A glob. As in `.gitignore`, a bare name matches at any depth, and a relative path starts at the workspace. */
  readonly file?: string | undefined;
  /** `NAME` or `NAME@VERSION`. */
  readonly package?: string | undefined;
  readonly secret?: string | undefined;
}

export interface Matcher {
  readonly kind: UseKind;
  /** It is in every text that matches. */
  readonly part: string;
  matches(text: string): boolean;
}

/** One use that any of these matches is an answer. */
export interface Question {
  readonly matchers: readonly Matcher[];
  /** A run's own names may answer it too. */
  readonly isLoose?: boolean;
}

const refuse = (message: string, remedy: string) => new MayflyError("bad_arguments", message, remedy);
const segmentsOf = (path: string) => path.split("/").filter(Boolean);

function matchHost(host: string): Matcher {
  if (isIP(host)) return { kind: "host", part: host, matches: (text) => text === host };
  const pattern = hostPattern(host);
  if (pattern === undefined)
    throw refuse(`${host} is not a host.`, "Write one such as api.example.com or '*.example.com'.");
  const matches = (text: string) => {
    const name = canonicalHost(text);
    return name !== undefined && coversHost(pattern, name);
  };
  return { kind: "host", part: pattern.replace("*", ""), matches };
}

function matchPath(glob: string): [file: Matcher, url: Matcher] {
  const problem = globProblem(glob);
  if (problem) throw refuse(`The path ${glob} ${problem}.`, "Write a name such as .env, or a glob such as 'src/**'.");
  const anywhere = glob.startsWith("**/") || !(glob === "." || glob.replace(/\/$/, "").includes("/"));
  const matchesUrl = compileGlob(anywhere ? `**/${glob}` : glob);
  const matchesFile = anywhere || glob.startsWith("/") ? matchesUrl : compileGlob(`${WORKSPACE}/${glob}`);
  const isForUrls = glob !== "." && !glob.startsWith("./");
  const literals = segmentsOf(glob).flatMap((name) => name.replace(/[[{].*/s, "").split(/[*?]/));
  const [part = ""] = literals.filter((each) => each !== ".").sort((a, b) => b.length - a.length);
  return [
    { kind: "file", part, matches: (path) => matchesFile(segmentsOf(path)) },
    { kind: "url", part, matches: (path) => isForUrls && matchesUrl(segmentsOf(path)) },
  ];
}

function matchPackage(name: string): Matcher {
  if (/[\s*]|^$/.test(name))
    throw refuse(`"${name}" is not a package.`, "Write one such as left-pad or left-pad@1.3.0.");
  return { kind: "package", ...compilePackage(name) };
}

const matchSecret = (name: string): Matcher => ({
  kind: "secret",
  part: "",
  matches: (text) => text.toLowerCase() === name.toLowerCase(),
});

function matchAnything(text: string): Matcher[] {
  // A pasted URL stands for its host.
  const host = (/^https?:\/\/([^/:]+)/i.exec(text)?.[1] ?? text).toLowerCase().replace(/^\*/, "");
  return [
    ...(host === "" ? [] : [{ kind: "host", part: host, matches: (name: string) => name.includes(host) } as const]),
    ...(globProblem(text) ? [] : [matchPath(text)[0]]),
    { kind: "package", ...compilePackage(text) },
    matchSecret(text),
  ];
}

/** `path` is a `file` that may be a URL's path too. */
export function questionsOf(search: Search & { readonly path?: string | undefined }): Question[] {
  const { text, host, file, path, package: name, secret } = search;
  return [
    text !== undefined && { matchers: matchAnything(text), isLoose: true },
    host !== undefined && { matchers: [matchHost(host)] },
    file !== undefined && { matchers: [matchPath(file)[0]] },
    path !== undefined && { matchers: matchPath(path) },
    name !== undefined && { matchers: [matchPackage(name)] },
    secret !== undefined && { matchers: [matchSecret(secret)] },
  ].filter((question) => question !== false);
}
