export const MAX_JUDGED_BYTES = 256 * 1024;
/** Words and signs. Parsed, each can take two kilobytes. */
export const MAX_JUDGED_TOKENS = 32_000;
