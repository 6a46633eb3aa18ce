// Takes what was refused out of the work, so that one bad file costs only itself.
import { MAX_RESULT_ITEMS } from "../journal/limits.js";
import type { Violation } from "../journal/result.js";
import { faultsOf } from "../repo/answers.js";
import { asRefusal } from "../repo/limits.js";
import { type CommitCheck, checkCommits, isRealSecret } from "../repo/quarantine.js";
import { leaveOut } from "../repo/rewriting.js";
import { examine } from "./commits.js";
import type { Job } from "./job.js";
import { maskedFaults } from "./refusals.js";
import { scanOptionsOf } from "./scanning.js";

/** A check lists only so many faults, and a fault can stand behind another. */
const MAX_ROUNDS = 5;

/** Gives nothing where leaving things out does not make it pass. With `ownOnly`, only the last commit may change. */
async function mend(job: Job, tip: string, first: CommitCheck, ownOnly: boolean) {
  const { run, quarantine } = job;
  const left: Violation[] = [];
  let [commit, check] = [tip, first];
  for (let round = 0; faultsOf(check).length > 0; round++) {
    const faults = faultsOf(check);
    const isOwn = check.log.at(-1)?.isOwn && faults.every((fault) => fault.commit === commit);
    if (round === MAX_ROUNDS || faults.some(isRealSecret) || (ownOnly && !isOwn)) return undefined;
    left.push(...(await maskedFaults(job, check)));
    const mended = await leaveOut(quarantine, commit, { faults, only: ownOnly ? commit : undefined }, run.signal).catch(
      asRefusal,
    );
    if (mended instanceof Error || mended === commit) return undefined;
    commit = mended;
    check = await checkCommits(quarantine, commit, run.signal, scanOptionsOf(job));
  }
  return { commit, left };
}

/**
 * Drops the faults of the controller's own commit, and checks what is left. Where nothing would be, a fault that the
 * operator could allow stands, as the run can then be resumed.
 */
export async function mendOwnCommit(job: Job, tip: string, check: CommitCheck): Promise<CommitCheck> {
  const { run, quarantine } = job;
  const mended = await mend(job, tip, check, true);
  if (mended === undefined || (mended.commit === quarantine.start && mended.left.some(({ suggestion }) => suggestion)))
    return check;
  for (const { commit: _, ...fault } of mended.left) run.record({ type: "repo.refused", verdict: "deny", ...fault });
  const dropped = mended.left.map(({ path = ".", reason, suggestion }) => ({
    path,
    reason: suggestion ? `${reason}; to allow it, ${suggestion}` : reason,
  }));
  // A finding can be wrong, so what was taken out is not thrown away.
  run.record({
    type: "repo.mended",
    commit: tip,
    files: check.diff.files,
    dropped: dropped.slice(0, MAX_RESULT_ITEMS),
  });
  return examine(job, mended.commit);
}

/**
 * Only work that passes the check enters a sandbox. Makes the run's work that, and gives what was taken out; or, with
 * the work unchanged, the check that shows a real secret.
 */
export async function mendForNextSandbox(job: Job): Promise<Violation[] | CommitCheck> {
  const { run, quarantine } = job;
  const tip = run.position.commit ?? quarantine.start;
  const check = await examine(job, tip);
  if (faultsOf(check).length === 0) return [];
  if (faultsOf(check).some(isRealSecret)) return check;
  const mended = await mend(job, tip, check, false);
  run.record({ type: "repo.mended", commit: tip, files: check.diff.files, dropped: [] });
  await examine(job, mended?.commit ?? quarantine.start);
  return mended?.left ?? maskedFaults(job, check);
}
