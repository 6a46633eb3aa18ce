/** How often a live run's journal is looked at. */
export const POLL_MS = 500;
/** Of one request. A collector takes 4 MiB by default. */
export const MAX_BATCH_EVENTS = 500;
export const MAX_BATCH_BYTES = 2 ** 20;
/** For one request, with the exporter's own tries. */
export const EXPORT_TIMEOUT_MS = 10_000;
export const BACKOFF_MS = { first: 1000, most: 30_000 };
/** The end of a run does not wait for a request that is older than this. */
export const STALLED_AFTER_MS = 1000;
/** Nor longer than this in all, for a collector that answers. */
export const MAX_CLOSING_MS = 10_000;
/** Parts of runs that are followed at once. Older ones wait. */
export const MAX_FOLLOWED = 300;
