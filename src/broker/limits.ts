/** No server takes a longer header. */
export const MAX_SECRET_BYTES = 16 * 1024;
/** Long enough to unlock a password manager. */
export const SECRET_COMMAND_TIMEOUT_MS = 60_000;
