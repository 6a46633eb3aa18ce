const GIB = 1024 ** 3;

export const DEFAULT_CACHE_BYTES = 10 * GIB;
/** Or the size of the whole cache, if that is less. */
export const MAX_ENTRY_BYTES = 4 * GIB;
/** A draft that has not grown for this long belongs to a controller that died. */
export const ABANDONED_DRAFT_MS = 60 * 60_000;
