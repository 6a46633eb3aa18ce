export const MAX_REQUEST_BYTES = 4 * 1024 * 1024;
/** A reply in JSON, or one event of a stream. */
export const MAX_REPLY_BYTES = 16 * 1024 * 1024;
export const MAX_JSON_DEPTH = 128;
/** Objects, lists and their items in one request. Parsed, each takes far more room than its text. */
export const MAX_JSON_VALUES = 100_000;
/** Of a method, an id, a tool, a prompt or a resource. */
export const MAX_NAME_CHARACTERS = 1024;
/** Resources in one `subscriptions/listen`. */
export const MAX_SUBSCRIPTIONS = 100;
/** Granted tools, over all of a run's servers. */
export const MAX_KNOWN_TOOLS = 2000;
export const MAX_LIST_PAGES = 50;
/** How long the list that was read for one call serves for further calls of that tool. */
export const LIST_REUSE_MS = 1000;
export const LIST_TIMEOUT_MS = 30_000;
/** How long a stream gets to end, once it has brought the list. */
export const STREAM_END_MS = 100;
/** Servers' requests that await the client's answer. The oldest is dropped. */
export const MAX_OPEN_QUESTIONS = 256;
