// The engine's way to a run's work. It lies in a bare repository, the quarantine, which only the inspector opens.
import { mkdirSync, mkdtempSync } from "node:fs";
import { join, resolve } from "node:path";
import { withDeadline } from "../base/deadline.js";
import { type CommitCheck, commitCheckSchema } from "./answers.js";
import { filterSource } from "./filter.js";
import { nothing, startInspector } from "./inspector.js";
import { REPO_LIMITS } from "./limits.js";
import { branchOf, isValidBranchName } from "./location.js";
import type { Quarantine, QuarantineOptions } from "./quarantine-types.js";
import { lendScan, type ScanSettings } from "./scanning.js";
import { Staging } from "./staging.js";
import { isBlob } from "./trees.js";

export type { CommitCheck, Violation } from "./answers.js";
export type * from "./quarantine-types.js";
export { createPathMask, isRealSecret, maskCredentials, type ScanOptions, scanText } from "./scanning.js";

const OPENING_MS = 30_000;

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
  const usesLfs = attributes.tracked.some(([, text]) => text.includes("filter=lfs"));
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
    hasExtras:
      usesLfs || baseListing.changes.concat(lineage?.inherited ?? []).some(({ after }) => after && !isBlob(after)),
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
