import type { ProvisionerName } from "../../../provisioners/registry.js";
import { MayflyError, toMayflyError } from "../../base/errors.js";
import { isBefore, type Step } from "../../journal/checkpoint.js";
import { refuseIfFrozen } from "../../journal/freeze.js";
import { reopenJournal } from "../../journal/reopen.js";
import type { RunResult } from "../../journal/result.js";
import { findRunFolder, isExec } from "../../journal/run-folders.js";
import type { RunFolder } from "../../journal/store.js";
import { whoAmI } from "../../journal/writer.js";
import { grantedEvent } from "../describe-grant.js";
import { drive } from "../drive.js";
import { personOf } from "../grants/orders.js";
import { planWithGrants } from "../grants/resume.js";
import { refuseIfOfFleet } from "../kill.js";
import { completeRun, loadExport, openingFor } from "../lifecycle.js";
import { loadOperator, type Operator, provisionersOf } from "../operator.js";
import type { DecisionOptions, ResumeOptions } from "../options.js";
import { cancellation } from "../outcome.js";
import { selectFor } from "../plan.js";
import { RunRecord } from "../record.js";
import { requireSecondPerson, withRequester } from "../second-person.js";
import { WHOLE_TASK } from "../steps/index.js";
import { type Action, claimRun, retireReceipt, withdrawBranchReceipt } from "./claim.js";
import { type History, readHistory } from "./history.js";
import { keepImage, parseRaises, planAgain } from "./world.js";

type Options = ResumeOptions & DecisionOptions;

function stepFor(action: Action, last: RunResult, { position: { step }, state }: History): Step {
  if (action !== "resume") return step;
  // A request that expired is asked anew, on a fresh gate.
  if (last.state === "awaiting_approval") return "gate";
  // The ceiling may have come to require approval, which is too late once the branch exists.
  return step === "publish" && !state.seen.has("repo.published") ? "approve" : step;
}

function checkCommit({ approval }: RunResult, { position }: History, wanted: string | undefined): string {
  const commit = approval?.commit ?? "";
  if (commit === position.commit && (wanted === undefined || (wanted.length >= 7 && commit.startsWith(wanted))))
    return commit;
  const message = `The request is for the commit ${position.commit}, not ${wanted ?? commit}.`;
  throw new MayflyError("wrong_state", message, "Look at it again with `mayfly show`.");
}

function decide(run: RunRecord, verdict: "approved" | "rejected", commit: string, options: Options): void {
  const decision = { verdict, ...personOf(options), at: new Date().toISOString() };
  run.record({ type: "approval.decided", commit, decision });
}

