import { existsSync } from "node:fs";
import { MayflyError } from "../core/errors.js";
import { isAlive } from "../core/process-id.js";
import { CHAIN_START, JOURNAL_VERSION, journalPath, parseEvent, type StoredEvent, sha256 } from "./journal-format.js";
import { linesBackward, linesForward } from "./lines.js";
import { isLive, type RunResult, type StateEvent, stateEventSchema, toResult } from "./result.js";
import type { RunFolder } from "./store.js";

const unreadable = ({ id, dir }: RunFolder, problem: string) =>
  new MayflyError(
    "unreadable_journal",
    `The journal of run ${id} ${problem}.`,
    `If a newer Mayfly wrote it, upgrade. \`mayfly audit ${id}\` shows what can be read of ${journalPath(dir)}.`,
  );

/** Yields every event that can be read, and tells `onProblem` where the record is torn, changed or too new. */
export async function* readJournal(dir: string, onProblem: (problem: string) => void): AsyncGenerator<StoredEvent> {
  let prev = CHAIN_START;
  let lineNumber = 0;
  let unreadLine: number | undefined;
  for await (const line of linesForward(journalPath(dir))) {
    lineNumber++;
    const event = parseEvent(line);
    if (unreadLine !== undefined && event?.type !== "journal.torn") onProblem(`line ${unreadLine} is not an event`);
    unreadLine = event ? undefined : lineNumber;
    if (event && event.prev !== prev) onProblem(`the hash chain breaks before line ${lineNumber}`);
    if (event && lineNumber === 1 && event.version !== JOURNAL_VERSION) {
      onProblem(`its format is version ${JSON.stringify(event.version)}, and this Mayfly reads ${JOURNAL_VERSION}`);
    }
    prev = sha256(line);
    if (event) yield event;
  }
  if (unreadLine !== undefined) onProblem(`its last line, ${unreadLine}, is cut short`);
}

/** The last state that the controller wrote. Reads from the end, so a long journal costs no more than a short one. */
export function readLastState(run: RunFolder): StateEvent {
  if (!existsSync(journalPath(run.dir))) throw unreadable(run, "is missing");
  for (const line of linesBackward(journalPath(run.dir))) {
    const event = line.includes('"type":"run.state"') ? parseEvent(line) : undefined;
    if (event?.type !== "run.state") continue;
    const parsed = stateEventSchema.safeParse(event);
    if (parsed.success) return parsed.data;
    throw unreadable(run, "has a state that this Mayfly cannot read");
  }
  throw unreadable(run, "has no state");
}

export const isAbandoned = ({ state, controller }: StateEvent): boolean => isLive(state) && !isAlive(controller);

export const asAbandoned = (last: StateEvent): StateEvent => ({
  ...last,
  state: "blocked",
  reason: "controller_lost",
  facts: { ...last.facts, message: `The controller died while the run was ${last.state}.` },
});

export function readResult(run: RunFolder): RunResult {
  let last = readLastState(run);
  // The controller may have finished between that read and the look at its process.
  if (isAbandoned(last)) last = readLastState(run);
  return toResult(run, isAbandoned(last) ? asAbandoned(last) : last);
}
