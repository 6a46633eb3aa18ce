/** Fewer new runs than this are read from their journals quicker than a segment is written. */
export const MIN_UNSAVED_RUNS = 32;
/** Unless they have this many terms between them. */
export const MIN_UNSAVED_TERMS = 5000;
/** A segment is full at either. A run's place in it is stored as one character, so this must stay below 55,000. */
export const MAX_SEGMENT_RUNS = 2048;
export const MAX_SEGMENT_TERMS = 1_000_000;
/** More segments than this that are less than half full are merged. */
export const MAX_SMALL_SEGMENTS = 8;
/** A larger list of terms is read again for each search. */
export const MAX_CACHED_TERMS_BYTES = 256 * 1024;

/** Mayfly notes each ended run that it writes to. A listing also checks this many of the newest, and as many others. */
export const ENDED_RUNS_CHECKED = 250;
/** A folder that changed more recently than this may change again and keep its time. */
export const FOLDER_TIME_SLACK_MS = 2000;

/** A server that lists runs answers its other callers at least this often. */
export const MAX_BLOCKING_MS = 20;
/** A draft of a segment that is this old belongs to a process that died. */
export const ABANDONED_DRAFT_MS = 60 * 60_000;
/** Up to this many whole results are read from their journals quicker than from a large index. */
export const MAX_UNINDEXED_RESULTS = 500;
