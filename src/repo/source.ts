import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { MayflyError } from "../base/errors.js";
import { tryGit } from "./git.js";
import { REPO_LIMITS, Refusal } from "./limits.js";
import { branchOf } from "./location.js";
import { isObjectId } from "./objects.js";
import { shareReader } from "./shared-reader.js";
import type { Files, Source, SourceOptions, SourceRepository } from "./source-types.js";
import { describeUncommitted } from "./source-warnings.js";
import { isBlob, listCommit, parseTree, type RawPath, type TreeDiff } from "./trees.js";

export type * from "./source-types.js";

export const filesOf = (read: Source["read"], listBase: Source["listBase"]): Files => ({
  listBase,
  async readBase(isWanted) {
    const contents = new Map<RawPath, Buffer>();
    for (const { path, after } of (await listBase()).changes)
      if (isBlob(after) && isWanted(path)) contents.set(path, await read((reader) => reader.read(after.id, "blob")));
    return contents;
  },
});

/** Each version of the wanted files that a sandbox may come to have checked out. */
export const readVersions = async (source: Source, isWanted: (path: RawPath) => boolean) =>
  (
    await Promise.all([source, ...(source.later ?? [])].map(async (each) => [...(await each.readBase(isWanted))]))
  ).flat();

export async function openSource(options: SourceOptions): Promise<Source> {
  const { location } = options;
  const store =
    location.kind === "local"
      ? await openLocal(location.root, options)
      : await (await import("./remote-source.js")).fetchRemote(location, options);
  return sourceOf(store, options);
}

export function sourceOf(
  store: SourceRepository,
  { location, depth, isSubmodule = false, signal }: SourceOptions,
): Source {
  const shared = shareReader(store.git, signal);
  const read: Source["read"] = (work) => shared.read(work).catch(throwAsBadRepository);
  let listing: Promise<TreeDiff> | undefined;
  const listBase = () => (listing ??= read((reader) => listCommit(reader, store.base, REPO_LIMITS)));
  const root = read(async (reader) => parseTree(await reader.read(`${store.base}^{tree}`, "tree")));
  root.catch(() => {});
  return {
    ...store,
    location,
    depth,
    isSubmodule,
    read,
    ...filesOf(read, listBase),
    listRoot: () => root,
    warnings: async () => (location.kind === "local" ? describeUncommitted(store.git, location.root, signal) : []),
    async [Symbol.asyncDispose]() {
      await shared.close();
      await store[Symbol.asyncDispose]();
    },
  };
}

function throwAsBadRepository(error: unknown): never {
  if (!(error instanceof Refusal)) throw error;
  const remedy = "Check it with `git fsck`, or send less history with repo.depth.";
  throw new MayflyError("bad_repository", `The repository cannot be used: ${error.message}.`, remedy);
}

async function openLocal(root: string, { base, signal }: SourceOptions): Promise<SourceRepository> {
  // The operator's settings are read to find the repository, so that their safe.directory decides whose may be opened.
  const ask = (...args: string[]) =>
    tryGit({ asOperator: true }, ["-C", resolve(root), "rev-parse", ...args], { signal });
  const folders = ["--path-format=absolute", "--git-dir", "--git-common-dir"];
  const [found, name] = await Promise.all([
    ask(...folders, "--verify", "--quiet", "--end-of-options", `${base ?? "HEAD"}^{commit}`),
    ask("--verify", "--quiet", "--symbolic-full-name", "--end-of-options", base ?? "HEAD"),
  ]);
  const [gitDir, commonDir, id = ""] = found.stdout.toString().split("\n");
  if (!gitDir || !commonDir) {
    throw new MayflyError(
      "bad_repository",
      `git cannot open ${root}: ${found.stderr}`,
      "Make `git status` work there.",
    );
  }
  if (!found.ok || !isObjectId(id)) {
    const { noCommits, notSha1, unknownBase } = await import("./source-errors.js");
    if (found.ok && !id.startsWith("^")) throw notSha1(root);
    throw base === undefined ? noCommits(root) : unknownBase(root, base);
  }
  const packs = await readdir(join(commonDir, "objects/pack")).catch(() => []);
  const isPartial = packs.some((file) => file.endsWith(".promisor"));
  return {
    base: id,
    baseBranch: branchOf(name.stdout.toString().trim()),
    git: isPartial ? { gitDir, asOperator: true, env: { GIT_ALLOW_PROTOCOL: "file:https:http:ssh" } } : { gitDir },
    commonDir,
    isPartial,
    [Symbol.asyncDispose]: async () => {},
  };
}
