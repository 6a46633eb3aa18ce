import { together } from "../../base/together.js";
import type { CommitCheck, Fault, Violation } from "../../repo/answers.js";
import { OWN_IDENTITY } from "../../repo/commit-text.js";
import { MAX_POINTER_BYTES } from "../../repo/lfs/pointers.js";
import { asRefusal, overCap } from "../../repo/limits.js";
import { ObjectReader, sizeBlobs } from "../../repo/objects.js";
import type { LentScan } from "../../repo/scanning.js";
import { type Change, createTreeDiffer, isBlob, MODE, pathText, type RawPath } from "../../repo/trees.js";
import { measureDiff } from "./diff.js";
import { findEncrypted } from "./encryption.js";
import { findHistoryOnly } from "./history-only.js";
import { findLfsFiles } from "./lfs.js";
import { findLineageFaults, mergeableOf } from "./merges.js";
import { nameProblem } from "./names.js";
import { blobsOf, readNewCommits } from "./new-commits.js";
import { restate } from "./restate.js";
import { type Arrived, scanCommits } from "./scan.js";
import type { Store } from "./store.js";
import { findEscapingLinks } from "./symlinks.js";

const SUBJECT_CHARS = 200;
const LFS_POINTER = /^\s*version https?:\/\/((git-lfs|hawser)\.github\.com\/spec\/v1|git-media\.io\/v\/2)\s/;

export async function checkCommits(
  store: Store,
  commit: string,
  scan: LentScan,
  signal: AbortSignal,
): Promise<CommitCheck> {
  const nothing = {
    violations: [],
    findings: [],
    changes: [],
    diff: { files: 0, lines: 0, bytes: 0 },
    commits: 0,
    log: [],
    historyOnly: [],
  };
  if (commit === store.base && !store.lineage) return nothing;
  try {
    return await inspect(store, commit, scan, signal);
  } catch (error) {
    return { ...nothing, violations: [{ commit, reason: asRefusal(error).message }] };
  }
}

async function inspect(store: Store, tip: string, scan: LentScan, signal: AbortSignal): Promise<CommitCheck> {
  const { gitDir, limits } = store;
  await using reader = new ObjectReader({ gitDir }, signal);
  const commits = await readNewCommits(store, reader, tip);
  const hasMerged = commits.some(({ merged }) => merged);
  const base = (hasMerged ? mergeableOf(store) : store.lineage?.fork) ?? store.base;
  const baseTree = base === store.base ? store.baseTree : (await reader.readCommit(base)).tree;
  const { changes } = await createTreeDiffer(reader, limits)(baseTree, (await reader.readCommit(tip)).tree);
  if (base === store.base) store.lastRead = { tip, commits, net: changes };
  const sides = changes.flatMap(({ before, after }) => [before, after].filter(isBlob).map(({ id }) => id));
  const lfs = await findLfsFiles(
    store,
    commits.flatMap((commit) => commit.changes),
  );
  const contents = [...lfs.values()].map(({ blob }) => blob);
  const sizes = await sizeBlobs({ gitDir }, new Set([...blobsOf(commits), ...sides, ...contents]), signal);
  for (const [id, { blob }] of lfs) if (!sizes.has(blob)) lfs.delete(id);
  if (sides.reduce((sum, id) => sum + (sizes.get(id) ?? 0), 0) > limits.diffInputBytes) {
    throw overCap("bytes in the changed files", limits.diffInputBytes);
  }
  const violations = [
    ...(await findViolations(store, reader, { commits, sizes, lfs }, signal)),
    ...findLineageFaults(store, { base, tip }, commits, changes),
  ];
  const isMeasurable = sides.length > 0 && (violations.length === 0 || sides.every((id) => sizes.has(id)));
  const [findings, size] = await together(
    scanCommits(store, { commits, sizes, lfs }, scan, signal),
    isMeasurable ? measureDiff(store, base, tip, signal) : { lines: 0, bytes: 0 },
  );
  const lfsBytes = [...lfs.values()].reduce((sum, { blob }) => sum + (sizes.get(blob) ?? 0), 0);
  reader.request(commits.map(({ id }) => id));
  const log: CommitCheck["log"] = [];
  for (const { id } of commits) {
    const { committer, message } = restate(await reader.next("commit"));
    log.push({
      id,
      subject: message.slice(0, SUBJECT_CHARS).split("\n", 1).join(),
      isOwn: committer.startsWith(OWN_IDENTITY),
    });
  }
  return {
    log,
    historyOnly: await findHistoryOnly(reader, { commits, net: changes, base: store.givenListing.changes }, sizes),
    violations,
    findings,
    changes: changes.map(({ path, before, after }) => ({
      path: pathText(path),
      status: before && after ? "modified" : after ? "added" : "deleted",
    })),
    diff: { files: changes.length, lines: size.lines, bytes: size.bytes + lfsBytes },
    commits: commits.length,
    hasMerged,
  };
}

