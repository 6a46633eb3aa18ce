// Turns `continue ID` into the options of a new run. It needs only the earlier run's folder, so a fleet's client can do it.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { findPlaces } from "../../base/places.js";
import { readResult } from "../../journal/reader.js";
import { isLive, type RunResult } from "../../journal/result.js";
import { findRunFolder, isExec } from "../../journal/run-folders.js";
import { RunListing } from "../../reports/listing/index.js";
import { triggerEventSchema } from "../../spec/trigger.js";
import { FOLLOW_UP_HEADING } from "../commits.js";
import { readHandover } from "../handover.js";
import type { RunOptions } from "../options.js";
import { readHistory } from "../resume/history.js";
import type { Runner } from "../runner.js";

/** The run that last published this branch, among those that `isWanted` takes to be of the same repository. */
export async function findLastPublished(
  home: string,
  branch: string,
  isWanted: (run: RunResult) => boolean,
  runner?: Runner,
): Promise<RunResult | undefined> {
  await runner?.fleet?.refreshListing();
  const found: RunResult[] = [];
  for (const { id } of (await new RunListing(home).list()).runs.filter((run) => run.branch === branch)) {
    await runner?.refresh(id);
    found.push(readResult(findRunFolder(home, id)));
  }
  // An older run may have been approved or resumed after a newer one.
  return found.filter(isWanted).sort((a, b) => (b.endedAt ?? "~").localeCompare(a.endedAt ?? "~"))[0];
}

export const roundOf = ({ continues }: RunResult): number => continues?.round ?? 0;

function refuseUnlessOver({ id, state }: RunResult, runner: Runner | undefined): void {
  if (!isLive(state) && !runner?.fleet?.isUnderWay(id)) return;
  const remedy = `Wait for it, or stop it with \`mayfly kill ${id}\`. After a crash, run \`mayfly gc\`.`;
  throw new MayflyError("wrong_state", `Cannot continue run ${id}: it has not ended.`, remedy);
}

/** The task is the earlier run's file as it is now, or its recorded copy if there is no such file. */
export async function toFollowUp({ continues = "", ...options }: RunOptions, runner?: Runner): Promise<RunOptions> {
  const request = options.prompt?.trim();
  if (!request)
    throw new MayflyError("bad_arguments", "A follow-up needs a prompt.", "Say what to do next, with --prompt.");
  const home = options.home ?? findPlaces().home;
  await runner?.refresh(continues);
  const folder = findRunFolder(home, continues);
  if (isExec(folder))
    throw new MayflyError("wrong_state", `${folder.id} is an exec or a shell, not a run.`, "Start a run.");
  const earlier = readResult(folder);
  refuseUnlessOver(earlier, runner);
  const { invocation, taskBytes, prompt, position } = await readHistory(folder, home, runner?.fleet?.trustedKeys());
  const isSameRepository = ({ repository }: RunResult) => repository === earlier.repository;
  const last = await findLastPublished(home, earlier.workBranch ?? "", isSameRepository, runner);
  const hasFile = !invocation.pinned && existsSync(invocation.task);
  if (hasFile && !readFileSync(invocation.task).equals(taskBytes))
    options.onProgress?.(
      `${invocation.task} has changed, and applies as it is now. It was ${join(folder.dir, "task.yaml")}.`,
    );
  const event = readHandover({ folder, position }, "event");
  return {
    ...options,
    task: invocation.task,
    taskBytes: hasFile ? undefined : taskBytes,
    taskPathInRepository: invocation.taskPath,
    preset: invocation.preset,
    repo: options.repo ?? invocation.repo,
    prompt: `${prompt.trimEnd()}${FOLLOW_UP_HEADING}${request}`.trimStart(),
    event: event === "" ? undefined : triggerEventSchema.parse(JSON.parse(event)),
    followUp: { run: earlier.id, lastPublished: last?.id },
  };
}
