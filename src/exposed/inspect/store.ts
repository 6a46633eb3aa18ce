// The quarantine: a bare repository with what a sandbox is given and what it sends back. It never holds a hidden blob.

import { constants } from "node:fs";
import { copyFile, mkdtemp, readdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import type { ByteReader } from "../../base/byte-reader.js";
import { compileFilePolicy, type FilePolicy, type FileRules } from "../../policy/files.js";
import { asLines, createBareRepository } from "../../repo/git.js";
import type { RepoLimits } from "../../repo/limits.js";
import type { Lineage } from "../../repo/lineage.js";
import { type Commit, ObjectReader } from "../../repo/objects.js";
import type { OtherRef } from "../../repo/other-refs.js";
import { indexPack, type Withheld, writeStandIns } from "../../repo/packs.js";
import { type Change, listCommit, type RawPath, type TreeDiff } from "../../repo/trees.js";
import { type PackAllowance, vetPack } from "./vet-pack.js";

const KEPT = new Set(["objects", "base-packs", "packed-refs", "context", "stand-ins"]);

/** What the supervisor found when it filtered the source. */
export interface StoreOptions extends Withheld {
  readonly gitDir: string;
  readonly base: string;
  readonly lineage?: Lineage | undefined;
  /** What the run's own commits are built on: the base, or the tip of the branch that a follow-up adds to. */
  readonly start: string;
  readonly branch: string;
  readonly baseBranch: string | undefined;
  readonly refs: readonly OtherRef[];
  readonly limits: RepoLimits;
  /** The commits that a sandbox is given, and those of them whose parents are cut off. */
  readonly history: ReadonlySet<string>;
  readonly shallow: readonly string[];
  /** Outside the quarantine. Each is a path that lacks its `.pack` or `.idx`. */
  readonly basePacks: readonly string[];
  readonly hiddenPaths: ReadonlySet<RawPath>;
  readonly rules: FileRules;
  readonly usesLfs: boolean;
  readonly credentialFiles: readonly string[];
  /** Each version of the .gitattributes files, the base's first, and the source's info/attributes. */
  readonly attributes: { readonly tracked: readonly (readonly [RawPath, Buffer])[]; readonly local: Buffer };
}

/** A commit with its changes against its first parent. */
export interface NewCommit extends Commit, TreeDiff {
  readonly firstParent: string;
  /** Only of a merge of the base branch: what it takes from there as it is. `changes` then has the rest. */
  readonly merged?: readonly Change[];
}

export interface Store extends StoreOptions {
  readonly files: FilePolicy;
  readonly baseTree: string;
  readonly baseListing: TreeDiff;
  readonly startTree: string;
  readonly startListing: TreeDiff;
  /** All of the base, the start and a base branch that has moved on. None of it is the agent's doing. */
  readonly givenListing: TreeDiff;
  /** What `checkCommits` last read, which the gate then needs. */
  lastRead?: { readonly tip: string; readonly commits: readonly NewCommit[]; readonly net: readonly Change[] };
}

export async function openStore(options: StoreOptions, signal: AbortSignal): Promise<Store> {
  const { gitDir, base, start, lineage, branch, shallow, limits } = options;
  // A resumed run takes only objects from the inspector before it.
  for (const name of await readdir(gitDir))
    if (!KEPT.has(name)) await rm(join(gitDir, name), { recursive: true, force: true });
  await createBareRepository(gitDir, branch);
  if (shallow.length > 0) await writeFile(join(gitDir, "shallow"), asLines(shallow));
  await Promise.all([copyBasePacks(options), writeStandIns(gitDir, options)]);
  await moveBranch(options, start);
  await using reader = new ObjectReader({ gitDir }, signal);
  const baseListing = await listCommit(reader, base, limits);
  const list = async (commit: string) => (commit === base ? baseListing : listCommit(reader, commit, limits));
  const startListing = await list(start);
  const given = [...new Set([baseListing, await list(lineage?.target ?? base), startListing])];
  const givenListing = lineage
    ? { changes: given.flatMap(({ changes }) => changes), folders: given.flatMap(({ folders }) => folders) }
    : baseListing;
  const files = compileFilePolicy(options.rules, options.credentialFiles);
  const trees = { baseTree: baseListing.folders[0]?.id ?? "", startTree: startListing.folders[0]?.id ?? "" };
  return { ...options, ...trees, files, baseListing, startListing, givenListing };
}

export async function moveBranch(store: StoreOptions, tip: string): Promise<void> {
  const { gitDir, base, branch, baseBranch } = store;
  const refs = [
    `${tip} refs/heads/${branch}`,
    ...(baseBranch ? [`${store.lineage?.target ?? base} refs/heads/${baseBranch}`] : []),
    ...store.refs.map(({ id, ref }) => `${id} ${ref}`),
  ];
  await writeFile(join(gitDir, "packed-refs.new"), asLines(refs));
  await rename(join(gitDir, "packed-refs.new"), join(gitDir, "packed-refs"));
}

/** A resumed run fills the same quarantine again, perhaps under a policy that hides more than the old packs do. */
async function copyBasePacks({ gitDir, basePacks }: StoreOptions): Promise<void> {
  const [list, draft, folder] = [join(gitDir, "base-packs"), join(gitDir, "pack.new"), join(gitDir, "objects/pack")];
  const names = basePacks.map((pack) => basename(pack));
  const earlier = (await readFile(list, "utf8").catch(() => "")).split("\n");
  // A fleet goes by this list to leave the base out of what it copies.
  await writeFile(list, asLines(new Set([...earlier, ...names].filter(Boolean))));
  for (const file of basePacks.flatMap((pack) => [`${pack}.pack`, `${pack}.idx`])) {
    await copyFile(file, draft, constants.COPYFILE_FICLONE);
    await rename(draft, join(folder, basename(file)));
  }
  for (const name of earlier.filter((each) => each !== "" && !names.includes(each))) {
    for (const ending of ["idx", "pack", "rev"]) await rm(join(folder, `${name}.${ending}`), { force: true });
  }
}

export async function makeScratchFolder({ gitDir }: Store): Promise<{ path: string } & AsyncDisposable> {
  const path = await mkdtemp(join(gitDir, "scratch-"));
  return { path, [Symbol.asyncDispose]: () => rm(path, { recursive: true, force: true }) };
}

/** The only way in for a sandbox's objects. Whether they are complete is checked when a commit is read. */
export async function admitPack(store: Store, input: ByteReader, allowance: PackAllowance, signal: AbortSignal) {
  const { gitDir } = store;
  await using incoming = await makeScratchFolder(store);
  await indexPack({ gitDir }, incoming.path, { input: vetPack(input, allowance), signal });
  // The index goes last, as git takes it to mean that the pack is there.
  for (const file of (await readdir(join(incoming.path, "pack"))).sort().reverse()) {
    await rename(join(incoming.path, "pack", file), join(gitDir, "objects/pack", file));
  }
}
