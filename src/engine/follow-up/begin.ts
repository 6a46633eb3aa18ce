// A follow-up's first step: it takes over the earlier work, and learns what to tell its agent.
import { existsSync } from "node:fs";
import * as z from "zod";
import { MayflyError } from "../../base/errors.js";
import { isJailed } from "../../jail/spawn.js";
import { MAX_RESULT_ITEMS } from "../../journal/limits.js";
import { quarantinePath } from "../../journal/store.js";
import { idSchema, textsSchema } from "../../repo/answers.js";
import { diffCommits } from "../../repo/followed-source.js";
import { nothing, startInspector } from "../../repo/inspector.js";
import { Refusal } from "../../repo/limits.js";
import { lendScan } from "../../repo/scanning.js";
import { pathText } from "../../repo/trees.js";
import { readHandover } from "../handover.js";
import { type Job, listPaths } from "../job.js";
import { keepMasked } from "../keep-texts.js";
import type { Outcome } from "../outcome.js";
import { recheckSavedWork } from "../resume/recheck.js";
import { maskPaths, scanOptionsOf } from "../scanning.js";
import { describeEnding, writeBrief } from "./brief.js";
import type { Earlier } from "./plan.js";
import { leftoverOf, notBegun } from "./source.js";

/** Stands for a branch that is too large to check. */
const WHOLE_TREE = ".";
const carriedSchema = z.strictObject({ commit: idSchema, conflicts: textsSchema });

async function takeOverWork({ run, plan, quarantine }: Job, earlier: Earlier): Promise<z.output<typeof carriedSchema>> {
  const { id, dir } = earlier.run;
  const leftover = leftoverOf(earlier.run);
  if (leftover === undefined) return { commit: quarantine.start, conflicts: [] };
  const [from, to] = [quarantinePath(dir), quarantinePath(run.folder.dir)];
  if (!existsSync(from))
    throw new MayflyError("world_changed", `The work of run ${id} is no longer kept.`, "Start a new run.");
  // The earlier inspector may have left anything there, so only a jailed process reads it.
  await using copier = startInspector({
    isJailed: isJailed(plan.config),
    cache: plan.places.cache,
    readable: [from],
    writable: [to],
  });
  await copier.ask("copyWork", nothing, from, to, run.signal);
  if (leftover.from === quarantine.start) return { commit: leftover.commit, conflicts: [] };
  const message = `Carry over the work of run ${id}\n\nMayfly-Run: ${plan.id}\n`;
  return await quarantine.inspector.ask(
    "carryOver",
    carriedSchema,
    leftover.from,
    leftover.commit,
    message,
    run.signal,
  );
}

/**
 * The receipt covers the whole branch, which may have changes that this task's agent could not have made. It names them.
 * A person must approve those that no published run has answered for.
 */
async function noteChangesBeyondPolicy(job: Job): Promise<void> {
  const { run, plan, source, quarantine } = job;
  const { continues } = run.facts;
  if (continues?.published === undefined) return;
  const denied = (quarantine.lineage?.inherited ?? [])
    .map(({ path }) => pathText(path))
    .filter((path) => quarantine.files.decideWrite(path).verdict === "deny");
  const faulty = await quarantine.inspector
    .ask("checkInherited", textsSchema, lendScan(scanOptionsOf(job)), run.signal)
    .catch((error: unknown) => (error instanceof Refusal ? [WHOLE_TREE] : Promise.reject(error)));
  const paths = [...new Set([...denied, ...faulty])];
  if (paths.length === 0) return;
  const since = await diffCommits(source, continues.published, quarantine.start);
  const isNew = new Set(since.map(({ path }) => pathText(path)));
  const masked = await maskPaths(job, paths);
  const { beyondPolicy: noted = [], unapproved: waiting = [] } = continues;
  // A loop has a task of its own, so the earlier run's policy may rightly have allowed more.
  const isAnswered = (path: string) =>
    plan.loop !== undefined || (plan.earlier?.lastPublished?.continues?.beyondPolicy ?? noted).includes(path);
  const unapproved = masked.filter((path, index) => isNew.has(paths[index] ?? "") || !isAnswered(path));
  const listOf = (earlier: readonly string[], more: string[]) =>
    [...new Set([...earlier, ...more])].slice(0, MAX_RESULT_ITEMS);
  const lists = { beyondPolicy: listOf(noted, masked), unapproved: listOf(waiting, unapproved) };
  run.record({ type: "run.pinned", continues: { ...continues, ...lists } });
}

/** Gives nothing when the run may go on. */
export async function beginFollowUp(job: Job): Promise<Outcome | undefined> {
  const { run, plan } = job;
  const { earlier } = plan;
  // On a resume too, as the policy may have changed.
  await noteChangesBeyondPolicy(job);
  if (run.position.handover.brief !== undefined) return undefined;
  if (earlier === undefined) throw notBegun(plan);
  const { commit, conflicts } = await takeOverWork(job, earlier);
  const leftOut = await maskPaths(job, conflicts);
  run.warn(...earlier.warnings);
  if (leftOut.length > 0)
    run.warn(
      `The branch has moved, and these changes of run ${earlier.run.id} conflict with it, so only that run has them: ${listPaths(leftOut)}.`,
    );
  run.record({ type: "repo.saved", commit, dropped: [] });
  const refusal = await recheckSavedWork(job);
  if (refusal) return refusal;
  // Another task may hide files that the earlier agent could read and write about.
  const notes =
    plan.loop === undefined && readHandover({ folder: earlier.run, position: earlier.history.position }, "notes");
  if (notes) await keepMasked(job, "notes", notes);
  const ending = plan.loop === undefined && (await describeEnding(earlier.run));
  if (ending) await keepMasked(job, "feedback", ending);
  // Apart from the brief too, so that recall can say whose words they are.
  if (earlier.review) await keepMasked(job, "comments", earlier.review);
  await keepMasked(job, "brief", writeBrief(job, earlier, leftOut));
  run.checkpoint();
  return undefined;
}
