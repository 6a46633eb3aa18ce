// Where a follow-up starts from.
import { join } from "node:path";
import { MayflyError, toMayflyError } from "../../base/errors.js";
import { acquireLock } from "../../base/lock.js";
import { sha256 } from "../../journal/format.js";
import type { RunResult } from "../../journal/result.js";
import { type Ends, type Followed, openFollowedSource } from "../../repo/followed-source.js";
import type { RepoLocation } from "../../repo/location.js";
import { movedMeanwhile, refuseIfCheckedOut } from "../../repo/moving.js";
import type { Source } from "../../repo/source.js";
import { goesAsFork } from "../forge/ci.js";
import { urlOf } from "../forge/destination.js";
import type { ForgeSession } from "../forge/open.js";
import { refuseUnpushed } from "../forge/unpushed.js";
import { type Plan, sourceOptionsOf } from "../plan.js";
import type { RunRecord } from "../record.js";

/** The work that a run left and did not publish, and the commit that it stands on. */
export function leftoverOf({ commit, branch, base, continues }: RunResult) {
  const from = continues?.ends?.tip ?? base;
  return commit === null || from === null || branch !== null || commit === from ? undefined : { commit, from };
}

export const notBegun = ({ continues }: Plan) =>
  new MayflyError(
    "wrong_state",
    "This follow-up stopped before it had begun.",
    `Run \`mayfly continue ${continues?.run}\` again.`,
  );

/** One at a time in a home, where a loop's turn waits. Between machines, the push's lease decides. */
async function lockBranch(plan: Plan, signal: AbortSignal): Promise<AsyncDisposable> {
  const repository = plan.forge ? `${plan.forge.forge.host}/${plan.forge.path}` : urlOf(plan);
  const busy = new AbortController();
  const message = `Another follow-up is at work on the branch ${plan.branch}.`;
  const onWait = () =>
    busy.abort(
      new MayflyError("wrong_state", message, "Wait for it, and then continue that run: `mayfly ls` shows it."),
    );
  const path = join(plan.places.home, "branch-locks", sha256(`${repository} ${plan.branch}`).slice(0, 32));
  return acquireLock(path, {
    signal: AbortSignal.any([signal, busy.signal]),
    ...(plan.loop === undefined && { onWait }),
  });
}

function whatIsFollowed(run: RunRecord, plan: Plan): Followed {
  const { branch, earlier } = plan;
  const { published: commit, pullRequest, ends: pinned } = run.facts.continues ?? {};
  const ref = pullRequest && goesAsFork(plan.forge) ? `refs/pull/${pullRequest.number}/head` : `refs/heads/${branch}`;
  const published = commit === undefined ? undefined : { ref, commit };
  if (pinned) {
    const choose = ({ tip }: Ends) => {
      if (tip === pinned.tip || run.seenBefore.has("repo.publishing")) return pinned;
      throw movedMeanwhile(branch);
    };
    const { base, baseBranch } = run.facts;
    return {
      branch,
      published,
      baseBranch,
      earlierBase: pinned.fork,
      base: base ?? undefined,
      needed: Object.values(pinned),
      choose,
    };
  }
  if (earlier === undefined) throw notBegun(plan);
  const { base, continues } = earlier.run;
  const before = continues?.ends;
  // Work that has merged the base branch stays with the commit that it merged.
  const merged = leftoverOf(earlier.run) && before && base !== before.fork ? before : undefined;
  // With no work to keep, nothing ties the run to an old base, whose fault may since have been mended.
  const isEmpty = !published && !leftoverOf(earlier.run);
  return {
    branch,
    published,
    baseBranch: earlier.baseBranch,
    earlierBase: before?.fork ?? base ?? "",
    needed: merged ? Object.values(merged) : [],
    choose(found) {
      if (isEmpty) return { ...found, fork: found.target, tip: found.target };
      return merged?.tip === found.tip ? merged : found;
    },
  };
}

export async function openFollowed(
  run: RunRecord,
  plan: Plan,
  forge: ForgeSession | undefined,
  scratch: string,
): Promise<Source> {
  const { signal } = run;
  const isNew = run.facts.continues?.ends === undefined;
  const followed = whatIsFollowed(run, plan);
  const pushes = forge?.plan.needs.includes("push") === true;
  const open = (location: RepoLocation, choose = followed.choose) =>
    openFollowedSource({ ...followed, choose }, { ...sourceOptionsOf(plan, scratch, signal), location });
  const { location } = plan.repository;
  const lock = await lockBranch(plan, signal);
  let source: Awaited<ReturnType<typeof open>> | undefined;
  try {
    // Once a branch is on the forge, that is where people add to it, whatever the checkout has.
    const isOnForge = forge && (forge.plan.needs.includes("fetch") || (pushes && followed.published));
    source = await (isOnForge ? forge.withRemote("fetch", signal, open) : open(location));
    if (source.location.kind === "local" && isNew) {
      if (followed.published) await refuseIfCheckedOut(source.git, plan.branch, "wrong_state");
      if (forge && pushes && !plan.sendsUnpushed) {
        await refuseUnpushed(plan, forge, source, scratch, signal);
        const isTargetPushed = await refuseUnpushed(
          plan,
          forge,
          { ...source, base: source.lineage.target },
          scratch,
          signal,
        ).then(
          () => true,
          (error: unknown) => (toMayflyError(error).code === "unpushed_commits" ? false : Promise.reject(error)),
        );
        // A merge would publish the checkout's own commits.
        if (!isTargetPushed) {
          await source[Symbol.asyncDispose]();
          source = await open(location, async (found) => ({ ...(await followed.choose(found)), target: found.fork }));
        }
      }
    }
    const { base, baseBranch, lineage, [Symbol.asyncDispose]: close } = source;
    const ends = { fork: lineage.fork, tip: lineage.tip, target: lineage.target };
    if (isNew && plan.continues)
      run.record({ type: "run.pinned", base, baseBranch, continues: { ...plan.continues, ends } });
    return {
      ...source,
      async [Symbol.asyncDispose]() {
        await using _lock = lock;
        await close();
      },
    };
  } catch (error) {
    await using _lock = lock;
    await source?.[Symbol.asyncDispose]();
    throw error;
  }
}
