// What the index of uses keeps of one run. A use's tag is how it was used, and then the set-up phase, if it was in one.
import type { RunResult } from "../../journal/result.js";
import { isExec as isExecFolder } from "../../journal/run-folders.js";
import type { StoredEvent } from "../../journal/stored-event.js";
import { scanJournal } from "../audit/scan.js";
import { textOf } from "../audit/values.js";
import type { Derived } from "../listing/run-index.js";
import type { Slot, Term } from "../listing/segment.js";
import { termsOfSummary } from "../listing/select.js";
import { summariseRun } from "../listing/summary.js";
import { MAX_CHARACTERS_OF_A_KIND, MAX_USES_OF_A_KIND } from "./limits.js";
import { usesOf } from "./uses.js";

/** `partial`: its journal is damaged, or holds more than is indexed. `untraced`: its agent ran with no tracer. */
export type Mark = "exec" | "partial" | "untraced";

export const hasMark = ({ segment, place }: Slot, mark: Mark): boolean => segment.column(mark)[place] !== undefined;
export const isExec = (slot: Slot): boolean => hasMark(slot, "exec");

/** Names one entry of the set-up cache, in both `setup.cached` and `setup.restored`. */
export const cacheEntryOf = ({ madeBy, key }: StoredEvent): string => `${textOf(madeBy)} ${textOf(key)}`;
export const makerOf = (entry: string): string => entry.slice(0, entry.indexOf(" "));

const setupPhaseOf = ({ phase }: StoredEvent) => (/^[a-z-]*setup$/.test(phase) ? phase : "");

export async function deriveUses(result: RunResult): Promise<Derived> {
  const kinds = new Map<string, { terms: Map<string, Term>; characters: number }>();
  const marks = new Set<Mark>(isExecFolder(result) ? ["exec"] : []);
  const add = (kind: string, text: string, tag: string) => {
    const known = kinds.get(kind) ?? { terms: new Map(), characters: 0 };
    kinds.set(kind, known);
    if (known.terms.has(`${tag} ${text}`)) return;
    if (known.terms.size >= MAX_USES_OF_A_KIND || known.characters >= MAX_CHARACTERS_OF_A_KIND)
      return void marks.add("partial");
    known.terms.set(`${tag} ${text}`, { kind, text, tag });
    known.characters += text.length;
  };
  const agent = { ran: false, wasTraced: false };
  const problems = await scanJournal(result, (event) => {
    const { type } = event;
    for (const { kind, text, how } of usesOf(event)) add(kind, text, `${how},${setupPhaseOf(event)}`);
    if (type === "setup.cached") add("cached", cacheEntryOf(event), setupPhaseOf(event));
    if (type === "setup.restored") add("restored", cacheEntryOf(event), "");
    if (event.phase !== "agent") return;
    agent.ran = true;
    agent.wasTraced ||= type === "trace.began" || type === "process.exec" || type.startsWith("file.");
  });
  if (problems.length > 0) marks.add("partial");
  if (agent.ran && !agent.wasTraced) marks.add("untraced");
  const value = summariseRun(result);
  const uses = [...kinds.values()].flatMap(({ terms }) => [...terms.values()]);
  return {
    value,
    terms: termsOfSummary(value).concat(
      [...marks].map((kind) => ({ kind, text: "" })),
      uses,
    ),
  };
}
