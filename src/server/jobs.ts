// The runs that people start and resume through the server. They go on whether or not anyone follows them.
import { EventEmitter, once } from "node:events";
import { type ErrorReport, toMayflyError } from "../base/errors.js";
import type { RunListeners } from "../engine/options.js";
import { cancellation } from "../engine/outcome.js";
import type { JournalEvent } from "../journal/format.js";
import type { LoggedPhase } from "../journal/logs.js";
import type { RunResult } from "../journal/result.js";
import { JOB_PATIENCE_MS, MAX_JOBS_OF_A_PERSON, MAX_PROGRESS_CHARACTERS, PROGRESS_LIFETIME_MS } from "./limits.js";
import { Refusal } from "./refusal.js";

/** What a run's listeners were told. */
export type Notice =
  | { readonly progress: string }
  | { readonly stage: Parameters<Required<RunListeners>["onStage"]>[0] }
  | { readonly event: JournalEvent }
  | { readonly phase: LoggedPhase; readonly output: string };

export interface Progress {
  readonly notices: readonly Notice[];
  /** The `after` of the next request. */
  readonly next: number;
  readonly result?: RunResult;
  /** Why it was refused. */
  readonly error?: ErrorReport;
}

export type Work = (options: RunListeners & { readonly signal: AbortSignal }) => Promise<RunResult>;

/** Most events are a trace of what was allowed, which the journal has and no person follows. */
const isNews = (event: JournalEvent) =>
  "verdict" in event ? event.verdict !== "allow" : ["run.started", "run.resumed"].includes(event.type);

export class Job {
  hasBegun = false;
  outcome: Pick<Progress, "result" | "error"> | undefined;
  readonly stop = new AbortController();
  readonly #news = new EventEmitter().setMaxListeners(0);
  readonly #kept: { readonly notice: Notice; readonly size: number }[] = [];
  #keptSize = 0;
  #count = 0;

  constructor(
    readonly id: string,
    readonly repository: string | null,
    readonly person: string | undefined,
  ) {}

  listeners(): RunListeners {
    const decoder = new TextDecoder();
    return {
      onProgress: (progress) => this.tell({ progress }),
      onStage: (stage) => this.tell({ stage }),
      onOutput: (phase, bytes) => this.tell({ phase, output: decoder.decode(bytes, { stream: true }) }),
      onEvent: (event) => {
        if (event.type === "run.state") this.hasBegun = true;
        if (isNews(event)) this.tell({ event });
        else this.#news.emit("event");
      },
    };
  }

