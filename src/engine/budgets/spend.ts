import { formatUsd, roundUsd } from "../../base/units.js";
import type { Quote, Reservation, Spend } from "../../journal/events/models.js";
import { BudgetExhausted } from "./exhausted.js";

export interface SpendCaps {
  readonly tokens?: number | undefined;
  readonly usd?: number | undefined;
}

type Answer = Reservation | { readonly shortfall: string };

const MEASURES = ["tokens", "usd"] as const;
type Measure = (typeof MEASURES)[number];

/** To a billionth of a dollar, so that sums of prices do not drift. */
const add = (a: Spend, b: Spend, times = 1): Spend => ({
  tokens: a.tokens + b.tokens * times,
  usd: roundUsd(a.usd + b.usd * times),
});

const format = (measure: Measure, amount: number) => (measure === "usd" ? formatUsd(amount) : `${amount} tokens`);

/** A call that is given up on is charged its limit, so a very high one may take only half of the room. */
const outputLimitFor = ({ mostOutput, ampleOutput }: Quote, room: number) =>
  room >= 2 * mostOutput ? mostOutput : Math.min(room, mostOutput, ampleOutput);

/** One run's spend on models. What is spent and what is reserved never add up to more than a cap. */
export class SpendLedger {
  #spent: Spend;
  #exhausted: string | undefined;
  readonly #open = new Set<Reservation>();
  /** In order of arrival, so that small calls cannot starve a large one. */
  readonly #waiting = new Map<(answer: Answer) => void, Quote>();

  constructor(
    readonly caps: SpendCaps,
    private readonly onExhausted: (reason: BudgetExhausted) => void,
    spent: Spend = { tokens: 0, usd: 0 },
  ) {
    this.#spent = spent;
  }

  get spent(): Spend {
    return this.#spent;
  }

  get committed(): Spend {
    return [...this.#open].reduce((sum, { worst }) => add(sum, worst), this.#spent);
  }

  /** Waits while the quote does not fit and other calls are open. Rejects only when the signal aborts. */
  reserve(quote: Quote, signal: AbortSignal): Promise<Answer> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const leave = () => {
        this.#waiting.delete(answer);
        reject(signal.reason);
        this.#admit();
      };
      const answer = (given: Answer) => {
        signal.removeEventListener("abort", leave);
        resolve(given);
      };
      signal.addEventListener("abort", leave, { once: true });
      this.#waiting.set(answer, quote);
      this.#admit();
    });
  }

  #admit(): void {
    for (const [answer, quote] of this.#waiting) {
      const room = Math.min(...MEASURES.map((measure) => this.#roomForOutput(quote, measure)));
      if (this.#exhausted === undefined && room < quote.mostOutput && this.#open.size > 0) return;
      this.#waiting.delete(answer);
      if (this.#exhausted !== undefined) answer({ shortfall: this.#exhausted });
      else if (room >= quote.leastOutput) answer(this.#hold(quote, outputLimitFor(quote, room)));
      else answer({ shortfall: this.#refuse(quote) });
    }
  }

  #roomForOutput({ input, perOutputToken }: Quote, measure: Measure): number {
    const cap = this.caps[measure];
    if (cap === undefined) return Number.POSITIVE_INFINITY;
    const left = cap - add(this.committed, input)[measure];
    if (left < 0) return -1;
    return perOutputToken[measure] === 0 ? Number.POSITIVE_INFINITY : Math.floor(left / perOutputToken[measure]);
  }

  #hold({ input, perOutputToken }: Quote, outputLimit: number): Reservation {
    const reservation: Reservation = {
      worst: add(input, perOutputToken, outputLimit),
      outputLimit,
      settle: (cost) => {
        if (!this.#open.delete(reservation)) return;
        this.#spent = add(this.#spent, cost);
        const passed = MEASURES.find((measure) => this.#spent[measure] > (this.caps[measure] ?? Infinity));
        if (passed) this.#exhaust(`a provider reported more than a call's worst case, and ${this.#describe(passed)}`);
        this.#admit();
      },
    };
    this.#open.add(reservation);
    return reservation;
  }

  #refuse(quote: Quote): string {
    const measure = this.#roomForOutput(quote, "usd") < quote.leastOutput ? "usd" : "tokens";
    const least = add(quote.input, quote.perOutputToken, quote.leastOutput)[measure];
    const shortfall = `the next model call could take ${format(measure, least)}, and ${this.#describe(measure)}`;
    if (!quote.isLoose) this.#exhaust(shortfall);
    return shortfall;
  }

  #describe(measure: Measure): string {
    const cap = format(measure, this.caps[measure] ?? 0);
    return `budget.${measure} is ${cap}, with ${format(measure, this.#spent[measure])} spent`;
  }

  #exhaust(why: string): void {
    if (this.#exhausted !== undefined) return;
    this.#exhausted = why;
    this.onExhausted(new BudgetExhausted(`The run used up its budget: ${why}.`));
  }
}
