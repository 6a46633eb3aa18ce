import { setTimeout as sleep } from "node:timers/promises";
import { deadlineSignal } from "../base/deadline.js";
import { messageOf } from "../base/errors.js";
import { loadOperator } from "../engine/operator.js";
import { readBaseTip } from "../engine/resume/moved-base.js";
import type { RunResult } from "../journal/result.js";
import { BASE_CHECK_MS } from "./page-limits.js";
import type { Risk } from "./review.js";
import type { RunControl } from "./run-control.js";

const unchecked = (why: string): Risk => ({
  tone: "warn",
  title: "Not known whether the base has moved",
  items: [why],
});

/** Asks whether a waiting run's base branch has moved, so that a person knows it before deciding. */
export class BaseChecks {
  /** Each question may cost a forge's token, so a remote's answer is used again for a while. */
  readonly #recent = new Map<string, Promise<Risk | undefined>>();

  constructor(private readonly control: RunControl) {}

  check(result: RunResult): Promise<Risk | undefined> {
    const { id, baseBranch, repository } = result;
    if (baseBranch === undefined) return Promise.resolve(undefined);
    const asking = this.#recent.get(id) ?? this.#ask(result).catch((error: unknown) => unchecked(messageOf(error)));
    if (!this.#recent.has(id)) {
      this.#recent.set(id, asking);
      const lifeMs = repository?.startsWith("/") ? 0 : BASE_CHECK_MS.life;
      void asking.then(() => setTimeout(() => this.#recent.delete(id), lifeMs).unref());
    }
    const late = unchecked("The repository has not answered yet. Load this page again.");
    return Promise.race([asking, sleep(BASE_CHECK_MS.patience, late, { ref: false })]);
  }

  async #ask(result: RunResult): Promise<Risk | undefined> {
    const { runner, cancelling } = this.control.options;
    const operator = await loadOperator(this.control.placesOf(result));
    const signal = deadlineSignal(BASE_CHECK_MS.deadline, cancelling);
    const tip = await readBaseTip(operator, result, runner.fleet?.trustedKeys(), signal);
    if (tip === result.base) return undefined;
    const now = tip ? `is now at ${tip.slice(0, 12)}` : "is gone";
    const items = [`${result.baseBranch} ${now}. This change and its gate are on ${result.base?.slice(0, 12)}.`];
    return { tone: "warn", title: "The base has moved", items };
  }
}
