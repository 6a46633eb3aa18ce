// The engine's way to a run's work. It lies in a bare repository, the quarantine, which only the inspector opens.
import { mkdirSync, mkdtempSync } from "node:fs";
import { join, resolve } from "node:path";
import { withDeadline } from "../base/deadline.js";
import type { FilePolicy, FileRules } from "../policy/files.js";
import { type CommitCheck, commitCheckSchema } from "./answers.js";
import type { Extras } from "./extras/index.js";
import { filterSource } from "./filter.js";
import { type Inspector, nothing, startInspector } from "./inspector.js";
import { REPO_LIMITS, type RepoLimits } from "./limits.js";
import { branchOf, isValidBranchName } from "./location.js";
import type { OtherRef } from "./other-refs.js";
import { lendScan, type ScanSettings } from "./scanning.js";
import type { Source } from "./source.js";
import { Staging } from "./staging.js";
import { isBlob, type RawPath, type TreeDiff } from "./trees.js";

export type { CommitCheck, Violation } from "./answers.js";
export { createPathMask, isRealSecret, maskCredentials, type ScanOptions, scanText } from "./scanning.js";

const OPENING_MS = 30_000;

export interface QuarantineOptions {
  readonly source: Source;
  /** Where the bare repository is made, inside the run's folder. */
  readonly folder: string;
  /** The run's scratch folder, which must outlive the quarantine. */
  readonly scratch: string;
  readonly isJailed: boolean;
  readonly cache?: string;
  readonly files: FileRules;
  readonly branch: string;
  readonly signal: AbortSignal;
  readonly limits?: Partial<RepoLimits>;
  takeInspector?(folders: { gitDir: string; baseGitDir: string }): Promise<Inspector | undefined> | undefined;
}

/** Every fact here is from the source, and none from the inspector. Disposing ends the inspector. */
export interface Quarantine extends AsyncDisposable {
  readonly inspector: Inspector;
  /** Aborts when the inspector dies, hangs or sends nonsense. */
  readonly failed: AbortSignal;
  readonly staging: Staging;
  /** The repository with the filtered base. */
  readonly baseGitDir: string;
  readonly base: string;
  readonly lineage?: Source["lineage"] | undefined;
  /** What the run's own commits are built on: the base, or the tip of the branch that a follow-up adds to. */
  readonly start: string;
  readonly branch: string;
  /** Set when the base's branch can stand beside the run's. */
  readonly baseBranch: string | undefined;
  /** The tags, and the default branch if that can stand beside the other two. */
  readonly refs: readonly OtherRef[];
  /** Whether the base has submodules or LFS files, which the engine then gathers. */
  readonly hasExtras: boolean;
  readonly extras?: Extras;
  readonly files: FilePolicy;
  /** Those that are hidden for what they hold. */
  readonly credentialFiles: readonly string[];
  readonly limits: RepoLimits;
  readonly warnings: readonly string[];
  /** The commits whose parents are cut off. */
  readonly shallow: readonly string[];
  readonly baseListing: TreeDiff;
  /** Each is a path that lacks its `.pack` or `.idx`. */
  readonly basePacks: readonly string[];
  readonly withheld: ReadonlySet<string>;
  readonly hiddenPaths: ReadonlySet<RawPath>;
  /** The last commit that the agent pushed and the inspector accepted. */
  lastPushed(): string | undefined;
  /** Where the run's branch stands, as the next `origin` will show it. */
  restartFrom(commit: string): Promise<void>;
}

/** The inspector starts beside the filtering, and nothing waits for it until it is needed. */
export async function createQuarantine(options: QuarantineOptions): Promise<Quarantine> {
  const { source, branch, isJailed, cache, signal } = options;
  if (!isValidBranchName(branch)) throw new TypeError(`${JSON.stringify(branch)} is not a branch name`);
  const [gitDir, scratch] = [resolve(options.folder), resolve(options.scratch)];
  for (const folder of [gitDir, scratch]) mkdirSync(folder, { recursive: true, mode: 0o700 });
  const baseGitDir = mkdtempSync(join(scratch, "base-"));
  const spare = await options.takeInspector?.({ gitDir, baseGitDir });
  const inspector = spare ?? startInspector({ isJailed, cache, readable: [baseGitDir], writable: [gitDir] });
  const filtered = await filterSource(source, baseGitDir, options.files, signal).catch(async (error: unknown) => {
    await inspector[Symbol.asyncDispose]();
    throw error;
  });
  const { history, files, credentialFiles, attributes, basePacks } = filtered;
  const { withheld, withheldSettings, hiddenPaths, warnings } = filtered.withholding;
  const { base, lineage } = source;
  const ends = { base, lineage, start: lineage?.tip ?? base };
  const baseBranch = standsBeside(source.baseBranch, branch) ? source.baseBranch : undefined;
  const limits = { ...REPO_LIMITS, ...options.limits };
  const refs = history.refs.filter(({ ref }) =>
    [branch, baseBranch].every((own) => standsBeside(branchOf(ref) ?? ref, own)),
  );
  const facts = {
    ...ends,
    branch,
    baseBranch,
    refs,
    limits,
    shallow: history.shallow,
    basePacks,
    withheld,
    hiddenPaths,
  };
  const usesLfs = [...attributes.tracked.values()].some((text) => text.includes("filter=lfs"));
  const given = { gitDir, usesLfs, history: new Set(history.commits.keys()), rules: options.files };
  // If this fails, so does every later call.
  const opened = inspector
    .ask("open", nothing, { ...facts, ...given, credentialFiles, withheldSettings, attributes }, signal)
    .catch(() => {});
  const baseListing = await source.listBase();
  let pushed: string | undefined;
  return {
    ...facts,
    inspector,
    failed: inspector.failed,
    staging: new Staging({ inspector, baseGitDir, base, limits, scratch, isJailed }),
    baseGitDir,
    files,
    credentialFiles,
    warnings,
    baseListing,
    hasExtras: usesLfs || baseListing.changes.some(({ after }) => !isBlob(after)),
    lastPushed: () => pushed,
    async restartFrom(commit) {
      pushed = commit === ends.start ? undefined : commit;
    },
    async [Symbol.asyncDispose]() {
      // Even a run that ended at once keeps its base, for `mayfly learn`.
      await withDeadline(opened, OPENING_MS, () => new Error()).catch(() => {});
      await inspector[Symbol.asyncDispose]();
    },
  };
}

const standsBeside = (name: string | undefined, branch = "HEAD") =>
  name !== undefined &&
  isValidBranchName(name) &&
  !`${branch}/`.startsWith(`${name}/`) &&
  !name.startsWith(`${branch}/`);

/** Checks every commit after the base, not only the net diff, since all of them would be published. */
export const checkCommits = (
  { inspector }: Quarantine,
  commit: string,
  signal: AbortSignal,
  scan: ScanSettings = { placeholders: [], waivers: [] },
): Promise<CommitCheck> => inspector.ask("check", commitCheckSchema, commit, lendScan(scan), signal);
