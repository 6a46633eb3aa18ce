import { appendFileSync, existsSync, renameSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { parseJson } from "../base/json.js";
import { fileLinesBackward } from "../journal/lines.js";
import { LOOP_LIMITS } from "./limits.js";

export type SkipReason = "busy" | "paused" | "frozen" | "capped" | "not_due" | "duplicate";

export const turnSchema = z.object({
  /** When it began, or was skipped. */
  at: z.iso.datetime(),
  outcome: z.enum(["running", "succeeded", "idle", "failed", "awaiting_approval", "cancelled", "skipped", "missed"]),
  runId: z.string().optional(),
  slot: z.string().optional(),
  event: z.object({ kind: z.string(), delivery: z.string(), url: z.string().optional() }).optional(),
  /** The run's, or a `SkipReason`. */
  reason: z.string().optional(),
  message: z.string().optional(),
  usd: z.number().default(0),
  tokens: z.number().default(0),
  durationMs: z.number().optional(),
  pullRequest: z.object({ number: z.number(), url: z.string() }).optional(),
  missed: z.object({ count: z.number(), first: z.string(), last: z.string() }).optional(),
  /** It stands for this many turns in a row that were skipped for one reason, and is the last of them. */
  skips: z.object({ count: z.number(), first: z.string() }).optional(),
  warnings: z.array(z.string()).default([]),
});
export type Turn = z.output<typeof turnSchema>;

export const blankTurn = (at: string, outcome: Turn["outcome"]): Turn => ({
  at,
  outcome,
  usd: 0,
  tokens: 0,
  warnings: [],
});

export const shortened = (text: string): string => text.slice(0, LOOP_LIMITS.messageCharacters);

const pathsIn = (dir: string) => [join(dir, "history.jsonl"), join(dir, "history.1.jsonl")] as const;

/** A torn line is passed over: no cap depends on the history. */
const readLine = (line: Buffer) => turnSchema.safeParse(parseJson(line.toString())).data;

/** Nothing unless both were skipped for one reason. A paused loop's skips would else push its real turns out. */
function foldSkips(earlier: Turn | undefined, later: Turn | undefined): Turn | undefined {
  if (earlier?.outcome !== "skipped" || later?.outcome !== "skipped" || earlier.reason !== later.reason)
    return undefined;
  const count = (earlier.skips?.count ?? 1) + (later.skips?.count ?? 1);
  return { ...later, skips: { count, first: earlier.skips?.first ?? earlier.at } };
}

/** A turn whose run moves on gets a further line. The caller holds the state's lock. */
export function appendHistory(dir: string, [first, ...others]: readonly Turn[]): void {
  if (first === undefined) return;
  const [path, older] = pathsIn(dir);
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) >= LOOP_LIMITS.historyBytes) renameSync(path, older);
  const [tail, last] = existsSync(path) ? fileLinesBackward(path) : [];
  const folded = tail?.length === 0 && last && foldSkips(readLine(last), first);
  if (folded) truncateSync(path, statSync(path).size - last.length - 1);
  const lines = [folded || first, ...others].map(
    (turn) => `${JSON.stringify({ version: 1, ...turnSchema.parse(turn) })}\n`,
  );
  appendFileSync(path, (tail?.length ? "\n" : "") + lines.join(""), { mode: 0o600 });
}

/** The turns last written to, each as it stands, newest first. */
export function readHistory(dir: string, most: number): Turn[] {
  const turns: Turn[] = [];
  const seen = new Set<string>();
  for (const path of pathsIn(dir).filter(existsSync)) {
    for (const line of fileLinesBackward(path)) {
      const turn = readLine(line);
      if (turn === undefined || (turn.runId !== undefined && seen.has(turn.runId))) continue;
      const folded = foldSkips(turn, turns.at(-1));
      if (folded) turns.pop();
      if (turns.length >= most) break;
      if (turn.runId !== undefined) seen.add(turn.runId);
      turns.push(folded ?? turn);
    }
  }
  return turns.sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
}
