import type { Spend } from "../../core/event-types/models.js";

/** The worst that a call can cost, for any output limit from the least that is useful to the one asked for. */
export interface Quote {
  readonly input: Spend;
  readonly perOutputToken: Spend;
  readonly leastOutput: number;
  readonly mostOutput: number;
  /** The input's bound may be far above its cost, so the run goes on if this does not fit. */
  readonly isLoose: boolean;
}

export interface Reservation {
  readonly worst: Spend;
  readonly outputLimit: number;
  settle(cost: Spend): void;
}

/** What the meter needs of a run's budget. */
export interface Ledger {
  readonly caps: { readonly tokens?: number | undefined; readonly usd?: number | undefined };
  /** What is spent, with each open reservation. */
  readonly committed: Spend;
  /** May wait for open calls. With a shortfall, it has ended the run unless the quote was loose. */
  reserve(quote: Quote, signal: AbortSignal): Promise<Reservation | { readonly shortfall: string }>;
}

export const isCapped = ({ caps }: Ledger): boolean => caps.tokens !== undefined || caps.usd !== undefined;
