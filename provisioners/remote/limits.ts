export interface LinkTimes {
  /** Between the controller's signs of life. After four without an answer, the link counts as lost. */
  readonly keepaliveMs: number;
  /** A machine that hears nothing for this long ends the sandbox. */
  readonly silenceMs: number;
  readonly connectMs: number;
}
export const LINK_TIMES: LinkTimes = { keepaliveMs: 15_000, silenceMs: 120_000, connectMs: 30_000 };
export const MISSED_KEEPALIVES = 4;

/** What a command on the machine may print. A VM whose sandbox broke out is hostile. */
export const MAX_COMMAND_OUTPUT_BYTES = 1024 * 1024;
export const COMMAND_TIMEOUT_MS = 120_000;
/** So that a transfer whose link dropped silently gives up the image's lock. */
export const TRANSFER_TIMEOUT_MS = 3_600_000;
/** Longer than any run. */
export const UNUSED_IMAGE_DAYS = 30;

/** For each of: the cloud making a VM, its first log-in, cloud-init, and its deletion. */
export const CLOUD_STEP_TIMEOUT_MS = 600_000;
export const CLOUD_POLL_MS = 2000;
/** For a call that fails in a way that may pass. */
export const MAX_API_TRIES = 6;
export const MAX_API_PAGES = 200;
export const MAX_DRIVER_OUTPUT_BYTES = 4 * 1024 * 1024;
