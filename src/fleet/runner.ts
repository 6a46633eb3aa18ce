import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MayflyError, toMayflyError } from "../base/errors.js";
import { toFollowUp } from "../engine/follow-up/request.js";
import { localRunner } from "../engine/local-runner.js";
import { openTask } from "../engine/open-task.js";
import type { DecisionOptions, ResumeOptions, RunOptions } from "../engine/options.js";
import { cancellation } from "../engine/outcome.js";
import { checkPromptShapes, checkPromptValues } from "../engine/prompt-scan.js";
import { chooseRepository } from "../engine/repository.js";
import type { FleetControl, Runner, Withdrawn } from "../engine/runner.js";
import { hasJournal } from "../journal/chunks.js";
import { refuseIfFrozen } from "../journal/freeze.js";
import { readResult } from "../journal/reader.js";
import type { RunResult } from "../journal/result.js";
import { findRunFolder } from "../journal/run-folders.js";
import { isRunId, newRunId } from "../journal/store.js";
import { whoAmI } from "../journal/writer.js";
import { bareName } from "../spec/fields.js";
import type { Ownership } from "./entry.js";
import { type Fleet, trustedKeys } from "./fleet.js";
import { describeWait, type Following, follow, neverBegan, rejectionStands } from "./follow.js";
import { sendOrder } from "./grants.js";
import { MAX_REMEMBERED_WARNINGS } from "./limits.js";
import { findRollback } from "./log.js";
import { isLocalRun, mirroredUpTo, mirrorOf, pull } from "./mirror.js";
import { type Copies, describeSilence, listWaiting, refreshRecent, resolveRun, stillOpen } from "./refresh.js";
import { urlForFleet } from "./repository.js";
import {
  announce,
  canBeStopped,
  listTickets,
  newTicket,
  type Order,
  type Request,
  runIdFor,
  runOf,
  storeRequest,
} from "./request.js";
import { landmarkOf } from "./rollback.js";
import {
  askToStop,
  clearStop,
  EVERYTHING,
  FROZEN_MESSAGE,
  isAskedToStop,
  readFreeze,
  refuseIfFleetFrozen,
} from "./stops.js";
import { Dispatcher } from "./temporal.js";

const POLL_MS = 250;
/** For a live worker to clear up, on top of the time that it takes for a silent one to be replaced. */
const STOP_PATIENCE_MS = 60_000;

async function orderFor({ config }: Fleet, options: RunOptions): Promise<Order> {
  const { prompt, loop, event, provisioner, identity, alsoAskedBy } = options;
  const task = await openTask(options);
  await checkPromptShapes(config, task.value, prompt);
  await checkPromptValues(config, task.value, prompt);
  const { location, taskPath = options.taskPathInRepository } = await chooseRepository(task, config, options.repo);
  const taskName = /^\w[\w.-]{0,99}$/.test(basename(task.path)) ? basename(task.path) : "mayfly.yaml";
  const given = { taskName, taskPath, repo: urlForFleet(location), prompt, loop, event, provisioner };
  return {
    action: "run",
    task: task.bytes.toString("base64"),
    bounds: options.bounds,
    followUp: options.followUp,
    ...given,
    identity,
    alsoAskedBy,
  };
}

/** Sends runs to workers, and copies what they record into the local home. */
export class FleetRunner implements Runner, FleetControl {
  readonly fleet: FleetControl = this;
  readonly #fleet: Fleet;
  /** A server refreshes again and again, and must not say the same thing each time. */
  readonly #warned = new Set<string>();
  readonly #warn: (line: string) => void;

