/** Of a form or an API call. A webhook's body has its own cap. */
export const MAX_BODY_BYTES = 64 * 1024;
/** Of one that carries a task or a prompt. Each may have 512 KiB, and a form's encoding can triple that. */
export const MAX_TASK_BODY_BYTES = 4 * 2 ** 20;
export const MAX_REASON_CHARACTERS = 2000;
export const MAX_NAME_CHARACTERS = 100;

/** For each port, so that a flood of webhooks on theirs leaves the page alone. */
export const MAX_CONNECTIONS = 512;
/** Of the request line and the headers. */
export const MAX_HEAD_BYTES = 16 * 1024;
/** Requests that wait on one connection for an earlier one to be answered. */
export const MAX_PIPELINED = 16;
export const HEADERS_TIMEOUT_MS = 10_000;
export const REQUEST_TIMEOUT_MS = 30_000;

/** The `server` child counts as hung after 30 seconds of silence. */
export const CHILD_PATIENCE = { tickMs: 2000, silentTicks: 15, abortedTicks: 15 };
/** After each failure of the child in a row. Then it is given up. */
export const RESTART_DELAYS_MS = [100, 500, 2000, 5000, 15_000];
/** A child that lived this long ends the row. */
export const CHILD_STABLE_MS = 5 * 60_000;

export const MAX_LOG_STREAMS = 32;
/** Of a whole team, where each person may have `MAX_LOG_STREAMS`. */
export const MAX_TEAM_LOG_STREAMS = 256;
/** A stream starts this far from the end of each log, and skips ahead when it falls further behind. */
export const MAX_LOG_BACKLOG_BYTES = 256 * 1024;

export const RUNS_IN_A_PAGE = 50;
export const MAX_RUNS_IN_A_REPLY = 1000;
export const TURNS_IN_A_PLOT = 60;
export const TURNS_IN_A_STRIP = 24;
export const DELIVERIES_IN_A_PAGE = 100;

/** No line is shortened, as its end may be what matters. */
export const REVIEW_DIFF_LIMITS = { files: 1000, lines: 20_000, linesInAFile: 20_000, charactersInALine: Infinity };

/** Further loops share the label `other`. */
export const MAX_LOOPS_IN_METRICS = 100;

export const LINK_LIFETIME_MS = 3_600e3;
export const SESSION_LIFETIME_MS = 14 * 86_400e3;
/** A person's groups are read when they log in, so this is how long a change at the provider may take to count. */
export const TEAM_SESSION_LIFETIME_MS = 12 * 3_600e3;
/** One more ends the oldest. */
export const MAX_SESSIONS_OF_A_PERSON = 50;
export const MAX_SERVICE_TOKENS = 500;
export const SERVICE_TOKEN_LIFETIME_MS = { usual: 30 * 86_400e3, most: 365 * 86_400e3 };
/** From leaving for the provider to coming back, and again from then until the command has its token. */
export const LOGIN_LIFETIME_MS = 10 * 60_000;
export const PROVIDER_TIMEOUT_MS = 10_000;

/** That run or wait. */
export const MAX_JOBS_OF_A_PERSON = 20;
export const MAX_SEARCHES = 6;
export const MAX_SEARCHES_OF_A_PERSON = 2;
/** How long a request to start a run waits for the run to begin, and one for its progress waits for news. */
export const JOB_PATIENCE_MS = { start: 5000, progress: 20_000 };
/** The newest of a job's progress is kept, up to this size, and for this long after its end. */
export const MAX_PROGRESS_CHARACTERS = 256 * 1024;
export const PROGRESS_LIFETIME_MS = 10 * 60_000;

/** After each failed try. Then it is given up. */
export const NOTIFY_RETRY_DELAYS_MS = [10e3, 60e3, 300e3, 1_800e3];
export const NOTIFY_TIMEOUT_MS = 10_000;
export const MAX_NOTIFICATIONS_IN_A_ROUND = 10;
/** Nothing older is announced. */
export const NOTIFY_WINDOW_MS = 7 * 86_400e3;
