import { MayflyError, messageOf } from "../base/errors.js";
import { type CheckResult, checkTask } from "../engine/check.js";
import { type Allowed, allowHost, answerRequest, listQuestions, type Questions } from "../engine/grants/index.js";
import { stopRun } from "../engine/kill.js";
import { loadOperator } from "../engine/operator.js";
import { planTask } from "../engine/plan.js";
import type { Withdrawn } from "../engine/runner.js";
import { requireSecondPerson, whyCannotApprove } from "../engine/second-person.js";
import { liftStrikeOf, type Struck, strikeRun } from "../fleet/strikes.js";
import { isFrozen } from "../journal/freeze.js";
import { isSamePerson, requestersOf } from "../journal/requesters.js";
import type { RunResult } from "../journal/result.js";
import { isRunId, type RunFolder } from "../journal/store.js";
import { listLoops, pauseLoop, settleLoop, showLoop, unpauseLoop } from "../loops/index.js";
import { type Frozen, freeze, liftFreeze } from "../ops/freeze.js";
import { type Answer, explainTarget } from "../ops/why.js";
import { resultIfReadable } from "../reports/audit/digest.js";
import { liesOutside } from "../reports/audit/period.js";
import type { RunPage, RunQuery } from "../reports/listing/index.js";
import { computeStats } from "../reports/stats/index.js";
import { type Asker, forbidden, requireEverywhere, requireRole } from "./access/asker.js";
import { SessionActions } from "./access/session-actions.js";
import type { SessionStore } from "./access/session-store.js";
import type { DailySpend } from "./daily-spend.js";
import type { Inbox } from "./hooks/index.js";
import { type Job, type Jobs, type Progress, serverIsStopping } from "./jobs.js";
import { DELIVERIES_IN_A_PAGE, JOB_PATIENCE_MS, RUNS_IN_A_PAGE } from "./limits.js";
import { checked, Refusal } from "./refusal.js";
import {
  allowSchema,
  answerSchema,
  decisionSchema,
  freezeSchema,
  journalsSchema,
  nameSchema,
  reasonSchema,
  whySchema,
} from "./requests.js";
import type { RunControl } from "./run-control.js";
import { queryOf, type RunFilter } from "./run-filter.js";
import type { RunStarter } from "./run-starter.js";
import type { Searches } from "./searches.js";
import { openSentTask } from "./sent-task.js";

export interface Workings {
  readonly control: RunControl;
  readonly starter: RunStarter;
  readonly searches: Searches;
  readonly jobs: Jobs;
  readonly spend: DailySpend;
  readonly sessions: SessionStore;
  readonly inbox: Pick<Inbox, "recent">;
}

type Way = "web page" | "API";

const unknownRun = (reference: string) =>
  new MayflyError("unknown_run", `No run's id starts with "${reference}".`, "List the runs with `mayfly ls`.");

/**
 * All that one asker can see and do, on the page and in the API alike. Each method checks the role itself, and what
 * the asker may not view is answered as if it did not exist.
 */
export class Actions {
  readonly sessions: SessionActions;
  readonly #control: RunControl;

  constructor(
    readonly asker: Asker,
    private readonly workings: Workings,
  ) {
    this.#control = workings.control;
    this.sessions = new SessionActions(asker, workings.sessions, workings.control.options.log);
  }

  mayView = (repository: string | null | undefined): boolean => this.asker.may("view", repository);

  listRuns = (query: RunQuery = {}): Promise<RunPage> => this.#control.listRuns({ ...query, mayView: this.mayView });
  findRuns = (filter: RunFilter): Promise<RunPage> => this.listRuns(queryOf(filter));

  async measureRuns(filter: RunFilter): Promise<ReturnType<typeof computeStats>> {
    return computeStats((await this.listRuns({ ...queryOf(filter), offset: 0, limit: undefined })).runs);
  }

  /** Oldest first: the runs whose journals may hold an event about all of these. */
  async listJournals(given: unknown): Promise<string[]> {
    const { by: startedBy, ...query } = checked(journalsSchema, given);
    const runs = await this.#control.listCandidates({ ...query, startedBy, mayView: this.mayView });
    // The candidates include those that cannot be read, whatever their repository.
    const isVisible = (run: RunFolder) => this.mayView(undefined) || this.mayView(resultIfReadable(run)?.repository);
    return runs.filter((run) => !liesOutside(run, query) && isVisible(run)).map(({ id }) => id);
  }

