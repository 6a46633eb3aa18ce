import { MayflyError } from "../../base/errors.js";
import { readResult } from "../../journal/reader.js";
import { requestersOf } from "../../journal/requesters.js";
import type { RunResult } from "../../journal/result.js";
import { findRunFolder } from "../../journal/run-folders.js";
import { type Terms, termsSchema } from "../../journal/terms.js";
import { sameRepository } from "../../policy/repositories.js";
import type { RunOptions } from "../options.js";
import { type Plan, planTask } from "../plan.js";
import { addressOf } from "../repository.js";
import { type History, readHistory } from "../resume/history.js";
import { readPullRequest } from "./pull-request.js";
import { roundOf, toFollowUp } from "./request.js";
import { leftoverOf } from "./source.js";

/** What a follow-up needs until it has begun. From then on its own record has it. */
export interface Earlier {
  readonly run: RunResult;
  readonly history: History;
  /** It may be the same run. */
  readonly lastPublished: RunResult | undefined;
  readonly baseBranch: string | undefined;
  readonly review: string;
  readonly warnings: readonly string[];
}

/** A checkout and its origin's URL are one repository where they have one forge. */
export function isOfRepository(run: RunResult, { repository, forge }: Pick<Plan, "repository" | "forge">): boolean {
  if (forge && run.forge?.host === forge.forge.host && run.forge.repository === forge.path) return true;
  return sameRepository(addressOf(repository.location), run.repository ?? "");
}

/** The signature is what shows that Mayfly made a branch. */
async function readSigned({ places }: Plan, id: string, { replica }: RunOptions) {
  const folder = findRunFolder(places.home, id);
  return { history: await readHistory(folder, places.home, replica?.keys), run: readResult(folder) };
}

function termsOf(histories: readonly (History | undefined)[]): Terms[] {
  const all = histories.flatMap((each) =>
    each?.receipt ? [...(each.receipt.continues?.earlier ?? []), termsSchema.parse(each.receipt)] : [],
  );
  return [...new Map(all.map((terms) => [JSON.stringify(terms), terms])).values()];
}

function refuseUnlessFit(plan: Plan, run: RunResult, published: RunResult | undefined): void {
  const { id, base, workBranch = "" } = run;
  const cannot = (why: string, remedy: string) =>
    new MayflyError("wrong_state", `Cannot continue run ${id}: ${why}.`, remedy);
  if (plan.isReport) throw cannot("its result is a report, not a change", "Start a new run.");
  if (base === null || workBranch === "") throw cannot("it ended before it had its repository", "Start a new run.");
  if (
    !isOfRepository(run, plan) ||
    (published && (published.branch !== workBranch || !isOfRepository(published, plan)))
  )
    throw cannot(
      `it worked on ${run.repository}, not on ${addressOf(plan.repository.location)}`,
      "Leave out --repo, or put repo.url back.",
    );
  if (published?.pullRequest && plan.grant.publish.enabled && !plan.forge?.needs.includes("pull-request"))
    throw cannot(`it has the pull request ${published.pullRequest.url}`, "Put publish.pullRequest back in the task.");
  for (const { value, originOf } of plan.config.ceilings) {
    const prefix = value.publish?.prefix;
    if (prefix && !workBranch.startsWith(prefix))
      throw new MayflyError(
        "above_ceiling",
        `${originOf("publish", "prefix")} now allows only branches under ${prefix}, and not ${workBranch}.`,
        "Start a new run.",
      );
  }
}

/** Plans a run on top of an earlier one's work, and refuses where its pull request is no longer open. */
export async function planFollowUp(given: RunOptions, signal: AbortSignal) {
  const options = given.continues === undefined ? given : await toFollowUp(given);
  const { run: id = "", lastPublished: lastId } = options.followUp ?? {};
  const planned = await planTask(options);
  const earlier = await readSigned(planned, id, options);
  const last = lastId === undefined ? undefined : lastId === id ? earlier : await readSigned(planned, lastId, options);
  const [{ run, history }, lastPublished] = [earlier, last?.run];
  refuseUnlessFit(planned, run, lastPublished);
  const pullRequest = lastPublished?.pullRequest;
  const asked = lastPublished && pullRequest && (await readPullRequest(planned, pullRequest, lastPublished, signal));
  const { base: baseBranch = run.baseBranch, review = "", warnings = [] } = asked ?? {};
  const round = Math.max(roundOf(run), roundOf(lastPublished ?? run)) + 1;
  const plan: Plan = {
    ...planned,
    branch: run.workBranch ?? "",
    continues: {
      run: id,
      round,
      published: lastPublished?.commit ?? undefined,
      pullRequest,
      earlier: termsOf([leftoverOf(run) && history, last?.history]),
    },
    earlier: { run, history, lastPublished, baseBranch, review, warnings },
  };
  const requesters = [...requestersOf(run), ...(lastPublished ? requestersOf(lastPublished) : [])];
  return { plan, options: requesters.length > 0 ? { ...options, alsoAskedBy: requesters } : options };
}
