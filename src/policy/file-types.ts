export interface FileRule {
  readonly glob: string;
  /** Where it was written, such as `mayfly.yaml:20`. */
  readonly origin: string;
}

export interface FileRules {
  /** A path must match a glob of every list; so with no list, all paths do. */
  readonly read: readonly (readonly FileRule[])[];
  readonly write: readonly (readonly FileRule[])[];
  readonly hide: readonly FileRule[];
  readonly protect: readonly FileRule[];
  /** Checked on commits only, and lifted by `unprotect`. */
  readonly defaultProtect: readonly FileRule[];
  readonly unprotect: readonly FileRule[];
  /** Lifts the default hiding of credential files, and no other. Without this key nothing is hidden by default. */
  readonly unhide?: readonly FileRule[] | undefined;
}

/** A decision, and the rules that made it: none where a default did, a whole list where the path is outside it. */
export interface FileExplanation {
  readonly decision: FileDecision;
  readonly key: keyof FileRules;
  readonly rules: readonly FileRule[];
}

/** Paths are from the repository's root, with `/` and no leading slash. */
export interface FilePolicy {
  /** False when every path is readable but for the default hiding. */
  readonly restrictsReading: boolean;
  readonly locksAny: boolean;
  decideRead(path: string): FileDecision;
  decideWrite(path: string): FileDecision;
  explainRead(path: string): FileExplanation;
  explainWrite(path: string): FileExplanation;
  /** Named in `protect`, so it is also made read-only in the sandbox. */
  isLocked(path: string): boolean;
  isUnprotected(path: string): boolean;
  /** Whether a symlink here would stand in for a folder that leads to a protected path. */
  isParentOfProtected(path: string): boolean;
}

export type FileDecision =
  { readonly verdict: "allow" } | { readonly verdict: "deny"; readonly reason: string; readonly suggestion?: string };
