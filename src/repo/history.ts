import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { errnoOf } from "../base/errors.js";
import { together } from "../base/together.js";
import { compileFilePolicy, type FilePolicy, type FileRules } from "../policy/files.js";
import { REPO_LIMITS } from "./limits.js";
import { branchOf } from "./location.js";
import { idOf, parseCommit } from "./objects.js";
import { listOtherRefs, type OtherRef } from "./other-refs.js";
import { readVersions, type Source } from "./source.js";
import { baseLimits, createTreeDiffer, isBlob, objectsIn, pathText, type RawPath, type TreeDiff } from "./trees.js";
import type { Withholding } from "./withholding.js";

export const REGISTRY_SETTINGS = /(^|\/)\.(npmrc|yarnrc(\.yml)?)$/;
/** A value that is written out, where most such files name a variable. */
export const LITERAL_LOGIN =
  /(_authToken|_auth|_password|npmAuthToken|npmAuthIdent)["']?[ \t]*[=: ][ \t]*["']?[^\s"'$]/;

/** Its id says all that there is to know, and an agent must be able to add an empty file. */
const EMPTY_BLOB = idOf({ type: "blob", content: Buffer.alloc(0) });

/** The commits that a sandbox is given. */
export interface History {
  /** Each commit's tree, and the tree of the child that led to it. The base is first. */
  readonly commits: ReadonlyMap<string, { readonly tree: string; readonly childTree: string | undefined }>;
  /** Those whose parents are cut off. */
  readonly shallow: readonly string[];
  /** Only those whose commits are given. */
  readonly refs: readonly OtherRef[];
}

/** Reads the commits themselves, so that no graft or replacement applies. */
async function readHistory(source: Source, signal: AbortSignal): Promise<History> {
  const cutOff = await readFile(join(source.commonDir, "shallow"), "utf8").then(
    (text) => new Set(text.split("\n")),
    (error: unknown) => (errnoOf(error) === "ENOENT" ? new Set<string>() : Promise.reject(error)),
  );
  const commits = new Map<string, { tree: string; childTree: string | undefined }>();
  const shallow: string[] = [];
  const walkFrom = (tip: string, tipsChild?: string) =>
    source.read(async (reader) => {
      let generation = new Map([[tip, tipsChild]]);
      for (let depth = 1; generation.size > 0; depth++) {
        const older = new Map<string, string>();
        reader.request(generation.keys());
        for (const [id, childTree] of generation) {
          const { tree, parents } = parseCommit(id, await reader.next("commit"));
          commits.set(id, { tree, childTree });
          const unseen = parents.filter((parent) => !commits.has(parent) && !generation.has(parent));
          if (unseen.length > 0 && (depth === source.depth || cutOff.has(id))) shallow.push(id);
          else for (const parent of unseen) older.set(parent, tree);
        }
        generation = older;
      }
    });
  const [refs] = await together(listOtherRefs(source, signal), walkFrom(source.base));
  const { tip, target } = source.lineage ?? {};
  for (const id of [tip, target, refs.find(({ ref }) => branchOf(ref))?.id])
    if (id && !commits.has(id)) await walkFrom(id, commits.get(source.base)?.tree);
  return { commits, shallow, refs: refs.filter(({ commit }) => commits.has(commit)) };
}

async function planWithholding(
  source: Source,
  { history, files, signal }: { history: History; files: FilePolicy; signal: AbortSignal },
): Promise<Withholding> {
  const inHistory = new Map<string, RawPath>();
  const hiddenAt = new Map<string, RawPath>();
  const hiddenPaths = new Set<RawPath>();
  const settings = new Set<string>();
  const note = ({ changes }: TreeDiff) => {
    for (const { path, after } of changes) {
      if (!isBlob(after)) continue;
      if (/(^|\/)\.git(attributes|modules)$/i.test(path)) settings.add(after.id);
      if (files.decideRead(pathText(path)).verdict === "allow") continue;
      hiddenPaths.add(path);
      if (after.id !== EMPTY_BLOB && !hiddenAt.has(after.id)) hiddenAt.set(after.id, path);
    }
  };
  const base = await source.listBase();
  note(base);
  const hiddenInBase = new Map(hiddenAt);
  const hiddenByDefault = [...hiddenPaths].filter((path) => files.explainRead(pathText(path)).key === "unhide");
  await source.read(async (reader) => {
    const diffTrees = createTreeDiffer(reader, baseLimits(REPO_LIMITS));
    for (const { tree, childTree } of history.commits.values()) {
      if (childTree === undefined) continue;
      const diff = await diffTrees(childTree, tree);
      note(diff);
      for (const [id, path] of objectsIn(diff)) inHistory.set(id, path);
    }
  });

  if (hiddenPaths.size === 0 && !source.isPartial)
    return {
      listGiven: () => [],
      withheld: new Set(),
      withheldSettings: [],
      hiddenPaths,
      hiddenByDefault,
      warnings: [],
    };
  const found = { history, base, inHistory, hiddenAt, hiddenInBase, hiddenPaths, hiddenByDefault, settings };
  return (await import("./withholding.js")).withhold(source, found, signal);
}

/** Settings that installs need, and that are hidden only where they hold a login. */
async function findCredentialFiles(source: Source): Promise<string[]> {
  const settings = await readVersions(source, (path) => REGISTRY_SETTINGS.test(path));
  return [...new Set(settings.flatMap(([path, text]) => (LITERAL_LOGIN.test(`${text}`) ? pathText(path) : [])))];
}

/** Which commits a sandbox is given, and what is kept out of them. A submodule lies `within` a folder, slash and all. */
export async function planHiding(source: Source, rules: FileRules, signal: AbortSignal, within = "") {
  const [history, found] = await together(readHistory(source, signal), findCredentialFiles(source));
  const credentialFiles = found.map((path) => within + path);
  const whole = compileFilePolicy(rules, credentialFiles);
  const files: FilePolicy = {
    ...whole,
    decideRead: (path) => whole.decideRead(within + path),
    explainRead: (path) => whole.explainRead(within + path),
  };
  const withholding = await planWithholding(source, { history, files, signal });
  return { history, files, credentialFiles, withholding };
}
