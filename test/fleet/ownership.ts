/** A first worker's hold on a run that it has begun. */
export const heldTurn = (ticket: string) =>
  ({ number: 1, ticket, attempt: 1, worker: "w", queue: "q", lost: 0, hasBegun: true, state: "held" }) as const;
