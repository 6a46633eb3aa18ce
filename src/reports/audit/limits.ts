/** Each list of a digest holds this much. Past either, its events are only counted, and the list says so. */
export const MAX_TALLY_ROWS = 10_000;
export const MAX_TALLY_CHARACTERS = 1_000_000;

/** Of what is wrong with one journal. */
export const MAX_PROBLEMS = 5;
/** Different command lines kept for each program, and how much of each. */
export const MAX_COMMAND_LINES = 3;
export const MAX_COMMAND_LINE_CHARACTERS = 200;
export const MAX_PROGRAMS = 5000;
export const MAX_PROGRAMS_OF_A_FILE = 4;

export const MAX_MILESTONES = 500;
/** Room for the longest reason that the page takes with a decision. */
export const MAX_MILESTONE_CHARACTERS = 2500;
