import type { FilePolicy, FileRules } from "../policy/files.js";
import type { Extras } from "./extras/index.js";
import type { Inspector } from "./inspector.js";
import type { RepoLimits } from "./limits.js";
import type { OtherRef } from "./other-refs.js";
import type { Source } from "./source.js";
import type { Staging } from "./staging.js";
import type { RawPath, TreeDiff } from "./trees.js";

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
