/** Parsed, a statement can take some hundreds of times its bytes. */
export const MAX_JUDGED_BYTES = 256 * 1024;
