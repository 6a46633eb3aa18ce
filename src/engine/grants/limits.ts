/** How long a held request waits for a person. */
export const ANSWER_WITHIN_MS = 5 * 60_000;
/** How long a request for a denied host waits for the terminal. After one such silence, none waits again. */
export const HOST_ANSWER_WITHIN_MS = 30_000;
export const MAX_HOST_QUESTIONS = 20;
export const MAX_GRANTS = 100;
export const MAX_WAITING_REQUESTS = 16;
/** In a run. Each is a file of its evidence. */
export const MAX_HELD_REQUESTS = 500;
/** A request's head and body as they are shown. An honest relay stays below it. */
export const MAX_HELD_CHARACTERS = 512 * 1024;
export const MAX_ORDER_BYTES = 64 * 1024;
/** For a run's controller to journal an order. */
export const ORDER_PATIENCE_MS = 60_000;
/** In a listing. */
export const MAX_DENIED_HOSTS = 100;