/** Checks all that could refuse before it changes anything, and gives the run live. */
async function takeOver(operator: Operator, folder: RunFolder, action: Action, options: Options, signal: AbortSignal) {
  const { home } = operator.places;
  const { replica } = options;
  if (!replica) refuseIfOfFleet(folder);
  if (action !== "reject") refuseIfFrozen(home);
  const raises = parseRaises(options.budget ?? {});
  await using claim = await claimRun(operator, folder, action, signal);
  const { last } = claim;
  const history = await readHistory(folder, home, replica?.keys);
  const step = stepFor(action, last, history);
  const commit = action === "resume" ? undefined : checkCommit(last, history, options.commit);
  if (action === "approve") requireSecondPerson(history.state.facts, options.identity);
  const reopen = () => {
    const opening = openingFor(home, options);
    retireReceipt(folder);
    if (!history.state.seen.has("repo.published")) withdrawBranchReceipt(folder);
    return RunRecord.reopen((observe) => reopenJournal(folder, observe), opening, history.state);
  };
  if (action === "reject") {
    // It ends while the lock is held, as no live state keeps others out meanwhile.
    const exporter = await loadExport(operator, options);
    using run = reopen();
    decide(run, "rejected", commit ?? "", options);
    exporter?.queueExport(operator, folder);
    const message = `A person rejected the change${options.reason ? `: ${options.reason}` : "."}`;
    return { exporter, rejected: run.finish({ reason: "rejected", message }) };
  }

  if (history.invocation.config !== operator.config.path && options.config === undefined) {
    const message = `Run ${folder.id} began under the config ${history.invocation.config}, and this is ${operator.config.path}.`;
    throw new MayflyError("world_changed", message, "Name the one that should apply with --config.");
  }
  const config = { ...operator.config, keptLayers: history.layers };
  const grants = await planWithGrants(
    (widen) => planAgain({ ...operator, config }, last, history, { repo: options.repo, raises }, widen),
    { last, history, isResume: action === "resume" },
    options,
  );
  let { plan } = grants;
  const needsSandbox = isBefore(step, "approve");
  const used = last.provisioner as ProvisionerName;
  // Publishing makes no sandbox, so it works while the engine or the cloud is away.
  const { provisioner } = needsSandbox
    ? await selectFor(plan, { ...options, provisioner: options.provisioner ?? used }, signal)
    : { provisioner: provisionersOf(operator, options)[used] };
  if (plan.grant.sandbox.vmRequiredBy && last.isolation !== "vm") {
    const message = `${plan.grant.sandbox.vmRequiredBy} now requires a VM, and the run's isolation was ${last.isolation}.`;
    throw new MayflyError("above_ceiling", message, "Start a new run.");
  }
  if (needsSandbox && !options.newImage)
    plan = await keepImage(plan, provisioner, last, history, signal, (line) => options.onProgress?.(line));
  signal.throwIfAborted();

  const run = reopen();
  try {
    const { identity, newImage = false } = options;
    // To try an approved commit's push again asks for nothing new.
    const isAsking = action === "resume" && (needsSandbox || !history.position.approved);
    const alsoAskedBy = identity && isAsking ? withRequester(run.facts, identity) : undefined;
    run.record({ type: "run.resumed", ...whoAmI(), identity, alsoAskedBy, action, step, raises, newImage });
    run.record(grantedEvent(plan));
    grants.record(run);
    run.record({ type: "run.pinned", provisioner: provisioner.name, workBranch: plan.branch });
    if (commit !== undefined) decide(run, "approved", commit, options);
    run.checkpoint();
    run.enter(isBefore(step, "check") ? "executing" : "verifying");
    return { run, plan, provisioner };
  } catch (error) {
    run[Symbol.dispose]();
    throw error;
  }
}

async function carryOn(id: string, action: Action, options: Options): Promise<RunResult> {
  const signal = options.signal ?? new AbortController().signal;
  try {
    const operator = await loadOperator(options);
    const folder = options.replica?.folder ?? findRunFolder(operator.places.home, id);
    if (isExec(folder)) {
      throw new MayflyError(
        "wrong_state",
        `Cannot ${action} ${folder.id}: it is an exec or a shell, not a run.`,
        "Start it again.",
      );
    }
    const taken = await takeOver(operator, folder, action, options, signal);
    if (taken.rejected) return (await taken.exporter?.exportRun(operator, taken.rejected, signal)) ?? taken.rejected;
    const { run, plan, provisioner } = taken;
    return await completeRun(operator, run, { signal, work: () => drive(run, plan, provisioner, WHOLE_TASK) });
  } catch (error) {
    throw signal.aborted ? cancellation() : toMayflyError(error);
  }
}

/** Does what is missing of a blocked run. It rejects, having changed nothing, when the run or its world does not allow that. */
export const resumeRun = (id: string, options: ResumeOptions = {}): Promise<RunResult> =>
  carryOn(id, "resume", options);

/** Records the approval of a waiting run's commit, and publishes it. */
export const approveRun = (id: string, options: DecisionOptions = {}): Promise<RunResult> =>
  carryOn(id, "approve", options);

export const rejectRun = (id: string, options: DecisionOptions = {}): Promise<RunResult> =>
  carryOn(id, "reject", options);
