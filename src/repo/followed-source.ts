// Opens a repository for a follow-up: its branch, its base branch, and the history between them.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { MayflyError } from "../base/errors.js";
import { type GitContext, runGit, tryGit } from "./git.js";
import { REPO_LIMITS } from "./limits.js";
import { filesAfter, type Lineage } from "./lineage.js";
import { descendsFrom } from "./moving.js";
import { askerOf } from "./remote-source.js";
import { filesOf, openSource, type Source, type SourceOptions, sourceOf } from "./source.js";
import { baseLimits, type Change, createTreeDiffer } from "./trees.js";

const FETCHED_TIP = "refs/tip";
const MORE_HISTORY = ["--deepen=500", "--unshallow"];

export type Ends = Pick<Lineage, "fork" | "tip" | "target">;

export interface Followed {
  readonly branch: string;
  /** Where the branch is, and the last commit that Mayfly put there. Absent if it has yet to be made. */
  readonly published: { readonly ref: string; readonly commit: string } | undefined;
  readonly baseBranch: string | undefined;
  /** The earlier run's base. */
  readonly earlierBase: string;
  /** Gives the commits to build on, where they are not those that are there now. */
  choose(found: Ends): Ends | Promise<Ends>;
  /** Commits that `choose` may name. */
  readonly needed: readonly string[];
  /** Default: the fork. */
  readonly base?: string | undefined;
}

async function answerOf(git: GitContext, args: readonly string[], signal: AbortSignal) {
  const { ok, stdout } = await tryGit({ gitDir: git.gitDir }, args, { signal });
  return ok ? stdout.toString().trim() : undefined;
}

const START_ANEW = "Start a new run, with repo.base naming the branch to build on.";

/** The base branch if it still exists, and otherwise the earlier base. */
async function openBaseBranch({ baseBranch, earlierBase }: Followed, options: SourceOptions): Promise<Source> {
  try {
    if (baseBranch) return await openSource({ ...options, base: `refs/heads/${baseBranch}` });
  } catch (error) {
    if (!(error instanceof MayflyError && error.code === "bad_repository")) throw error;
  }
  return openSource({ ...options, base: earlierBase });
}

async function findEnds(opened: Source, followed: Followed, options: SourceOptions): Promise<Ends> {
  const { git, commonDir, transport, location, base: target } = opened;
  const { branch, published, earlierBase, needed } = followed;
  const { signal, depth } = options;
  const ask =
    transport && location.kind === "remote" ? askerOf(commonDir, location.url, transport, { signal }) : undefined;
  const url = transport?.url ?? "";
  const find = (revision: string) =>
    answerOf(git, ["rev-parse", "--verify", "--quiet", `${revision}^{commit}`], signal);
  const refs = [`+${opened.baseBranch ? `refs/heads/${opened.baseBranch}` : target}:refs/base`];
  const fetch = async (history: string) =>
    ask?.("fetch", "--quiet", "--no-recurse-submodules", history, "--end-of-options", url, ...refs);
  const deleted = new MayflyError(
    "world_changed",
    `The branch ${branch} has been deleted.`,
    `Restore it. Or: ${START_ANEW}`,
  );
  if (published && ask) {
    const listed = await ask("ls-remote", "--end-of-options", url, published.ref);
    if (!listed.includes(`\t${published.ref}\n`)) throw deleted;
    refs.push(`+${published.ref}:${FETCHED_TIP}`);
    await fetch(depth === "full" ? "--update-shallow" : `--depth=${depth}`);
  }
  const look = async () => {
    const tip = await find(published ? (ask ? FETCHED_TIP : published.ref) : earlierBase);
    if (published && tip === undefined) throw deleted;
    const fork = tip && (await answerOf(git, ["merge-base", tip, target], signal));
    const isKept = !published || (await descendsFrom({ gitDir: git.gitDir }, tip ?? "", published.commit, signal));
    return { tip, fork, isKept, isWhole: isKept && fork && (await Promise.all(needed.map(find))).every(Boolean) };
  };
  let seen = await look();
  if (ask && !published && !seen.tip) refs.push(`+${earlierBase}:${FETCHED_TIP}`);
  for (const history of MORE_HISTORY) {
    if (seen.isWhole || !ask || !existsSync(join(commonDir, "shallow"))) break;
    await fetch(history);
    seen = await look();
  }
  const { tip, fork, isKept } = seen;
  if (tip === undefined)
    throw new MayflyError("world_changed", `The earlier run's base ${earlierBase} is gone.`, START_ANEW);
  // Work that was never published stays on its base. Only a base branch that has gone on from there can be merged.
  if (!published) return { fork: tip, tip, target: fork === tip ? target : tip };
  if (!isKept) {
    const message = `The branch ${branch} has been rewritten: it no longer has ${published.commit.slice(0, 12)}, which Mayfly put there.`;
    throw new MayflyError("world_changed", message, `Mayfly moves only what it made. ${START_ANEW}`);
  }
  if (!fork)
    throw new MayflyError("world_changed", `The branch ${branch} shares no history with its base.`, START_ANEW);
  if (fork === tip)
    throw new MayflyError(
      "world_changed",
      `The branch ${branch} has been merged into ${opened.baseBranch}.`,
      "Start a new run.",
    );
  return { fork, tip, target };
}

export const diffCommits = (source: Source, from: string, to: string): Promise<Change[]> =>
  source.read(async (reader) => {
    const [before, after] = [await reader.readCommit(from), await reader.readCommit(to)];
    return (await createTreeDiffer(reader, baseLimits(REPO_LIMITS))(before.tree, after.tree)).changes;
  });

export async function openFollowedSource(
  followed: Followed,
  options: SourceOptions,
): Promise<Source & { lineage: Lineage }> {
  const opened = await openBaseBranch(followed, options);
  try {
    const ends = await followed.choose(await findEnds(opened, followed, options));
    const { fork, tip, target } = ends;
    const [inherited, incoming] = [await diffCommits(opened, fork, tip), await diffCommits(opened, fork, target)];
    const lineage = { ...ends, inherited, incoming };
    // Git merges only where it sees the fork from both sides.
    const count = ["rev-list", "--count", tip, target, `^${fork}`];
    const distance = Number(await runGit({ gitDir: opened.git.gitDir }, count, { signal: options.signal }));
    const depth = options.depth === "full" ? "full" : options.depth + distance;
    const repository = { ...opened, base: followed.base ?? fork, baseBranch: followed.baseBranch };
    const source = sourceOf(repository, { ...options, depth });
    const later = [inherited, incoming].map((changes) =>
      filesOf(source.read, async () => {
        const listing = await source.listBase();
        return { ...listing, changes: filesAfter(listing, changes) };
      }),
    );
    return { ...source, lineage, later, warnings: async () => [] };
  } catch (error) {
    await opened[Symbol.asyncDispose]();
    throw error;
  }
}