  async readRun(reference: string): Promise<RunResult> {
    const id = await this.#resolve(reference);
    const job = this.#jobOf(id);
    const result = await this.#control.readRun(id).catch((error: unknown) => {
      if (job && !job.hasBegun && !job.outcome)
        throw new Refusal(409, "wrong_state", `Run ${id} has not begun yet.`, "Ask again in a moment.");
      // Why it cannot be read would tell that it exists.
      throw job || this.asker.mayEverywhere("view") ? error : unknownRun(reference);
    });
    if (!this.mayView(result.repository)) throw unknownRun(reference);
    return result;
  }

  /** Of a run that was started or resumed through this server, since it was last started. */
  async readProgress(reference: string, after: number, signal: AbortSignal): Promise<Progress> {
    const progress = await this.#jobOf(reference)?.readProgress(after, signal);
    return progress ?? { notices: [], next: after, result: await this.readRun(reference) };
  }

  async check(body: unknown): Promise<CheckResult> {
    return checkTask(await openSentTask(this.asker, this.#control.options.places, body));
  }

  async explain(body: unknown): Promise<{ answers: Answer[] }> {
    const { repo, task, taskPath, ...question } = checked(whySchema, body);
    const options = await openSentTask(this.asker, this.#control.options.places, { repo, task, taskPath });
    return { answers: explainTarget((await planTask(options)).grant, question) };
  }

  search = (body: unknown, signal: AbortSignal) => this.workings.searches.search(this.asker, body, signal);

  /** It changes what everyone's agents are told, and could hide a reviewer's reasons from them. */
  async setStruck(reference: string, isStruck: boolean): Promise<Struck> {
    const { places, log } = this.#control.options;
    const { id, repository } = await this.readRun(reference);
    requireRole(this.asker, "administer", repository);
    const [operator, by] = [await loadOperator(places), this.asker.identity?.name ?? "The owner"];
    log(`${by} ${isStruck ? "strikes" : "lifts the strike of"} run ${id}.`);
    return isStruck ? strikeRun(operator, id, by) : liftStrikeOf(operator, id);
  }

  start = (body: unknown) => this.workings.starter.start(this.asker, body);
  runAgain = async (id: string, body: unknown) =>
    this.workings.starter.runAgain(this.asker, await this.readRun(id), body);
  continue = async (id: string, body: unknown) =>
    this.workings.starter.continue(this.asker, await this.readRun(id), body);
  resume = async (id: string, body: unknown) => this.workings.starter.resume(this.asker, await this.readRun(id), body);

  async stop(reference: string): Promise<RunResult | Withdrawn> {
    const { runner, places, log } = this.#control.options;
    const job = this.#jobOf(reference);
    const isWaiting = job !== undefined && !job.hasBegun && !job.outcome;
    const { id, repository } = isWaiting ? job : await this.#findEvenIfQueued(reference);
    requireRole(this.asker, "run", repository);
    log(`${this.asker.identity?.name ?? "The owner"} stops run ${id}.`);
    if (!isWaiting) return stopRun(runner, places.home, id);
    job.stop.abort();
    await job.waitUntil(() => false, JOB_PATIENCE_MS.progress);
    return job.outcome?.result ?? { withdrawn: id };
  }

  /** Nothing if they may. */
  whyNotApprove(result: RunResult): string | undefined {
    const { asker } = this;
    if (asker.may("approve", result.repository)) return whyCannotApprove(result, asker.identity);
    return forbidden(asker, "approve", result.repository ?? "every repository").message;
  }

  /** Whoever asked for a change may also withdraw it. */
  mayReject({ repository, ...asked }: RunResult): boolean {
    const { identity } = this.asker;
    const isOwn = identity !== undefined && requestersOf(asked).some((each) => isSamePerson(each, identity));
    return this.asker.may(isOwn ? "run" : "approve", repository) || this.asker.may("approve", repository);
  }

  async decide(verdict: "approve" | "reject", reference: string, body: unknown, way: Way): Promise<RunResult> {
    const { runner, places, stopping, cancelling: signal, log } = this.#control.options;
    const waiting = await this.readRun(reference);
    if (verdict === "approve" || !this.mayReject(waiting)) requireRole(this.asker, "approve", waiting.repository);
    const { commit, reason, by } = checked(decisionSchema, body);
    const who = this.#signature(by, way);
    if (stopping.aborted) throw serverIsStopping();
    const options = { ...this.#control.placesOf(waiting), ...who, commit, reason, signal };
    const result = await this.workings.jobs.track(runner[verdict](waiting.id, options));
    log(`${this.asker.identity?.name ?? by} chose to ${verdict} run ${result.id}: ${result.reason}.`);
    const loop = this.#control.loopOf(waiting)?.name;
    if (loop) await settleLoop(places, loop, { runner }).catch((error) => log(`Loop ${loop}: ${messageOf(error)}`));
    return result;
  }

  async listQuestions(reference: string): Promise<Questions> {
    return listQuestions(await this.readRun(reference));
  }

  /** Whoever may run could have put the host in a task of their own, as the same ceiling bounds both. */
  mayAllow = ({ repository }: RunResult): boolean =>
    this.asker.may("run", repository) || this.asker.may("approve", repository);

  async allow(reference: string, body: unknown, way: Way = "web page"): Promise<Allowed> {
    const result = await this.readRun(reference);
    if (!this.mayAllow(result)) requireRole(this.asker, "run", result.repository);
    const { by, ...given } = checked(allowSchema, body);
    const options = { ...given, ...this.#signature(by, way) };
    return allowHost(this.#control.options.runner, this.#control.placesOf(result), result.id, options);
  }

  /** To send a held request is an approval, and to refuse it a rejection. */
  async answer(reference: string, body: unknown, way: Way = "web page") {
    const result = await this.readRun(reference);
    if (!this.mayReject(result)) requireRole(this.asker, "approve", result.repository);
    const { by, ...given } = checked(answerSchema, body);
    if (given.allow) {
      requireRole(this.asker, "approve", result.repository);
      requireSecondPerson(result, this.asker.identity);
    }
    const options = { ...given, ...this.#signature(by, way) };
    return answerRequest(this.#control.options.runner, this.#control.placesOf(result), result.id, options);
  }

  listLoops(turns?: number) {
    const all = listLoops(this.#control.options.places, { turns });
    return all.filter((loop) => this.mayView("repository" in loop ? loop.repository : null));
  }

  showLoop(name: string, turns?: number, memoryVersion?: number) {
    const isHidden = !this.asker.mayEverywhere("view") && !this.listLoops(0).some((loop) => loop.name === name);
    if (isHidden) throw new MayflyError("unknown_loop", "There is no such loop.", "List them with `mayfly loop ls`.");
    return showLoop(this.#control.options.places, name, { turns, memoryVersion });
  }

  async pauseLoop(name: string, body: unknown): Promise<void> {
    requireRole(this.asker, "run", this.showLoop(name, 0).repository);
    await pauseLoop(this.#control.options.places, name, checked(reasonSchema, body).reason);
  }

  async unpauseLoop(name: string): Promise<void> {
    requireRole(this.asker, "administer", this.showLoop(name, 0).repository);
    await unpauseLoop(this.#control.options.places, name);
  }

  listDeliveries() {
    requireEverywhere(this.asker, "administer");
    return this.workings.inbox.recent(DELIVERIES_IN_A_PAGE);
  }

  freeze(body: unknown): Promise<Frozen> {
    requireEverywhere(this.asker, "administer");
    const { places, runner, log } = this.#control.options;
    const { reason, sinceMs } = checked(freezeSchema, body);
    log(`${this.asker.identity?.name ?? "The owner"} freezes Mayfly.`);
    return freeze({ ...places, reason, sinceMs, reachFleet: async () => runner.fleet });
  }

  async liftFreeze(): Promise<{ wasFrozen: boolean }> {
    requireEverywhere(this.asker, "administer");
    const { places, runner, log } = this.#control.options;
    const wasFrozen = (await runner.fleet?.liftFreeze()) || isFrozen(places.home);
    liftFreeze(places.home);
    log(`${this.asker.identity?.name ?? "The owner"} lifted the freeze.`);
    return { wasFrozen };
  }

  async describeSelf() {
    await this.workings.starter.settleAbandoned();
    return { ...this.sessions.describeSelf(), today: this.workings.spend.allowancesOf(this.asker) };
  }

  /** Without an identity, `by` is only what the person says, and is recorded with the way that it came. */
  #signature(by: string | undefined, way: Way) {
    const { identity } = this.asker;
    if (identity) return { identity, by: identity.name };
    const { data, error } = nameSchema.safeParse(by);
    if (data === undefined)
      throw new MayflyError("bad_arguments", `by: ${error?.issues[0]?.message}.`, "Correct it and try again.");
    return { by: `${data} (${way})` };
  }

  #jobOf(id: string): Job | undefined {
    const job = this.workings.jobs.find(id);
    return job && this.mayView(job.repository) ? job : undefined;
  }

  /** A fleet's run that waits for a worker has no record, and can still be stopped. */
  async #findEvenIfQueued(reference: string): Promise<Pick<RunResult, "id" | "repository">> {
    const id = await this.#resolve(reference);
    return this.asker.mayEverywhere("run") ? { id, repository: null } : this.readRun(id);
  }

  /** In a team, `last` is the asker's own, so that nobody stops or approves a colleague's run by accident. */
  async #resolve(reference: string): Promise<string> {
    const { identity } = this.asker;
    if (isRunId(reference) || (identity === undefined && this.asker.mayEverywhere("view"))) return reference;
    if (reference === "last") {
      const { runs } = await this.listRuns({ startedBy: identity?.name, limit: RUNS_IN_A_PAGE });
      const own = runs.find(({ startedBy }) => identity === undefined || startedBy === identity.name);
      if (own) return own.id;
      throw new MayflyError("unknown_run", "You have started no run.", "Name one from `mayfly ls`.");
    }
    const { runs } = await this.listRuns();
    const [match, other] = runs.filter(({ id }) => reference !== "" && id.startsWith(reference));
    if (other) throw new MayflyError("unknown_run", `Several runs start with ${reference}.`, "Type more of the id.");
    if (match === undefined) throw unknownRun(reference);
    return match.id;
  }
}