async function findViolations(
  store: Store,
  reader: ObjectReader,
  { commits, sizes, lfs }: Arrived,
  signal: AbortSignal,
): Promise<Violation[]> {
  const { limits } = store;
  const found = new Map<RawPath, Violation>();
  const report = (commit: string, path: RawPath, problem: Fault | undefined) => {
    if (!problem || found.has(path) || found.size >= limits.listedViolations) return;
    found.set(path, { path: pathText(path.slice(0, limits.pathBytes)), commit, ...problem });
  };
  const pointers = await findNewLfsPointers(store, reader, blobsOf(commits), sizes);
  for (const id of lfs.keys()) pointers.delete(id);
  for (const { id, changes, folders } of commits) {
    for (const change of changes) report(id, change.path, judge(store, change, sizes, pointers));
    // A folder with no file in it shows up in no change.
    for (const { path } of folders.slice(1)) {
      const reason = nameProblem(path, limits);
      if (reason) report(id, path, { reason });
    }
  }
  for await (const { commit, path } of findEscapingLinks(store, reader, commits, sizes)) {
    report(commit, path, { reason: "it is a symlink that leaves the repository, enters .git or cannot be followed" });
  }
  const written = commits.flatMap(({ id, changes }) =>
    changes
      .filter(({ path, before, after }) => isBlob(after) && after.id !== before?.id && !found.has(path))
      .map(({ path }) => ({ id, path })),
  );
  const encrypted = await findEncrypted(store, new Set(written.map(({ path }) => path)), signal);
  for (const { id, path } of written) report(id, path, inTheClear(store, pathText(path), encrypted));
  return [...found.values()];
}

function inTheClear({ files }: Store, path: string, encrypted: ReadonlyMap<string, string>): Fault | undefined {
  if (!encrypted.has(path) || files.isUnprotected(path)) return undefined;
  return {
    reason: `git would have encrypted it with filter=${encrypted.get(path)}, and it would leave in the clear`,
    suggestion: `add ${JSON.stringify(path)} to files.unprotect`,
  };
}

function judge(
  { files, limits, withheld }: Store,
  { path, after }: Change,
  sizes: ReadonlyMap<string, number>,
  lfsPointers: ReadonlySet<string>,
): Fault | undefined {
  const badName = after && nameProblem(path, limits);
  if (badName) return { reason: badName };
  const decision = files.decideWrite(pathText(path));
  if (decision.verdict === "deny") {
    const { verdict: _, ...problem } = decision;
    return problem;
  }
  if (!after) return undefined;
  if (after.mode === MODE.gitlink) return { reason: "it is a new or changed submodule or nested repository" };
  if (!sizes.has(after.id)) {
    return {
      reason: withheld.has(after.id) ? "it names the contents of a hidden file" : "its contents were never sent",
    };
  }
  if (after.mode === MODE.symlink && files.isParentOfProtected(pathText(path))) {
    return { reason: "it is a symlink in place of a folder that leads to a protected path" };
  }
  if (lfsPointers.has(after.id))
    return { reason: "it is a new Git LFS pointer, whose contents are missing or over the cap" };
  return undefined;
}

/** A pointer that the base already has may be moved or copied. */
async function findNewLfsPointers(
  { givenListing }: Store,
  reader: ObjectReader,
  blobs: ReadonlySet<string>,
  sizes: ReadonlyMap<string, number>,
): Promise<Set<string>> {
  const small = [...blobs].filter((id) => (sizes.get(id) ?? Number.POSITIVE_INFINITY) <= MAX_POINTER_BYTES);
  const pointers = new Set<string>();
  reader.request(small);
  for (const id of small) if (LFS_POINTER.test((await reader.next("blob")).toString("latin1"))) pointers.add(id);
  if (pointers.size > 0) for (const id of blobsOf([givenListing])) pointers.delete(id);
  return pointers;
}
