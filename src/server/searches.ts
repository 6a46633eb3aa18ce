import { planTask } from "../engine/plan.js";
import { findSharedPast } from "../fleet/strikes.js";
import type { SearchResult } from "../ops/search.js";
import type { Reserve } from "../recall/embeddings.js";
import { EMBEDDING_TIME_PER_QUERY_MS } from "../recall/limits.js";
import { STAND_IN_PROMPT } from "../recall/query.js";
import type { Asker } from "./access/asker.js";
import type { DailySpend } from "./daily-spend.js";
import { MAX_SEARCHES, MAX_SEARCHES_OF_A_PERSON } from "./limits.js";
import { checked, Refusal } from "./refusal.js";
import { searchSchema } from "./requests.js";
import type { RunControl } from "./run-control.js";
import { openSentTask } from "./sent-task.js";

/** `mayfly search`, for people. It reads all that the sent task's agent could, so it is only for those who may run that task. */
export class Searches {
  /** Who asked for each that is under way. */
  readonly #askers: (string | undefined)[] = [];

  constructor(
    private readonly control: RunControl,
    private readonly spend: DailySpend,
  ) {}

  async search(asker: Asker, body: unknown, gone: AbortSignal): Promise<SearchResult> {
    const { places, stopping, log } = this.control.options;
    const { query, count, ...sent } = checked(searchSchema, body);
    const options = await openSentTask(asker, places, sent);
    using _place = this.#admit(asker);
    const plan = await planTask({ ...options, prompt: STAND_IN_PROMPT, bounds: { repos: asker.repositories("view") } });
    return await (await import("../ops/search.js")).searchAsTask(plan, {
      query,
      count,
      shared: await findSharedPast(plan),
      reserve: this.#reserveFor(asker, options.repo),
      embeddingTimeMs: EMBEDDING_TIME_PER_QUERY_MS,
      signal: AbortSignal.any([gone, stopping]),
      say: (line) => log(`A search of ${options.repo}: ${line}`),
    });
  }

  /** Each fetches the repository. */
  #admit({ identity }: Asker): Disposable {
    const person = identity?.subject;
    const own = this.#askers.filter((each) => each === person);
    if (own.length >= MAX_SEARCHES_OF_A_PERSON || this.#askers.length >= MAX_SEARCHES)
      throw new Refusal(429, "limit_exceeded", "Too many searches are under way.", "Ask again in a moment.");
    this.#askers.push(person);
    return { [Symbol.dispose]: () => void this.#askers.splice(this.#askers.indexOf(person), 1) };
  }

  #reserveFor(asker: Asker, repository: string): Reserve {
    return async (worst) =>
      this.spend.chargeSearch(asker, repository, worst.usd)
        ? (cost) => this.spend.chargeSearch(asker, repository, cost.usd - worst.usd, { isSpent: true })
        : undefined;
  }
}
