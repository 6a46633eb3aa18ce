import { OUR_FAILURE } from "../exit-codes.js";
import { printError } from "../output.js";

/** Says on stderr what is wrong with a journal, if anything, and gives the exit code. */
export function reportProblems(id: string, problems: readonly string[]): number {
  if (problems.length === 0) return 0;
  printError({
    message: `The journal of run ${id} is not whole: ${problems.join("; ")}.`,
    remedy:
      "What can be read is shown. After a crash, `mayfly gc` closes the journal; if a newer Mayfly wrote it, upgrade.",
  });
  return OUR_FAILURE;
}
