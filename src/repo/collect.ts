import { MayflyError } from "../core/errors.js";
import type { Guest } from "../core/guest.js";
import type { FileDecision } from "../policy/files.js";
import { ByteReader } from "./byte-reader.js";
import { asLines, runGit } from "./git.js";
import { asRefusal, meter, overCap, REPO_LIMITS } from "./limits.js";
import { isAttributesFile, nameProblem } from "./names.js";
import { baseTreeOf, type NewCommit, readNewCommits } from "./new-commits.js";
import { idOf, ObjectReader } from "./objects.js";
import { createAllowance } from "./pack-format.js";
import { admitPack, type Quarantine } from "./quarantine-store.js";
import { CommitWriter } from "./rewrite.js";
import {
  askWorkspace,
  type Snapshot,
  takeSnapshot,
  WITH_WORKSPACE_OBJECTS,
  withoutPhantomChanges,
} from "./snapshot.js";
import { type Change, type Edits, isBlob, isSameEntry, joinWithNul, pathText, type RawPath } from "./trees.js";

const MAX_TWINS_OF_HIDDEN_FILES = 20;

/** How the work tree differed from its first commit when setup ended. */
export type SetupChanges = ReadonlyMap<RawPath, Change>;

export interface CollectOptions {
  /** May be left out when the task has no setup. */
  readonly setupChanges?: SetupChanges | undefined;
  /** For the commit that takes the uncommitted work. */
  readonly message: string;
  readonly signal: AbortSignal;
}

export interface Collection {
  /** The base, if there is no work. It has not been checked against the policy. */
  readonly commit: string;
  readonly dropped: { readonly path: string; readonly reason: string }[];
  readonly leftFromSetup: string[];
}

export async function noteSetupChanges(guest: Guest, signal: AbortSignal): Promise<SetupChanges> {
  try {
    const { changes } = await takeSnapshot(guest, "BASE_HEAD", REPO_LIMITS, signal);
    return new Map(changes.map((change) => [change.path, change]));
  } catch (error) {
    const remedy = "Have setup leave .git alone, and list what it installs in .gitignore.";
    throw new MayflyError("sandbox_failed", `Could not tell what setup changed: ${asRefusal(error).message}.`, remedy);
  }
}

/** Takes HEAD, and commits on top of it the uncommitted changes to permitted paths. */
export async function collectWork(
  guest: Guest,
  quarantine: Quarantine,
  options: CollectOptions,
): Promise<Collection | { violation: string }> {
  try {
    return await collect(guest, quarantine, options);
  } catch (error) {
    return { violation: `The agent's work cannot be collected: ${asRefusal(error).message}.` };
  }
}

async function collect(guest: Guest, quarantine: Quarantine, options: CollectOptions): Promise<Collection> {
  const { setupChanges = new Map<RawPath, Change>(), message, signal } = options;
  const { base, gitDir, limits } = quarantine;
  const reported = await takeSnapshot(guest, "HEAD", limits, signal);
  const hasAttributes = quarantine.baseListing.changes.some(({ path }) => isAttributesFile(path));
  const snapshot = hasAttributes ? await withoutPhantomChanges(guest, reported, limits, signal) : reported;
  const { kept, dropped, fromSetup } = sortChanges(quarantine, snapshot, setupChanges);
  if (snapshot.commit === base && kept.length === 0)
    return { commit: base, dropped, leftFromSetup: fromSetup.map(pathText) };
  if (kept.length > limits.changedPaths) throw overCap("changed paths", limits.changedPaths);

  await fetchObjects(guest, quarantine, snapshot.commit, kept, signal);
  await using reader = new ObjectReader({ gitDir }, signal);
  const commits = await readNewCommits(quarantine, reader, snapshot.commit);
  await fetchTwinsOfHiddenFiles(guest, quarantine, [...commits.flatMap(({ changes }) => changes), ...kept], signal);

  const writer = new CommitWriter(quarantine, reader);
  const head = await undoSetupChanges(quarantine, writer, commits, setupChanges);
  const edits = new Map(kept.map(({ path, after }) => [path, after]));
  const tree = edits.size === 0 ? head.tree : await writer.edit(head.originalTree, new Map([...head.undone, ...edits]));
  const commit = tree === head.tree ? head.id : writer.commit(tree, head.id, message);
  await writer.save(signal);
  const left = new Set([...fromSetup, ...[...head.undone.keys()].filter((path) => !edits.has(path))]);
  return { commit, dropped, leftFromSetup: [...left].sort().map(pathText) };
}

const isFromSetup = (setupChanges: SetupChanges, { path, after }: Change) =>
  setupChanges.has(path) && isSameEntry(setupChanges.get(path)?.after, after);

