/** For the first answer, which may include an SSH log-in. */
export const GREETING_TIMEOUT_MS = 15_000;
/** For any later call that moves no image. */
export const CALL_TIMEOUT_MS = 60_000;
/** The private key and the package list that a build prints. */
export const MAX_BUILD_OUTPUT_BYTES = 4 * 1024 * 1024;
export const BUILD_MEMORY_BYTES = 2 * 1024 * 1024 * 1024;
export const BUILD_PROCESSES = 1024;