  constructor(fleet: Fleet, warn: (line: string) => void) {
    this.#fleet = fleet;
    this.#warn = (line) => {
      if (!this.#warned.has(line)) warn(line);
      this.#warned.add(line);
      if (this.#warned.size > MAX_REMEMBERED_WARNINGS) this.#warned.clear();
    };
  }

  async run(options: RunOptions): Promise<RunResult> {
    if (options.continues !== undefined) return this.#followUp(options.continues, options);
    const { store, settings } = this.#fleet;
    const { requestId, queue = settings.queue } = options;
    if (!bareName.safeParse(queue).success || requestId === "" || (options.id !== undefined && !isRunId(options.id))) {
      const remedy =
        "Name a queue with letters, digits, - and _, give a request id some text, and leave a run's id out.";
      throw new MayflyError("bad_arguments", "The queue's name, the request id or the run's id is malformed.", remedy);
    }
    if (options.dirty) {
      const message = "A fleet's worker fetches the repository, so it cannot have your uncommitted work.";
      throw new MayflyError("bad_arguments", message, "Push it to a branch, and name that in repo.base.");
    }
    const [order] = await Promise.all([orderFor(this.#fleet, options), this.#refuseIfFrozen()]);
    const onRepeat = (first: string) =>
      options.onProgress?.(`That request id already stands for run ${first}, so no second run is made.`);
    const id = options.id ?? (requestId === undefined ? newRunId() : await runIdFor(store, requestId, onRepeat));
    if (isLocalRun(this.#fleet, id))
      throw new MayflyError("run_exists", `There is a run ${id} already.`, `See \`mayfly show ${id}\`.`);
    return this.#send(id, { version: 1, queue, order }, options);
  }

  resume(id: string, options: ResumeOptions): Promise<RunResult> {
    const { budget, newImage, provisioner, identity } = options;
    return this.#carryOn(id, { action: "resume", identity, budget, newImage, provisioner }, options);
  }

  approve(id: string, options: DecisionOptions): Promise<RunResult> {
    return this.#decide("approve", id, options);
  }

  reject(id: string, options: DecisionOptions): Promise<RunResult> {
    return this.#decide("reject", id, options);
  }

  refreshForSearch = (): Promise<void> => this.refreshListing("searched");

  async refreshListing(copies: Copies = "summaries"): Promise<void> {
    const { waiting } = await refreshRecent(this.#fleet, this.#warn, copies);
    for (const { id, queue } of waiting) this.#warn(describeWait(id, queue));
  }

  async refresh(reference?: string): Promise<void> {
    const fleet = this.#fleet;
    if (reference === undefined) return this.refreshListing("runs");
    const id = await this.#resolve(reference);
    if (id === undefined) return;
    const position = await pull(fleet, id);
    const silence = describeSilence(fleet, position);
    if (silence) this.#warn(silence);
    const rollback = await findRollback(fleet.store, id, position);
    if (rollback) this.#warn(`${rollback.message} This machine's copy is whole. ${rollback.remedy}`);
    if (hasJournal(mirrorOf(fleet, id).dir)) return;
    const refusal = position.answers[id];
    if (refusal) throw new MayflyError("unknown_run", `Run ${id} was refused: ${refusal.message}`, refusal.remedy);
    const [open] = stillOpen(await listTickets(fleet.store, id), position);
    if (open?.worker)
      throw new MayflyError(
        "wrong_state",
        `The worker ${open.worker} is starting run ${id}.`,
        "Ask again in a moment.",
      );
    if (open && (await isAskedToStop(fleet.store, open.ticket))) throw neverBegan("unknown_run", id);
    const [waiting] = await listWaiting(fleet, open ? [open] : []);
    if (waiting === undefined) return;
    // A request is stored before it is queued, so one that was refused for want of Temporal is in the store too.
    await using dispatcher = await Dispatcher.open(fleet.settings.temporal);
    if (await dispatcher.isOpen(waiting.ticket)) {
      const remedy = `Start \`mayfly worker --queue ${waiting.queue}\`. If one runs, it is full, or its output says what is wrong.`;
      throw new MayflyError("wrong_state", describeWait(id, waiting.queue), remedy);
    }
    if ((await pull(fleet, id)).seq > position.seq) return this.refresh(id);
    throw new MayflyError("unknown_run", `Run ${id} never began, and Temporal does not have it.`, "Send it again.");
  }

  isUnderWay(id: string): boolean {
    const { turn } = mirroredUpTo(this.#fleet, id);
    return turn !== undefined && turn.state !== "over";
  }

  readonly sendOrder: FleetControl["sendOrder"] = (id, order) => sendOrder(this.#fleet, id, order);

  trustedKeys() {
    return trustedKeys(this.#fleet);
  }

  async kill(reference: string): Promise<RunResult | Withdrawn | undefined> {
    const fleet = this.#fleet;
    const id = await this.#resolve(reference);
    const tickets = id === undefined ? [] : await listTickets(fleet.store, id);
    const open = id === undefined ? [] : stillOpen(tickets, await pull(fleet, id));
    if (id === undefined || open.length === 0) return undefined;
    const standing = (await listWaiting(fleet, open)).filter((request) => !canBeStopped(request));
    for (const { ticket } of open)
      if (!standing.some((each) => each.ticket === ticket)) await askToStop(fleet.store, ticket);
    // A worker looks for a stop after it has claimed a run, so one with no claim by now will never start.
    const position = await pull(fleet, id);
    const [held] = stillOpen(tickets, position).filter(({ worker }) => worker !== undefined);
    if (position.turn?.state === "released") {
      await using dispatcher = await Dispatcher.open(fleet.settings.temporal);
      await this.#closeIfDropped(dispatcher, position.turn);
    }
    if (held === undefined && standing.some(({ action }) => action === "reject"))
      throw rejectionStands("wrong_state", id);
    if (held === undefined) return { withdrawn: id };

    if ((await this.#awaitRelease([held.ticket], fleet.settings.takeoverAfterMs + STOP_PATIENCE_MS)).length > 0) {
      const remedy = "The run is marked, so whichever worker next has it stops it. Check that one serves its queue.";
      throw new MayflyError("cleanup_failed", `The worker ${held.worker} does not answer for run ${id}.`, remedy);
    }
    const mirror = mirrorOf(fleet, id);
    return hasJournal(mirror.dir) ? readResult(mirror) : { withdrawn: id };
  }

  async freeze(note: string): Promise<{ stopped: string[]; problems: string[] }> {
    const fleet = this.#fleet;
    const problems: string[] = [];
    const sinceMs = Date.now() - fleet.settings.takeoverAfterMs;
    await askToStop(fleet.store, EVERYTHING, note).catch((error: unknown) => {
      const { code, message, remedy } = toMayflyError(error);
      const advice = "The fleet is not frozen, only this machine: repeat `mayfly freeze`, or stop the workers.";
      throw new MayflyError(code, `${message} ${advice}`, remedy);
    });
    const { pulled, held, waiting } = await refreshRecent(fleet, (line) => problems.push(line));
    const queued = waiting.filter(canBeStopped).map(({ ticket }) => ticket);
    await this.#markStopped(queued);
    const silent = await this.#awaitRelease(held, fleet.settings.takeoverAfterMs + STOP_PATIENCE_MS / 2);
    await this.#markStopped(silent);
    for (const ticket of silent)
      problems.push(
        `The worker of run ${runOf(ticket)} does not answer. It, or the next to have the run, will stop it.`,
      );
    // The marker goes first, so a quick worker's run has ended before it is seen live.
    const wasQuick = (id: string) => {
      const mirror = mirrorOf(fleet, id);
      const { message, endedAt = "" } = hasJournal(mirror.dir) ? readResult(mirror) : {};
      return message === FROZEN_MESSAGE && Date.parse(endedAt) >= sinceMs;
    };
    const stopped = [
      ...[...held, ...queued].filter((ticket) => !silent.includes(ticket)).map(runOf),
      ...pulled.filter(wasQuick),
    ];
    return { stopped: [...new Set(stopped)], problems };
  }

  async liftFreeze(): Promise<boolean> {
    const wasFrozen = (await readFreeze(this.#fleet.store)) !== undefined;
    if (wasFrozen) await clearStop(this.#fleet.store, EVERYTHING);
    return wasFrozen;
  }

  /** These marks outlast a freeze, which may be lifted before any worker has come to these requests. */
  async #markStopped(tickets: readonly string[]): Promise<void> {
    const fleet = this.#fleet;
    for (const ticket of tickets) {
      await askToStop(fleet.store, ticket);
      // The worker that answers a request clears its mark, unless it was quicker than this.
      if (Object.hasOwn((await pull(fleet, runOf(ticket))).answers, ticket)) await clearStop(fleet.store, ticket);
    }
  }

  async #refuseIfFrozen(): Promise<void> {
    refuseIfFrozen(this.#fleet.places.home);
    await refuseIfFleetFrozen(this.#fleet.store);
  }

  async #resolve(reference: string): Promise<string | undefined> {
    const id = await resolveRun(this.#fleet, reference, this.#warn);
    return id === undefined || isLocalRun(this.#fleet, id) ? undefined : id;
  }

  /** Gives the requests that a worker still holds when patience is over. */
  async #awaitRelease(tickets: readonly string[], patienceMs: number): Promise<string[]> {
    const [fleet, startedAt] = [this.#fleet, performance.now()];
    const closing = new Set<string>();
    await using dispatcher = await Dispatcher.open(fleet.settings.temporal);
    for (let held = tickets; ; await sleep(POLL_MS)) {
      const still: string[] = [];
      for (const ticket of held) {
        const { turn } = await pull(fleet, runOf(ticket));
        if (turn?.state !== "held") continue;
        still.push(ticket);
        if (!closing.has(ticket) && (await this.#closeIfDropped(dispatcher, turn))) closing.add(ticket);
      }
      if (still.length === 0 || performance.now() - startedAt >= patienceMs) return still;
      held = still;
    }
  }

  /** If Temporal has dropped the request, no worker would ever come to close the run. */
  async #closeIfDropped(dispatcher: Dispatcher, { ticket, queue }: Ownership): Promise<boolean> {
    if (await dispatcher.isOpen(ticket).catch(() => true)) return false;
    await this.#submit(dispatcher, newTicket(runOf(ticket)), { version: 1, queue, order: { action: "close" } });
    return true;
  }

  /** In the earlier run's queue, whose workers have the secrets and the kind of sandbox that it had. */
  async #followUp(reference: string, options: RunOptions): Promise<RunResult> {
    const id = await this.#resolve(reference);
    if (id === undefined) return localRunner.run(options);
    const followUp = await toFollowUp({ ...options, ...this.#fleet.places, continues: id }, this);
    return this.run({ ...followUp, queue: options.queue ?? mirroredUpTo(this.#fleet, id).turn?.queue });
  }

  #decide(action: "approve" | "reject", id: string, options: DecisionOptions): Promise<RunResult> {
    const { user, machine } = whoAmI();
    const { commit, reason, identity, by = `${user}@${machine}` } = options;
    return this.#carryOn(id, { action, by, identity, commit, reason }, options);
  }

  async #carryOn(
    reference: string,
    order: Order & { action: "resume" | "approve" | "reject" },
    options: ResumeOptions,
  ) {
    const fleet = this.#fleet;
    const id = await this.#resolve(reference);
    if (id === undefined) return localRunner[order.action](reference, options);
    if (options.repo !== undefined)
      throw new MayflyError(
        "bad_arguments",
        "A fleet's run takes no --repo.",
        "Leave it out: workers have their own tokens.",
      );
    if (order.action !== "reject") await this.#refuseIfFrozen();
    await this.refresh(id);
    const folder = findRunFolder(fleet.places.home, id);
    const since = await pull(fleet, id);
    const rollback = await findRollback(fleet.store, id, since);
    if (rollback) throw rollback;
    // A decision that is held back in the store must not count for a later commit.
    const decided = order.action === "approve" && { commit: order.commit ?? readResult(folder).approval?.commit ?? "" };
    // Its own queue, whose workers have the secrets and the kind of sandbox that it began with.
    const queue = since.turn?.queue ?? fleet.settings.queue;
    const request = { version: 1, queue, order: { ...order, ...decided }, after: landmarkOf(since) } as const;
    return this.#send(newTicket(id), request, { ...options, since });
  }

  async #submit(dispatcher: Dispatcher, ticket: string, request: Request): Promise<void> {
    await storeRequest(this.#fleet, ticket, request);
    await dispatcher.enqueue(ticket, request.queue, this.#fleet.settings.takeoverAfterMs);
  }

  async #send(ticket: string, request: Request, following: Following): Promise<RunResult> {
    const { store, settings } = this.#fleet;
    await using dispatcher = await Dispatcher.open(settings.temporal);
    if (following.signal?.aborted) throw cancellation();
    // A key file that cannot be read would otherwise show only once the run is under way.
    trustedKeys(this.#fleet);
    await this.#submit(dispatcher, ticket, request);
    // The request stands by now, and the worker that takes it announces it too.
    await announce(store, ticket).catch(() => {});
    return await follow(
      this.#fleet,
      dispatcher,
      { ticket, queue: request.queue, isStoppable: canBeStopped(request.order) },
      following,
    );
  }
}
