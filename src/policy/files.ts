import { findDefaultHiding } from "./default-hiding.js";
import type { FileDecision, FileExplanation, FilePolicy, FileRule, FileRules } from "./file-types.js";
import { atAnyDepth, compileGlob, foldPath, leadsThrough } from "./globs.js";

export type * from "./file-types.js";

const ALLOW: FileDecision = { verdict: "allow" };

const denial = (
  key: keyof FileRules,
  rules: readonly FileRule[],
  reason: string,
  suggestion?: string,
): FileExplanation => ({ decision: { verdict: "deny", reason, ...(suggestion && { suggestion }) }, key, rules });

/** Says so where a name matches only because it is bare. */
const ifBare = ({ glob }: FileRule, path: string) =>
  atAnyDepth(glob) === glob || compileGlob(foldPath(glob))(foldPath(path).split("/"))
    ? ""
    : ` at any depth, which ./${glob} would not`;

const asItIs = (text: string) => text;

function exactFinder(rules: readonly FileRule[], widen = asItIs, spell = asItIs) {
  const compiled = rules.map((rule) => ({ rule, matches: compileGlob(widen(spell(rule.glob))) }));
  return (path: string) => {
    if (compiled.length === 0) return undefined;
    const segments = spell(path).split("/");
    return compiled.find(({ matches }) => matches(segments))?.rule;
  };
}

/** Folding can change a name's length and what a class means, so the exact spelling is tried too. */
function foldingFinder(rules: readonly FileRule[], widen = asItIs) {
  const exact = exactFinder(rules, widen);
  const folded = exactFinder(rules, widen, foldPath);
  return (path: string) => exact(path) ?? folded(path);
}

/** `credentialFiles` are hidden by default too: paths that only their contents give away. */
export function compileFilePolicy(rules: FileRules, credentialFiles: readonly string[] = []): FilePolicy {
  const hidden = foldingFinder(rules.hide, atAnyDepth);
  const locked = foldingFinder(rules.protect, atAnyDepth);
  const unhidden = exactFinder(rules.unhide ?? []);
  const protectedByDefault = foldingFinder(rules.defaultProtect);
  const lifted = exactFinder(rules.unprotect);
  const within = (key: "read" | "write") => {
    const finders = rules[key].map((list) => exactFinder(list));
    return (path: string): FileExplanation => {
      const found = finders.map((find) => find(path));
      const missed = rules[key][found.indexOf(undefined)];
      if (missed === undefined) return { decision: ALLOW, key, rules: found.filter((rule) => rule !== undefined) };
      return denial(key, missed, `it is outside files.${key}`, `add ${JSON.stringify(path)} to files.${key}`);
    };
  };
  const readable = within("read");
  const writable = within("write");

  const explainRead = (path: string): FileExplanation => {
    const rule = hidden(path);
    if (rule) return denial("hide", [rule], `${rule.origin} hides ${rule.glob}${ifBare(rule, path)}`);
    const glob = rules.unhide && (credentialFiles.includes(path) ? path : findDefaultHiding(path));
    const read = readable(path);
    if (glob === undefined || unhidden(path) || read.decision.verdict === "deny") return read;
    const suggestion = `add ${JSON.stringify(path)} to files.unhide`;
    return denial("unhide", [{ glob, origin: "the default hiding" }], `${glob} is hidden by default`, suggestion);
  };

  const explainWrite = (path: string): FileExplanation => {
    const read = explainRead(path);
    if (read.decision.verdict === "deny") return read;
    const rule = locked(path);
    if (rule) return denial("protect", [rule], `${rule.origin} protects ${rule.glob}${ifBare(rule, path)}`);
    const byDefault = protectedByDefault(path);
    const lifting = byDefault && lifted(path);
    if (byDefault && !lifting) {
      const suggestion = `add ${JSON.stringify(path)} to files.unprotect`;
      return denial("defaultProtect", [byDefault], `${byDefault.glob} is protected by default`, suggestion);
    }
    const write = writable(path);
    return lifting && write.decision.verdict === "allow" ? { ...write, rules: [...write.rules, lifting] } : write;
  };

  return {
    restrictsReading: rules.hide.length > 0 || rules.read.some((list) => list.every(({ glob }) => glob !== "**")),
    locksAny: rules.protect.length > 0,
    decideRead: (path) => explainRead(path).decision,
    decideWrite: (path) => explainWrite(path).decision,
    explainRead,
    explainWrite,
    isLocked: (path) => locked(path) !== undefined,
    isUnprotected: (path) => lifted(path) !== undefined,
    isParentOfProtected(path) {
      const folder = foldPath(path).split("/");
      return [...rules.protect, ...rules.defaultProtect].some(({ glob }) => leadsThrough(foldPath(glob), folder));
    },
  };
}
