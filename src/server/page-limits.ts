/** A review waits `patience` to learn whether the base has moved. The question goes on until `deadline`. */
export const BASE_CHECK_MS = { patience: 5000, deadline: 30_000, life: 30_000 };
/** How long a run's page waits for word of a run that this server is starting. */
export const PROGRESS_PATIENCE_MS = 50;
export const ROWS_IN_A_WHOLE_LIST = 500;
/** The newest runs' repositories are offered in the form that starts one. */
export const RUNS_FOR_SUGGESTIONS = 200;
