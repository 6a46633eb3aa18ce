/** Past these, the run's own rule stands in for an exact list, and a comment says so. */
export const MAX_PATHS_IN_A_RULE = 200;
/** A task's lists hold no more. */
export const MAX_LIST_ITEMS = 1000;
/** Hosts times the run's rules that let them through, in one phase. */
export const MAX_LEARNT_RULES = 100;
/** Different things that one phase did through rules with a protocol. */
export const MAX_LEARNT_MEANINGS = 200;
export const MAX_METHODS_IN_A_RULE = 8;
/** So that the result still loads as a task. */
export const MAX_LIST_CHARACTERS = 60_000;
export const MAX_COMMENTS_IN_A_LIST = 40;
export const MAX_COMMENT_CHARACTERS = 400;
/** Different paths that a run's commits touch. */
export const MAX_COMMITTED_PATHS = 20_000;
