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
import { pathText } from "../../repo/trees.js";
import { recall } from "../handover.js";
import { type Job, listPaths } from "../job.js";
import { keepMasked } from "../keep-texts.js";
import type { Outcome } from "../outcome.js";
import { recheckSavedWork } from "../resume/recheck.js";
import { maskPaths } from "../scanning.js";
import { describeEnding, writeBrief } from "./brief.js";
import type { Earlier } from "./plan.js";
import { leftoverOf, notBegun } from "./source.js";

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
 * The receipt covers the whole branch, which may change files that this task's agent could not. It names them. A person
 * must approve those that no published run has answered for.
 */
async function noteChangesBeyondPolicy(job: Job, { lastPublished }: Earlier): Promise<void> {
  const { run, plan, source, quarantine } = job;
  const { continues } = run.facts;
  const denied = (quarantine.lineage?.inherited ?? []).filter(
    ({ path }) => quarantine.files.decideWrite(pathText(path)).verdict === "deny",
  );
  if (denied.length === 0 || continues?.published === undefined) return;
  const since = new Set((await diffCommits(source, continues.published, quarantine.start)).map(({ path }) => path));
  const masked = await maskPaths(
    job,
    denied.map(({ path }) => pathText(path)),
  );
  // A loop has a task of its own, so the earlier run's policy may rightly have allowed more.
  const isAnswered = (path: string) =>
    plan.loop !== undefined || lastPublished?.continues?.beyondPolicy?.includes(path);
  const unapproved = masked.filter((path, index) => since.has(denied[index]?.path ?? "") || !isAnswered(path));
  const lists = { beyondPolicy: masked.slice(0, MAX_RESULT_ITEMS), unapproved: unapproved.slice(0, MAX_RESULT_ITEMS) };
  run.record({ type: "run.pinned", continues: { ...continues, ...lists } });
}

/** Gives nothing when the run may go on. */
export async function beginFollowUp(job: Job): Promise<Outcome | undefined> {
  const { run, plan } = job;
  const { earlier } = plan;
  if (run.position.handover.brief !== undefined) return undefined;
  if (earlier === undefined) throw notBegun(plan);
  const { commit, conflicts } = await takeOverWork(job, earlier);
  const leftOut = await maskPaths(job, conflicts);
  run.warn(...earlier.warnings);
  if (leftOut.length > 0)
    run.warn(
      `The branch has moved, and these changes of run ${earlier.run.id} conflict with it, so only that run has them: ${listPaths(leftOut)}.`,
    );
  await noteChangesBeyondPolicy(job, earlier);
  run.record({ type: "repo.saved", commit, dropped: [] });
  const refusal = await recheckSavedWork(job);
  if (refusal) return refusal;
  // Another task may hide files that the earlier agent could read and write about.
  const notes = plan.loop === undefined && recall({ folder: earlier.run, position: earlier.history.position }, "notes");
  if (notes) await keepMasked(job, "notes", notes);
  const ending = plan.loop === undefined && (await describeEnding(earlier.run));
  if (ending) await keepMasked(job, "feedback", ending);
  await keepMasked(job, "brief", writeBrief(job, earlier, leftOut));
  run.checkpoint();
  return undefined;
}