  tell(notice: Notice): void {
    const size = JSON.stringify(notice).length;
    this.#kept.push({ notice, size });
    this.#keptSize += size;
    while (this.#keptSize > MAX_PROGRESS_CHARACTERS) this.#keptSize -= this.#kept.shift()?.size ?? 0;
    this.#count++;
    this.#news.emit("event");
  }

  end(outcome: Job["outcome"]): void {
    this.outcome = outcome;
    this.#news.emit("event");
  }

  /** Gives up in silence after this long. */
  async waitUntil(isDone: () => boolean, patienceMs: number, signal?: AbortSignal): Promise<void> {
    const over = new AbortController();
    const giveUp = () => over.abort();
    const timer = setTimeout(giveUp, patienceMs);
    signal?.addEventListener("abort", giveUp, { signal: over.signal });
    while (!isDone() && this.outcome === undefined && !over.signal.aborted)
      await once(this.#news, "event", { signal: over.signal }).catch(() => {});
    clearTimeout(timer);
    giveUp();
  }

  async readProgress(after: number, signal: AbortSignal): Promise<Progress> {
    await this.waitUntil(() => this.#count > after, JOB_PATIENCE_MS.progress, signal);
    const dropped = this.#count - this.#kept.length;
    const gap = after < dropped ? [{ progress: `Some output is left out here; see \`mayfly logs ${this.id}\`.` }] : [];
    const notices = this.#kept.slice(Math.max(0, after - dropped)).map(({ notice }) => notice);
    return { notices: [...gap, ...notices], next: this.#count, ...this.outcome };
  }
}

export interface JobsOptions {
  readonly concurrency: number;
  /** Once aborted, nothing more begins. */
  readonly stopping: AbortSignal;
  readonly cancelling: AbortSignal;
  log(line: string): void;
}

export const serverIsStopping = (): Refusal =>
  new Refusal(503, "serve_failed", "The server is stopping.", "Try again once it is back.");

export class Jobs {
  readonly #jobs = new Map<string, Job>();
  readonly #underWay = new Set<Promise<unknown>>();
  readonly #waiting: (() => void)[] = [];
  #running = 0;

  constructor(private readonly options: JobsOptions) {
    options.stopping.addEventListener("abort", () => this.#advance());
  }

  find = (id: string): Job | undefined => this.#jobs.get(id);

  /** Throws unless `add` may follow. */
  admit({ id, person }: Job): void {
    if (this.options.stopping.aborted) throw serverIsStopping();
    const open = [...this.#jobs.values()].filter(({ outcome }) => outcome === undefined);
    if (open.some((job) => job.id === id))
      throw new Refusal(409, "wrong_state", `Run ${id} is under way.`, `Follow it with \`mayfly logs ${id} -f\`.`);
    if (open.filter((job) => job.person === person).length < MAX_JOBS_OF_A_PERSON) return;
    const message = `You have ${MAX_JOBS_OF_A_PERSON} runs that run or wait.`;
    throw new Refusal(429, "limit_exceeded", message, "Wait for one to end.");
  }

  /** Resolves once the run has begun or is seen to wait, and rejects if it is refused before then. */
  async add(job: Job, work: Work, onEnd: (result: RunResult | undefined) => Promise<void>): Promise<void> {
    this.#jobs.set(job.id, job);
    const mustWait = this.#running >= this.options.concurrency;
    let refusal: unknown;
    const ending = this.#run(job, work)
      .then(
        (result) => ({ result }),
        (error: unknown) => {
          refusal = error;
          return { error: (error instanceof Refusal ? error : toMayflyError(error)).toJSON() };
        },
      )
      .then(async (outcome: NonNullable<Job["outcome"]>) => {
        const { log } = this.options;
        await onEnd(outcome.result).catch((error: unknown) => log(`Run ${job.id}: ${toMayflyError(error).message}`));
        log(`Run ${job.id}: ${outcome.result?.reason ?? `refused. ${outcome.error?.message}`}`);
        job.end(outcome);
        setTimeout(() => this.find(job.id) === job && this.#jobs.delete(job.id), PROGRESS_LIFETIME_MS).unref();
      });
    void this.track(ending);
    if (mustWait) return job.tell({ progress: `Run ${job.id} waits for another to end.` });
    await job.waitUntil(() => job.hasBegun, JOB_PATIENCE_MS.start);
    if (job.outcome?.error) throw refusal;
  }

  /** Makes the drain wait for this too. */
  track<Value>(work: Promise<Value>): Promise<Value> {
    this.#underWay.add(work);
    return work.finally(() => this.#underWay.delete(work));
  }

  async drain(): Promise<void> {
    await Promise.allSettled(this.#underWay);
  }

  async #run(job: Job, work: Work): Promise<RunResult> {
    const { stopping, cancelling } = this.options;
    const { signal } = job.stop;
    const cancel = () => job.stop.abort();
    cancelling.addEventListener("abort", cancel);
    await new Promise<void>((resolve) => {
      const begin = () => {
        signal.removeEventListener("abort", leave);
        this.#running++;
        resolve();
      };
      const leave = () => this.#waiting.splice(this.#waiting.indexOf(begin), 1)[0]?.();
      signal.addEventListener("abort", leave);
      this.#waiting.push(begin);
      this.#advance();
    });
    try {
      if (signal.aborted) throw cancellation(`Run ${job.id} was cancelled while it waited.`);
      if (stopping.aborted) throw serverIsStopping();
      return await work({ ...job.listeners(), signal });
    } finally {
      cancelling.removeEventListener("abort", cancel);
      this.#running--;
      this.#advance();
    }
  }

  #advance(): void {
    const { concurrency, stopping } = this.options;
    while (this.#waiting.length > 0 && (this.#running < concurrency || stopping.aborted)) this.#waiting.shift()?.();
  }
}
