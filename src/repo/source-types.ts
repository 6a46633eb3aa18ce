import type { UpstreamSettings } from "../spec/grant/access.js";
import type { GitContext } from "./git.js";
import type { Lineage } from "./lineage.js";
import type { RepoLocation } from "./location.js";
import type { ObjectReader } from "./objects.js";
import type { Transport } from "./transport.js";
import type { Entry, RawPath, TreeDiff } from "./trees.js";

export interface SourceOptions {
  readonly location: RepoLocation;
  readonly base?: string | undefined;
  readonly depth: number | "full";
  /** It is wanted without its default branch. */
  readonly isSubmodule?: boolean;
  /** A remote is fetched into a new folder under this one. */
  readonly scratch: string;
  readonly upstream: UpstreamSettings;
  readonly signal: AbortSignal;
}

/** A repository on this machine that holds the base: the user's own, or a fetched copy. */
export interface SourceRepository extends AsyncDisposable {
  readonly base: string;
  readonly baseBranch: string | undefined;
  readonly git: GitContext;
  /** Holds `objects` and `shallow`. */
  readonly commonDir: string;
  /** A partial clone, which fetches the objects that it lacks when they are read. */
  readonly isPartial: boolean;
  readonly transport?: Transport;
  readonly lineage?: Lineage;
}

export interface Source extends SourceRepository {
  readonly location: RepoLocation;
  readonly depth: number | "full";
  readonly isSubmodule: boolean;
  /** The work must not call `listBase` or `readBase`, which wait their turn behind it. */
  read<Value>(work: (reader: ObjectReader) => Promise<Value>): Promise<Value>;
  /** Every file and folder of the base, as additions. */
  listBase(): Promise<TreeDiff>;
  /** The entries of the base's top folder, which are known much sooner. */
  listRoot(): Promise<ReadonlyMap<RawPath, Entry>>;
  /** The contents of the base's files at the paths that are wanted. */
  readBase(isWanted: (path: RawPath) => boolean): Promise<Map<RawPath, Buffer>>;
  /** In a follow-up, the base with the branch's changes, and then with the base branch's. Their settings count too. */
  readonly later?: readonly Files[];
  warnings(): Promise<string[]>;
}

export type Files = Pick<Source, "listBase" | "readBase">;
