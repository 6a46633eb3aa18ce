import { foldPath } from "../../policy/globs.js";
import { meter } from "../../repo/limits.js";
import type { ObjectReader } from "../../repo/objects.js";
import { type Change, MODE, pathText, type RawPath } from "../../repo/trees.js";
import { isGitFolderName } from "./names.js";
import type { NewCommit, Store } from "./store.js";

/** Linux's own limit. */
const MAX_HOPS = 40;

/** From each symlink's path to its target, which is unknown for a hidden one. */
type Links = ReadonlyMap<RawPath, RawPath | undefined>;
type Step = (amount?: number) => void;

const touchesLink = ({ before, after }: Change) => before?.mode === MODE.symlink || after?.mode === MODE.symlink;

/**
 * Finds the symlinks that each commit makes lead out of the repository or into .git. All are followed anew whenever
 * one changes, because a link that stays inside can change where another leads.
 */
export async function* findEscapingLinks(
  store: Store,
  reader: ObjectReader,
  commits: readonly NewCommit[],
  blobSizes: ReadonlyMap<string, number>,
): AsyncGenerator<{ commit: string; path: RawPath }> {
  if (!commits.some(({ changes, merged }) => changes.some(touchesLink) || merged?.some(touchesLink))) return;
  const { limits } = store;
  const step = meter("steps to follow symlinks", limits.symlinkSteps);
  const advance = async (from: Links, changes: readonly Change[], isReadable: (id: string) => boolean) => {
    step(from.size);
    const links = new Map(from);
    for (const { path, after } of changes.filter(touchesLink)) {
      links.delete(path);
      if (after?.mode !== MODE.symlink) continue;
      const target = isReadable(after.id) ? (await reader.read(after.id, "blob")).toString("latin1") : undefined;
      step(target?.length);
      links.set(path, target);
    }
    return { links, escaping: findEscaping(links, step) };
  };

  const base = await advance(new Map(), store.startListing.changes, (id) => !store.withheld.has(id));
  const states = new Map([[store.start, base]]);
  const fitsAPath = (id: string) => (blobSizes.get(id) ?? Number.POSITIVE_INFINITY) <= limits.pathBytes;
  for (const { id, firstParent, changes, merged = [] } of commits) {
    const before = states.get(firstParent) ?? base;
    const changed = new Set(changes.filter(touchesLink).map(({ path }) => path));
    const given = new Map(merged.filter(touchesLink).map(({ path, after }) => [path, after?.id]));
    const isReadable = (blob: string) =>
      fitsAPath(blob) || ([...given.values()].includes(blob) && !store.withheld.has(blob));
    const after =
      changed.size + given.size === 0 ? before : await advance(before.links, [...merged, ...changes], isReadable);
    states.set(id, after);
    if (after === before) continue;
    for (const path of after.escaping)
      if (changed.has(path) || !(before.escaping.has(path) || given.has(path))) yield { commit: id, path };
  }
}

/** Tries each as Linux would follow it, and as a case-blind file system would. */
function findEscaping(links: Links, step: Step): Set<RawPath> {
  const escaping = new Set<RawPath>();
  for (const spell of [(path: RawPath) => path, (path: RawPath) => foldPath(pathText(path))]) {
    const spelt = new Map<string, RawPath | undefined>();
    for (const [path, target] of links) {
      const key = spell(path);
      // Which of two links with one spelling survives a checkout cannot be known.
      spelt.set(key, spelt.has(key) && spelt.get(key) !== target ? undefined : target);
    }
    for (const path of links.keys()) if (escapes(path, spelt, spell, step)) escaping.add(path);
  }
  return escaping;
}

function escapes(start: RawPath, links: Links, spell: (name: RawPath) => string, step: Step): boolean {
  const ahead = start.split("/").reverse();
  const reached: string[] = [];
  let hops = 0;
  for (let name = ahead.pop(); name !== undefined; name = ahead.pop()) {
    step();
    if (name === "" || name === ".") continue;
    if (name === "..") {
      if (reached.pop() === undefined) return true;
      continue;
    }
    if (isGitFolderName(pathText(name))) return true;
    const here = reached.length === 0 ? spell(name) : `${reached.at(-1)}/${spell(name)}`;
    if (!links.has(here)) {
      reached.push(here);
      continue;
    }
    const target = links.get(here);
    // A backslash or a drive letter means something else on Windows, and a NUL cuts the target short.
    if (!target || ++hops > MAX_HOPS || /^\/|^[a-z]:|[\\\0]/i.test(target)) return true;
    ahead.push(...target.split("/").reverse());
  }
  return false;
}
