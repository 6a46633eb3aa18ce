// What one page holds. Each part says when it was cut.

export const MAX_TABLE_ROWS = 100;
export const MAX_TEXT_CHARACTERS = 500;

export const MAX_TREE_ROWS = { workspace: 1000, tooling: 300, system: 400 } as const;
export const MAX_ROWS_IN_A_FOLDER = 150;
/** Deeper names are shown as one. */
export const MAX_TREE_DEPTH = 12;

export const MAX_PATCH_BYTES = 4 * 2 ** 20;
export const DIFF_LIMITS = { files: 200, lines: 4000, linesInAFile: 500, charactersInALine: MAX_TEXT_CHARACTERS };
export type DiffLimits = Readonly<typeof DIFF_LIMITS>;

export const MAX_AGENT_REPORT_CHARACTERS = 200_000;

/** The end of a log is what tells how it went. */
export const MAX_LOG_BYTES = 48 * 1024;
/** Of the end of a failed phase's log, this much is searched for the failure, and about so many lines are shown first. */
export const MAX_SEARCHED_LOG_BYTES = 2 * 2 ** 20;
export const MAX_FAILURE_LINES = 24;

/** Of all the evaluator's pictures that a page embeds. The rest are named. */
export const MAX_PICTURE_BYTES = 6 * 2 ** 20;

export const MAX_MESSAGE_CHARACTERS = 4000;
export const MAX_PATCHES_OF_COMMITS = 10;
