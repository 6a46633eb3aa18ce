/** The bodies that one phase's protocols hold in memory at once, in order to judge them. */
export const MAX_HELD_BYTES = 64 * 1024 * 1024;
