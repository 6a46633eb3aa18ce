import { lineBatches } from "./lines.js";
import { LOG_NAMES, type LogName } from "./logs.js";
import { UnfitFile } from "./plain-file.js";
import type { RunFolder } from "./store.js";
import { readEvent } from "./stored-event.js";

const BEGAN_MARK = Buffer.from('"type":"phase.began"');

/** The part of a log that one attempt wrote. */
export interface Span {
  readonly phase: LogName;
  /** Where the same phase's next span begins, if it had one. */
  end?: number;
}

/** The phases as they ran. Empty unless one ran twice, as the logs' own order is then the true one. */
export function listSpans({ dir }: Pick<RunFolder, "dir">): Span[] {
  const spans: Span[] = [];
  try {
    for (const lines of lineBatches(dir)) {
      for (const event of lines.filter((line) => line.includes(BEGAN_MARK)).map(readEvent)) {
        const phase = LOG_NAMES.find((name) => event?.type === "phase.began" && name === event.phase);
        if (phase === undefined) continue;
        const earlier = spans.findLast((span) => span.phase === phase);
        if (earlier) earlier.end = Number(event?.logOffset) || 0;
        spans.push({ phase });
      }
    }
  } catch (error) {
    if (!(error instanceof UnfitFile)) throw error;
  }
  return spans.some(({ end }) => end !== undefined) ? spans : [];
}
