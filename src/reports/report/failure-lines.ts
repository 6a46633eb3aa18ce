import { clip } from "../audit/values.js";
import { MAX_FAILURE_LINES, MAX_TEXT_CHARACTERS } from "./limits.js";

const FAILURE =
  /\b(fail(ed|ure|ing|s)?|errors?|fatal|panic(ked)?|not ok|traceback|\w*(Error|Exception))\b|[✗✕×✖]|\bERR!/i;
/** A test that passed, whatever its name, and a count of none. */
const NO_FAILURE =
  /^\s*(ok\b|[✓✔√]|(--- )?PASS\b|# Subtest|=== RUN)|(\.\.\. ok|\bPASSED\b.*)$|\b0 (fail|error)|\b(fail\w*|errors?)[:= ]+0\b/i;
const [LINES_BEFORE, LINES_AFTER] = [1, 6];

/** The first lines of an output that seem to tell of a failure, with those around them. It is only a guess. */
export function findFailureLines(output: string): string {
  const lines = output.split("\n").map((text) => clip(text, MAX_TEXT_CHARACTERS));
  const kept: string[] = [];
  let keptUpTo = 0;
  for (const [at, text] of lines.entries()) {
    if (kept.length >= MAX_FAILURE_LINES) break;
    if (!FAILURE.test(text) || NO_FAILURE.test(text)) continue;
    const from = Math.max(keptUpTo, at - LINES_BEFORE);
    if (from > keptUpTo && kept.length > 0) kept.push("…");
    keptUpTo = at + LINES_AFTER + 1;
    kept.push(...lines.slice(from, keptUpTo));
  }
  return kept.join("\n").trimEnd();
}
