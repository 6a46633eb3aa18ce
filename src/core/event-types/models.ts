export interface Spend {
  readonly tokens: number;
  readonly usd: number;
}

/** No token is in two of these. */
export interface TokenCounts {
  readonly input: number;
  readonly cacheRead: number;
  readonly cacheWrite: number;
  readonly cacheWrite1h: number;
  readonly output: number;
}

interface CallFacts extends Spend {
  /** Counts from 1 in each run, and pairs a reservation with its usage. */
  readonly call: number;
  readonly host: string;
  readonly model: string;
  /** The run's spend, with each open call at its worst. The last one stands for a run whose controller was killed. */
  readonly committed: Spend;
}

export type ModelEvent =
  /** A call's worst case, written before the call is forwarded. */
  | (CallFacts & { readonly type: "model.reserved"; readonly outputLoweredTo?: number })
  | (CallFacts & {
      readonly type: "model.usage";
      /** As the provider reported them. */
      readonly parts?: TokenCounts;
      /** Whether the usage could not be read, so that the reservation was charged. */
      readonly estimated: boolean;
      /** No price is known, so `usd` is too low. Never under `budget.usd`. */
      readonly unpriced?: true;
    })
  /** A request that may be billed and is in no total. Never under a cap. */
  | { readonly type: "model.unmetered"; readonly host: string; readonly urlPath: string };
