// Chooses runs by the terms of their summaries, so that only those on the page that is asked for are parsed.
import { isLive, type State } from "../../journal/result.js";
import type { Slot, Term } from "./segment.js";
import type { RunSummary } from "./summary.js";

/** Takes `undefined` for a run whose repository cannot be told. */
export type MayView = (repository: string | null | undefined) => boolean;

export interface Selection {
  /** No total, count or remark tells of a run in another repository. Default: all. */
  readonly mayView?: MayView | undefined;
  /** Any of these states or reasons. `live` stands for `planned`, `executing` and `verifying`. */
  readonly states?: readonly string[] | undefined;
  readonly ids?: readonly string[] | undefined;
  readonly task?: string | undefined;
  readonly loop?: string | undefined;
  readonly agent?: string | undefined;
  /** Its whole URL or path, or the end of it, such as `acme/app`. */
  readonly repository?: string | undefined;
  /** The whole name, or what comes before its `@`. */
  readonly startedBy?: string | undefined;
  /** Started at or after this time. */
  readonly sinceMs?: number | undefined;
}

type Field = "state" | "reason" | "name" | "loop" | "agent" | "repository" | "startedBy" | "branch";
const FIELDS: readonly Field[] = ["state", "reason", "name", "loop", "agent", "repository", "startedBy", "branch"];

export const termsOfSummary = (summary: RunSummary): Term[] =>
  FIELDS.flatMap((kind) => {
    const text = summary[kind];
    return typeof text === "string" ? [{ kind, text }] : [];
  });

export const summaryOf = ({ segment, place }: Slot) => segment.valueAt(place) as RunSummary;
const fieldOf = ({ segment, place }: Slot, field: Field) => segment.column(field)[place];

type Test = (slot: Slot) => boolean;

/** Asks once about each value, as thousands of runs share a few. */
function testField(field: Field, passes: (value: string | undefined) => boolean): Test {
  const verdicts = new Map<string | undefined, boolean>();
  return (slot) => {
    const value = fieldOf(slot, field);
    if (!verdicts.has(value)) verdicts.set(value, passes(value));
    return verdicts.get(value) === true;
  };
}

/** The same for a repository's HTTPS and SSH addresses. */
const plainRepository = (location: string) =>
  `/${location
    .toLowerCase()
    .replace(/^[a-z+]+:\/\/|^[\w.-]+@(?=[^/]+:)/, "")
    .replace(/^[^/]*@/, "")
    .replace(/^([^/]+):(?!\d+\/)/, "$1/")}`
    .replace(/(\.git)?\/*$/, "")
    .replace(/\/+/g, "/");

/** All of a selection but its states. */
export function testRuns({ mayView, ids, task, loop, agent, repository, startedBy, sinceMs }: Selection): Test {
  const who = startedBy?.toLowerCase();
  const wanted = ids && new Set(ids);
  const tests = [
    wanted && (({ id }: Slot) => wanted.has(id)),
    sinceMs !== undefined && ((slot: Slot) => slot.startedMs >= sinceMs),
    mayView && testField("repository", (value) => mayView(value ?? null)),
    task !== undefined && testField("name", (value) => value === task),
    loop !== undefined && testField("loop", (value) => value === loop),
    agent !== undefined && testField("agent", (value) => value === agent),
    repository !== undefined &&
      testField(
        "repository",
        (value) => value !== undefined && plainRepository(value).endsWith(plainRepository(repository)),
      ),
    who !== undefined && testField("startedBy", (value = "") => `${value.toLowerCase()}@`.startsWith(`${who}@`)),
  ].filter((test) => typeof test === "function");
  return (slot) => tests.every((test) => test(slot));
}

/** Whether this is part of a run's id, name, branch, repository or starter. */
export function testNames(text: string): Test {
  const part = text.toLowerCase();
  const has = (value = "") => value.toLowerCase().includes(part);
  const shared = (["name", "repository", "startedBy"] as const).map((field) => testField(field, has));
  return (slot) => slot.id.includes(part) || shared.some((test) => test(slot)) || has(fieldOf(slot, "branch"));
}

export function countStates(slots: readonly Slot[]): Record<State, number> {
  const counts = { planned: 0, executing: 0, verifying: 0, awaiting_approval: 0, completed: 0, failed: 0, blocked: 0 };
  for (const slot of slots) counts[fieldOf(slot, "state") as State]++;
  return counts;
}

export function inStates(slots: readonly Slot[], states: readonly string[] = []): readonly Slot[] {
  if (states.length === 0) return slots;
  const hasState = testField(
    "state",
    (state = "") => states.includes(state) || (states.includes("live") && isLive(state)),
  );
  const hasReason = testField("reason", (reason = "") => states.includes(reason));
  return slots.filter((slot) => hasState(slot) || hasReason(slot));
}
