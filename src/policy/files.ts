import { compileGlob, foldPath, leadsThrough } from "./globs.js";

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
}

export type FileDecision =
  { readonly verdict: "allow" } | { readonly verdict: "deny"; readonly reason: string; readonly suggestion?: string };

/** Paths are from the repository's root, with `/` and no leading slash. */
export interface FilePolicy {
  /** False when every path is readable, so that nothing need be withheld. */
  readonly withholdsAnything: boolean;
  decideRead(path: string): FileDecision;
  decideWrite(path: string): FileDecision;
  /** Named in `protect`, so it is also made read-only in the sandbox. */
  isLocked(path: string): boolean;
  /** Whether a symlink here would stand in for a folder that leads to a protected path. */
  isParentOfProtected(path: string): boolean;
}

const ALLOW: FileDecision = { verdict: "allow" };

function exactFinder(rules: readonly FileRule[], spell = (text: string) => text) {
  const compiled = rules.map((rule) => ({ rule, matches: compileGlob(spell(rule.glob)) }));
  return (path: string) => {
    if (compiled.length === 0) return undefined;
    const segments = spell(path).split("/");
    return compiled.find(({ matches }) => matches(segments))?.rule;
  };
}

/** Folding can change a name's length and what a class means, so the exact spelling is tried too. */
function foldingFinder(rules: readonly FileRule[]) {
  const exact = exactFinder(rules);
  const folded = exactFinder(rules, foldPath);
  return (path: string) => exact(path) ?? folded(path);
}

export function compileFilePolicy(rules: FileRules): FilePolicy {
  const hidden = foldingFinder(rules.hide);
  const locked = foldingFinder(rules.protect);
  const protectedByDefault = foldingFinder(rules.defaultProtect);
  const lifted = exactFinder(rules.unprotect);
  const outside = (lists: FileRules["read"], key: string) => {
    const finders = lists.map((list) => exactFinder(list));
    return (path: string): FileDecision =>
      finders.every((find) => find(path))
        ? ALLOW
        : { verdict: "deny", reason: `it is outside ${key}`, suggestion: `add ${JSON.stringify(path)} to ${key}` };
  };
  const readable = outside(rules.read, "files.read");
  const writable = outside(rules.write, "files.write");

  const decideRead = (path: string): FileDecision => {
    const rule = hidden(path);
    return rule ? { verdict: "deny", reason: `${rule.origin} hides ${rule.glob}` } : readable(path);
  };

  return {
    withholdsAnything: rules.hide.length > 0 || rules.read.some((list) => list.every(({ glob }) => glob !== "**")),
    decideRead,
    decideWrite(path) {
      const read = decideRead(path);
      if (read.verdict === "deny") return read;
      const rule = locked(path);
      if (rule) return { verdict: "deny", reason: `${rule.origin} protects ${rule.glob}` };
      const byDefault = protectedByDefault(path);
      if (byDefault && !lifted(path)) {
        const suggestion = `add ${JSON.stringify(path)} to files.unprotect`;
        return { verdict: "deny", reason: `${byDefault.glob} is protected by default`, suggestion };
      }
      return writable(path);
    },
    isLocked: (path) => locked(path) !== undefined,
    isParentOfProtected(path) {
      const folder = foldPath(path).split("/");
      return [...rules.protect, ...rules.defaultProtect].some(({ glob }) => leadsThrough(foldPath(glob), folder));
    },
  };
}
