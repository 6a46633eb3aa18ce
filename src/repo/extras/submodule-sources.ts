// Where a submodule's commit is found. Its path and .gitmodules are hostile: they choose only among what is allowed.
import { realpath } from "node:fs/promises";
import { join, posix } from "node:path";
import { tryGit } from "../git.js";
import { findRepository } from "../location.js";
import { NO_OBJECT } from "../objects.js";
import { openSource, type Source } from "../source.js";
import { pathText, type RawPath, splitAtNul } from "../trees.js";
import { parseRepoUrl } from "../urls.js";
import type { Gathering } from "./access.js";

export interface Declared {
  readonly name: string;
  readonly url: string | undefined;
  /** `update = none`, which a clone leaves empty too. */
  readonly isOptional: boolean;
}

/** A relative address starts from the repository's own, as if that were a folder. */
function resolveUrl(written: string, parent: string | undefined): string | undefined {
  const isRelative = /^\.\.?\//.test(written);
  if (isRelative && parent === undefined) return undefined;
  const [, start = "", path = ""] = /^([a-z]+:\/\/[^/]*|[^/]*:|)(.*)$/.exec(parent ?? "") ?? [];
  const text = isRelative ? start + posix.join(path, written) : written.replace(/^git:\/\//, "https://");
  if (!/^\/|:/.test(text) || /(^|[/:])(\.|%2e){2}(\/|$)/i.test(text)) return undefined;
  try {
    return parseRepoUrl(text).url;
  } catch {
    return undefined;
  }
}

/** By path. */
export async function readDeclared(parent: Source, parentUrl: string | undefined, signal: AbortSignal) {
  // By the listing, which in a follow-up is its branch's.
  const file = (await parent.listBase()).changes.find(({ path }) => path === ".gitmodules")?.after;
  const args = ["config", "--no-includes", "-z", "--blob", file?.id ?? NO_OBJECT, "--list"];
  const rows = splitAtNul((await tryGit(parent.git, args, { signal })).stdout);
  const settings = new Map(rows.map((row) => row.split(/\n(.*)/s, 2) as [string, string]));
  const declared = new Map<RawPath, Declared>();
  for (const [key, path = ""] of settings) {
    const name = /^submodule\.(.+)\.path$/.exec(key)?.[1];
    if (name === undefined) continue;
    const url = resolveUrl(pathText(settings.get(`submodule.${name}.url`) ?? ""), parentUrl);
    const isOptional = settings.get(`submodule.${name}.update`) === "none";
    declared.set(path.replace(/\/+$/, ""), { name: pathText(name), url, isOptional });
  }
  return declared;
}

/** The checkout's own copy counts only if it stands at that very path, with no link on the way. */
async function findInCheckout({ location }: Source, path: RawPath): Promise<string | undefined> {
  if (location.kind !== "local") return undefined;
  const root = join(await realpath(location.root), pathText(path));
  const isThere =
    (await realpath(root).catch(() => "")) === root && (await findRepository(root).catch(() => "")) === root;
  return isThere ? root : undefined;
}

export async function openSubmodule(
  parent: Source,
  { path, commit, url }: { readonly path: RawPath; readonly commit: string; readonly url: string | undefined },
  { access, scratch, signal }: Gathering,
): Promise<Source | undefined> {
  const options = { base: commit, depth: 1, isSubmodule: true, scratch, upstream: access.upstream, signal };
  const root = await findInCheckout(parent, path);
  const own = root && (await openSource({ ...options, location: { kind: "local", root } }).catch(() => undefined));
  if (own) return own;
  if (url === undefined || !access.allows(url)) return undefined;
  return access.withRemote(url, (location) => openSource({ ...options, location }));
}
