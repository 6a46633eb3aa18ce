import { formatDuration } from "../core/units.js";
import { BudgetExhausted } from "./exhausted.js";

/** Runs from the moment that it is made. */
export class TimeBudget implements Disposable {
  #leftMs: number;
  #since = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly limitMs: number,
    private readonly onExhausted: (reason: BudgetExhausted) => void,
  ) {
    this.#leftMs = limitMs;
    this.#start();
  }

  /** Stops the clock for work that is not the task's doing, such as an image build. */
  async excluding<Value>(work: () => Promise<Value>): Promise<Value> {
    clearTimeout(this.#timer);
    this.#leftMs -= performance.now() - this.#since;
    try {
      return await work();
    } finally {
      this.#start();
    }
  }

  [Symbol.dispose](): void {
    clearTimeout(this.#timer);
  }

  #start(): void {
    const message = `The run used up budget.time, which is ${formatDuration(this.limitMs)}.`;
    this.#since = performance.now();
    this.#timer = setTimeout(() => this.onExhausted(new BudgetExhausted(message)), Math.max(0, this.#leftMs));
  }
}
