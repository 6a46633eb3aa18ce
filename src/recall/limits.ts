// docs/reference/recall.md states these.

export const MAX_QUERY_CHARACTERS = 500;
/** What a sandbox may send for one query, whatever its script. */
export const MAX_REQUEST_BYTES = 4096;
export const MAX_QUERIES_PER_MINUTE = 60;
export const MAX_OPEN_QUERIES = 16;
export const REQUEST_TIMEOUT_MS = 30_000;
export const DEFAULT_HITS = 5;
export const MAX_HITS = 20;

export const MAX_PASSAGE_CHARACTERS = 1000;
export const MAX_HEADING_CHARACTERS = 200;
export const MAX_DOC_BYTES = 2 ** 20;
export const MAX_DOCS = 20_000;
export const MAX_DOCS_BYTES = 64 * 2 ** 20;
/** The newest so many. */
export const MAX_RUNS = 2000;
/** Of one text of a run, and of all its texts. */
export const MAX_RUN_TEXT_CHARACTERS = 16_000;
export const MAX_RUN_CHARACTERS = 48_000;
/** The end of a failed command's output. */
export const MAX_FAILURE_CHARACTERS = 3000;
/** Text that is cut into very short passages cannot make the index larger than this. */
export const MAX_PASSAGES = 200_000;

export const EMBEDDING_BATCH = 32;
export const MAX_DIMENSIONS = 8192;
export const MAX_EMBEDDINGS_REPLY_BYTES = 16 * 2 ** 20;
export const QUERY_EMBEDDING_TIMEOUT_MS = 20_000;
export const BATCH_EMBEDDING_TIMEOUT_MS = 60_000;
/** A sandbox's query starts no batch after this long. The next query goes on. */
export const EMBEDDING_TIME_PER_QUERY_MS = 30_000;
/** How long an endpoint that failed is left alone, so that one which hangs does not slow every query. */
export const ENDPOINT_REST_MS = 60_000;