function sortChanges({ files, hiddenPaths, limits }: Quarantine, snapshot: Snapshot, setupChanges: SetupChanges) {
  const kept: Change[] = [];
  const fromSetup: RawPath[] = [];
  const dropped = snapshot.unreadable.map((path) => ({ path: pathText(path), reason: "git could not add it" }));
  for (const change of snapshot.changes) {
    const { path, after } = change;
    // It was never there.
    if (!after && hiddenPaths.has(path)) continue;
    if (isFromSetup(setupChanges, change)) {
      fromSetup.push(path);
      continue;
    }
    const reason = nameProblem(path, limits) ?? denialOf(files.decideWrite(pathText(path)));
    if (reason) dropped.push({ path: pathText(path), reason });
    else kept.push(change);
  }
  return { kept, dropped, fromSetup };
}

const denialOf = (decision: FileDecision) => (decision.verdict === "deny" ? decision.reason : undefined);

/** Goes by the script's output, not by `origin`, which the agent may have changed. Dropped files stay behind. */
async function fetchObjects(
  guest: Guest,
  quarantine: Quarantine,
  head: string,
  kept: readonly Change[],
  signal: AbortSignal,
) {
  const { base, history, limits } = quarantine;
  const blobs = kept.flatMap(({ after }) => (isBlob(after) ? [after.id] : []));
  const stdin = Buffer.from(asLines([...history.shallow.map((id) => `--shallow ${id}`), head, `^${base}`, ...blobs]));
  const script = `${WITH_WORKSPACE_OBJECTS}git pack-objects --quiet --revs --delta-base-offset --stdout`;
  const pack = await askWorkspace(guest, script, { stdin, maxOutputBytes: limits.packBytes, signal });
  await admitPack(quarantine, new ByteReader(pack), createAllowance(limits), signal);
}

/**
 * An agent may honestly write what a hidden file happens to hold. Git will not send that, believing that we have it, so
 * the file itself is asked for. Contents that hash to the id prove that the agent knows them.
 */
async function fetchTwinsOfHiddenFiles(
  guest: Guest,
  quarantine: Quarantine,
  changes: readonly Change[],
  signal: AbortSignal,
) {
  const { withheld, gitDir, limits } = quarantine;
  const twins = new Map(
    changes.flatMap(({ path, after }) => (after && withheld.has(after.id) ? [[after.id, path] as const] : [])),
  );
  const script = `xargs -0 sh -c '[ ! -f "./$0" ] || cat "./$0"'`;
  for (const [id, path] of [...twins].slice(0, MAX_TWINS_OF_HIDDEN_FILES)) {
    const content = await askWorkspace(guest, script, {
      stdin: joinWithNul([path]),
      maxOutputBytes: limits.packBytes,
      signal,
    });
    if (idOf({ type: "blob", content }) === id)
      await runGit({ gitDir }, ["hash-object", "-w", "--stdin"], { input: content, signal });
  }
}

interface Rewritten {
  readonly id: string;
  readonly tree: string;
  readonly originalTree: string;
  /** The entry from before setup, for each path that the original has as setup left it. */
  readonly undone: Edits;
}

/** `git commit -a` sweeps up what setup changed. Commits that did so are copied without it; others keep their ids. */
async function undoSetupChanges(
  quarantine: Quarantine,
  writer: CommitWriter,
  commits: readonly NewCommit[],
  setupChanges: SetupChanges,
): Promise<Rewritten> {
  const baseTree = baseTreeOf(quarantine);
  const base: Rewritten = { id: quarantine.base, tree: baseTree, originalTree: baseTree, undone: new Map() };
  const countUndone = meter("paths from setup in commits", quarantine.limits.basePaths);
  const rewritten = new Map<string, Rewritten>();
  let last = base;
  for (const commit of commits) {
    const undone = new Map(rewritten.get(commit.firstParent)?.undone);
    for (const change of commit.changes) {
      if (isFromSetup(setupChanges, change)) undone.set(change.path, setupChanges.get(change.path)?.before);
      else undone.delete(change.path);
    }
    countUndone(undone.size);
    const tree = await writer.edit(commit.tree, undone);
    const parents = commit.parents.map((parent) => rewritten.get(parent)?.id ?? parent);
    const isUnchanged = tree === commit.tree && parents.join() === commit.parents.join();
    last = {
      id: isUnchanged ? commit.id : await writer.copy(commit, tree, parents),
      tree,
      originalTree: commit.tree,
      undone,
    };
    rewritten.set(commit.id, last);
  }
  return last;
}
