import { posix } from "node:path";
import { setImmediate as yieldToEvents } from "node:timers/promises";
import { ByteReader } from "../../base/byte-reader.js";
import type { Violation } from "../../repo/answers.js";
import { compileWaivers, Detector, describe, type Finding } from "../../repo/detector.js";
import { asLines, streamGit } from "../../repo/git.js";
import { endsEarly, overCap } from "../../repo/limits.js";
import { sizeBlobs } from "../../repo/objects.js";
import type { LentScan } from "../../repo/scanning.js";
import { isBlob, pathText } from "../../repo/trees.js";
import type { LfsFile } from "./lfs.js";
import type { NewCommit, Store } from "./store.js";

/** Objects are scanned a window at a time, so that memory stays flat and a cancel is heard. */
const WINDOW_BYTES = 1024 * 1024;
/** More than the longest credential in its longest spelling. */
const OVERLAP_BYTES = 128 * 1024;
/** Small files are judged together, so that one question to the supervisor serves them all. */
const WINDOWS_AT_ONCE = 1000;

export interface Arrived {
  readonly commits: readonly NewCommit[];
  /** Of the blobs that arrived. */
  readonly sizes: ReadonlyMap<string, number>;
  readonly lfs: ReadonlyMap<string, LfsFile>;
}

interface Subject {
  readonly id: string;
  /** Absent for a commit. */
  readonly path?: string;
}

async function* scanObjects<Each extends Subject>(
  gitDir: string,
  detector: Detector,
  subjects: readonly Each[],
  signal: AbortSignal,
): AsyncGenerator<[Each, Finding]> {
  if (subjects.length === 0) return;
  const input = asLines(subjects.map(({ id }) => id));
  const output = streamGit({ gitDir }, ["cat-file", "--batch", "--buffer"], { input, signal });
  const replies = new ByteReader(output, endsEarly);
  const waiting: { subject: Each; window: Buffer; end: number }[] = [];
  let waitingBytes = 0;
  const judge = async () => {
    waitingBytes = 0;
    const found = waiting
      .splice(0)
      .map(async ({ subject, window, end }) =>
        (await detector.find(window, subject.path ?? "", end)).map((finding): [Each, Finding] => [subject, finding]),
      );
    const findings = (await Promise.all(found)).flat();
    await yieldToEvents();
    signal.throwIfAborted();
    return findings;
  };
  try {
    for (const subject of subjects) {
      let leftBytes = Number((await replies.takeLine()).split(" ")[2]);
      let window: Buffer = Buffer.alloc(0);
      while (leftBytes > 0) {
        const fresh = await replies.take(Math.min(leftBytes, WINDOW_BYTES));
        leftBytes -= fresh.length;
        window = Buffer.concat([window.subarray(-OVERLAP_BYTES), fresh]);
        const end = window.length - (leftBytes > 0 ? OVERLAP_BYTES : 0);
        waitingBytes += window.length;
        if (waiting.push({ subject, window, end }) >= WINDOWS_AT_ONCE || waitingBytes >= WINDOW_BYTES)
          yield* await judge();
      }
      await replies.take(1);
    }
    yield* await judge();
  } finally {
    await output.return();
  }
}

/** What the base's own versions of the changed and removed files hold. An agent may keep that, or move it. */
async function findInBase(store: Store, detector: Detector, commits: readonly NewCommit[], signal: AbortSignal) {
  const { gitDir, givenListing } = store;
  const touched = new Set(commits.flatMap(({ changes }) => changes.map(({ path }) => path)));
  const files = givenListing.changes.flatMap(({ path, after }) =>
    touched.has(path) && isBlob(after) ? [{ id: after.id, path: pathText(path) }] : [],
  );
  // A hidden file's contents are not here.
  const present = await sizeBlobs({ gitDir }, new Set(files.map(({ id }) => id)), signal);
  const readable = files.filter(({ id }) => present.has(id));
  const known = new Set<string>();
  for await (const [, { fingerprint }] of scanObjects(gitDir, detector, readable, signal)) known.add(fingerprint);
  return known;
}

async function* scanNames({ givenListing }: Store, detector: Detector, commits: readonly NewCommit[]) {
  const seen = new Set(givenListing.folders.map(({ path }) => path));
  for (const { id, changes, folders } of commits) {
    const added = [...folders, ...changes.filter(({ before }) => !before)].filter(({ path }) => !seen.has(path));
    for (const { path } of added) seen.add(path);
    const paths = added.map(({ path }) => pathText(path));
    // All at once first, as nearly always there is nothing.
    if ((await detector.findInName(paths.join("\n"))).length === 0) continue;
    for (const path of paths) {
      const findings = await detector.findInName(path);
      // A folder's name is judged once, or not at all if the base has it.
      const above = findings.length > 0 ? await detector.findInName(posix.dirname(path)) : [];
      const isNew = ({ rule, fingerprint }: Finding) =>
        !above.some((old) => (rule ? old.fingerprint === fingerprint : !old.rule));
      for (const finding of findings.filter(isNew)) yield { commit: id, path, finding };
    }
    await yieldToEvents();
  }
}

/**
 * Scans each new commit's message, names and files, since all would be published.
 * The paths that it returns are not yet masked.
 */
export async function scanCommits(
  store: Store,
  { commits, sizes, lfs }: Arrived,
  options: LentScan,
  signal: AbortSignal,
): Promise<Violation[]> {
  const { gitDir, limits } = store;
  const files = commits.flatMap(({ id: commit, changes }) =>
    changes.flatMap(({ path, before, after }) =>
      isBlob(after) && sizes.has(after.id) && after.id !== before?.id
        ? [{ commit, id: lfs.get(after.id)?.blob ?? after.id, path: pathText(path) }]
        : [],
    ),
  );
  if (files.reduce((sum, { id }) => sum + (sizes.get(id) ?? 0), 0) > limits.diffInputBytes) {
    throw overCap("bytes to scan for credentials", limits.diffInputBytes);
  }
  const detector = new Detector(options);
  const isWaived = compileWaivers(options.waivers);
  const found = new Map<string, Violation>();
  const report = (commit: string, path: string | undefined, place: string, finding: Finding) => {
    if (isWaived(finding, path)) return;
    const key = JSON.stringify([path ?? commit, finding.rule && finding.fingerprint]);
    if (found.has(key) || found.size >= limits.listedViolations) return;
    found.set(key, { ...(path !== undefined && { path }), commit, ...describe(place, finding) });
  };

  for await (const { commit, path, finding } of scanNames(store, detector, commits)) {
    report(commit, path, "its name", finding);
  }
  const subjects: (Subject & { commit: string })[] = [...commits.map(({ id }) => ({ id, commit: id })), ...files];
  let known: Set<string> | undefined;
  for await (const [{ commit, path }, finding] of scanObjects(gitDir, detector, subjects, signal)) {
    if (path !== undefined) known ??= await findInBase(store, detector, commits, signal);
    if (path === undefined) report(commit, path, "its message or author", finding);
    else if (!known?.has(finding.fingerprint)) report(commit, path, "it", finding);
    if (found.size >= limits.listedViolations) break;
  }
  return [...found.values()];
}
