/** Stops waiting for the work, which the caller must then end, at the deadline or when the signal aborts. */
export function withDeadline<T>(
  work: Promise<T>,
  deadlineMs: number,
  late: () => Error,
  signal?: AbortSignal,
): Promise<T> {
  const { promise, stop } = expiry(deadlineMs, late, signal);
  return Promise.race([promise, work]).finally(stop);
}

function expiry(deadlineMs: number, late: () => Error, signal: AbortSignal | undefined) {
  let stop = () => {};
  const promise = new Promise<never>((_, reject) => {
    signal?.throwIfAborted();
    const timer = setTimeout(() => reject(late()), deadlineMs);
    const abort = () => reject(signal?.reason);
    signal?.addEventListener("abort", abort);
    stop = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", abort);
    };
  });
  return { promise, stop };
}
