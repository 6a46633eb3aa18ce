/** Of each kind, so that a flood of files cannot crowd out a host. A run with more is named as not wholly searched. */
export const MAX_USES_OF_A_KIND = 200_000;
export const MAX_CHARACTERS_OF_A_KIND = 20_000_000;
/** Under each run that was found. */
export const MAX_HITS_OF_A_RUN = 5;
/** Of the runs that a search could not rule out. */
export const MAX_NAMED_RUNS = 3;
/** Matching events of cached set-ups that `audit` keeps, so as not to read them again for each run that restored them. */
export const MAX_REMEMBERED_EVENTS = 100_000;
