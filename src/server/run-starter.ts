import { readFileSync } from "node:fs";
import { join } from "node:path";
import { toMayflyError } from "../base/errors.js";
import { formatUsd } from "../base/units.js";
import type { RunOptions } from "../engine/options.js";
import { readHistory } from "../engine/resume/history.js";
import { parseRaises } from "../engine/resume/world.js";
import { DEFAULT_USD } from "../engine/spend-plan.js";
import type { Identity } from "../journal/identity.js";
import { readCurrentResult } from "../journal/recovery.js";
import { requestersOf } from "../journal/requesters.js";
import { isLive, type RunResult } from "../journal/result.js";
import { newRunId } from "../journal/store.js";
import { parseTask } from "../spec/task/file.js";
import { type Asker, requireRole } from "./access/asker.js";
import type { Charge, DailySpend } from "./daily-spend.js";
import { Job, type Jobs, type Work } from "./jobs.js";
import { checked } from "./refusal.js";
import { againSchema, continueSchema, resumeSchema } from "./requests.js";
import type { RunControl } from "./run-control.js";
import { admitRepository, openSentTask } from "./sent-task.js";

export interface Started {
  readonly id: string;
}

interface Launch {
  readonly id: string;
  readonly repository: string | null;
  /** The most that it would spend from here on, and what it has spent. */
  readonly wantedUsd: number;
  readonly spentUsd?: number;
  /** Takes what was set aside for it, if a cap applies. */
  workWith(heldUsd: number | undefined): Work;
}

const isOwner = ({ identity, session }: Asker) => identity === undefined && session?.service === undefined;

async function usdWantedBy(name: string, taskBytes: Buffer, isRecorded: boolean): Promise<number> {
  const { usd = DEFAULT_USD } = (await parseTask(name, taskBytes, { isRecorded })).value.budget ?? {};
  return usd === false ? Infinity : usd;
}

/** Starts and resumes runs for people, within their roles and their day's spend. */
export class RunStarter {
  constructor(
    private readonly control: RunControl,
    private readonly jobs: Jobs,
    private readonly spend: DailySpend,
  ) {}

  async start(asker: Asker, body: unknown, alsoAskedBy?: readonly Identity[]): Promise<Started> {
    const options = { ...(await openSentTask(asker, this.control.options.places, body)), alsoAskedBy };
    return this.#run(asker, options.repo, await usdWantedBy(options.task, options.taskBytes, false), options);
  }

  async runAgain(asker: Asker, earlier: RunResult, body: unknown): Promise<Started> {
    const { repository } = earlier;
    requireRole(asker, "run", repository);
    const { places, runner } = this.control.options;
    const { invocation, taskBytes, ...history } = await readHistory(earlier, places.home, runner.fleet?.trustedKeys());
    const { prompt = history.prompt } = checked(againSchema, body);
    const { task, repo, taskPath } = invocation;
    // The task is still its authors', whoever presses the button.
    const authors = requestersOf(earlier);
    const sent = { repo: repository, task: taskBytes.toString(), prompt, taskPath };
    if (!isOwner(asker)) return this.start(asker, sent, authors.length > 0 ? authors : undefined);
    // The owner's own run may be of a checkout, and is trusted as it would be from their command line.
    const options = { task, taskBytes, repo, prompt, taskPathInRepository: taskPath };
    return this.#run(asker, repository, Infinity, { ...this.control.placesOf(earlier), ...options });
  }

  async continue(asker: Asker, earlier: RunResult, body: unknown): Promise<Started> {
    requireRole(asker, "run", earlier.repository);
    const { prompt } = checked(continueSchema, body);
    if (!isOwner(asker)) await admitRepository(asker, this.control.options.places, earlier.repository ?? "");
    const wantedUsd = await usdWantedBy("task.yaml", readFileSync(join(earlier.dir, "task.yaml")), true);
    // A loop's own config may have secrets that no prompt of a team's member should reach.
    const places = isOwner(asker) ? this.control.placesOf(earlier) : this.control.options.places;
    const options = { ...places, continues: earlier.id, prompt };
    return this.#run(asker, earlier.repository, wantedUsd, options);
  }

  async resume(asker: Asker, stored: RunResult, body: unknown): Promise<Started> {
    const { id, repository, spend, budgets } = await readCurrentResult(stored);
    requireRole(asker, "run", repository);
    const { budget: given = {}, newImage } = checked(resumeSchema, body);
    const asked = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== ""));
    const limitUsd = parseRaises(asked).usd ?? budgets.usd?.limit ?? Infinity;
    const wantedUsd = Math.max(0, limitUsd - spend.usd);
    const workWith = (heldUsd = wantedUsd): Work => {
      const budget = heldUsd < wantedUsd ? { ...asked, usd: spend.usd + heldUsd } : asked;
      const options = { ...this.control.placesOf(stored), identity: asker.identity, budget, newImage };
      return (listeners) => this.control.options.runner.resume(id, { ...options, ...listeners });
    };
    return this.#launch(asker, { id, repository, wantedUsd, spentUsd: spend.usd, workWith });
  }

  /** Of runs that the server stopped following, as when it was restarted. One that may still go on stays charged. */
  async settleAbandoned(): Promise<void> {
    for (const charge of this.spend.listOpen()) {
      const job = this.jobs.find(charge.run);
      if (job === undefined || job.outcome) await this.#settleFromRecord(charge);
    }
  }

  async #settleFromRecord(charge: Charge): Promise<void> {
    try {
      const { state, spend } = await readCurrentResult(await this.control.readRun(charge.run));
      if (!isLive(state) && !this.control.options.runner.fleet?.isUnderWay(charge.run))
        this.spend.settle(charge, spend.usd);
    } catch (error) {
      if (toMayflyError(error).code === "unknown_run") this.spend.settle(charge, 0);
    }
  }

  #run(asker: Asker, repository: string | null, wantedUsd: number, given: RunOptions): Promise<Started> {
    const id = newRunId();
    const workWith = (usd: number | undefined): Work => {
      const repos = asker.repositories("view");
      const isBound = usd !== undefined || !asker.mayEverywhere("view");
      const options = { ...given, id, identity: asker.identity, bounds: isBound ? { usd, repos } : undefined };
      return (listeners) => this.control.options.runner.run({ ...options, ...listeners });
    };
    return this.#launch(asker, { id, repository, wantedUsd, workWith });
  }

  async #launch(asker: Asker, { id, repository, wantedUsd, spentUsd, workWith }: Launch): Promise<Started> {
    await this.settleAbandoned();
    const job = new Job(id, repository, asker.identity?.subject);
    // Nothing is awaited from here until the job is added, so two requests cannot be given the same dollars.
    this.jobs.admit(job);
    const charge = this.spend.hold(asker, repository ?? "", id, wantedUsd, spentUsd);
    this.control.options.log(`${asker.identity?.name ?? "The owner"} asked for run ${id}, on ${repository}.`);
    if (charge && charge.usd < wantedUsd)
      job.tell({ progress: `It may spend ${formatUsd(charge.usd)}, which is what is left of today's cap.` });
    await this.jobs.add(job, workWith(charge?.usd), async (result) => {
      if (charge) await (result ? this.spend.settle(charge, result.spend.usd) : this.#settleFromRecord(charge));
    });
    return { id };
  }
}
