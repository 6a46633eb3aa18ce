/** No server takes a longer header. */
export const MAX_SECRET_BYTES = 16 * 1024;
/** Long enough to unlock a password manager. */
export const SECRET_COMMAND_TIMEOUT_MS = 60_000;

export const CLOCK_CHECK_MS = 10_000;
export const MIN_RENEWAL_WAIT_MS = 500;
/** Between tries for a lent secret that has already expired. */
export const RELEASE_RETRY_MS = 30_000;

export const VAULT_TIMEOUT_MS = 20_000;
/** After a cancel, a request that may have made a lease gets this long to name it. */
export const VAULT_CANCEL_GRACE_MS = 2000;
export const VAULT_RETRY_WAITS_MS = [200, 1000];

/** The longest that every role allows, also when it is assumed from another. */
export const ROLE_SESSION_SECONDS = 3600;
