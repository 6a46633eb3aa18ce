/** Of the files' bytes in one entry of a run's log. A larger change takes several. */
export const MAX_ENTRY_PAYLOAD_BYTES = 8 * 2 ** 20;
/** Of a whole entry, packed or not. */
export const MAX_ENTRY_BYTES = 16 * 2 ** 20;
export const MAX_ENTRY_CHANGES = 2000;
/** Stages and progress lines wait for the next entry. More than this many are not shown to whoever watches. */
export const MAX_ENTRY_NOTICES = 200;
export const MAX_NOTICE_CHARS = 2000;
export const MAX_REQUEST_BYTES = 8 * 2 ** 20;
/** An older request is not begun, as Temporal may have forgotten that it was served before. */
export const MAX_REQUEST_AGE_MS = 3 * 86_400e3;
export const MAX_LISTED_KEYS = 1_000_000;
/** Past this, a server may repeat one. */
export const MAX_REMEMBERED_WARNINGS = 100_000;
/** A run that has lost this many workers may be what kills them, so it is left for a person to resume. */
export const MAX_LOST_WORKERS = 3;

/** How long a change waits to be stored, unless an outside effect needs it there sooner. */
export const MIRROR_EVERY_MS = 2000;
/** A quiet run writes all the same, which dates its time budget and tells its worker if the run has moved. */
export const MAX_QUIET_MS = 10_000;
export const STORE_TIMEOUT_MS = 30_000;
export const TEMPORAL_TIMEOUT_MS = 10_000;
