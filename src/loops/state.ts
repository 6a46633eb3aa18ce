import { join } from "node:path";
import * as z from "zod";
import { writeWhole } from "../journal/plain-file.js";
import { capCeilings } from "../spec/config/trigger-ceiling.js";
import { appendHistory, type Turn, turnSchema } from "./history.js";
import { type Loop, lockState, readStored, requireLoop } from "./store.js";

const followedTurn = turnSchema.extend({
  runId: z.string(),
  /** The process that began it. */
  owner: z.string(),
  /** The most that it may spend. It counts as spent until the run's record tells. */
  heldUsd: z.number(),
  /** Its run can change no more. */
  isFinal: z.boolean(),
  approvalExpiresAt: z.string().optional(),
});
export type FollowedTurn = z.output<typeof followedTurn>;

const stateSchema = z.object({
  version: z.literal(1),
  /** No slot up to this time runs again. */
  slotsDoneUntil: z.iso.datetime(),
  paused: z
    .object({ by: z.enum(["person", "failures"]), reason: z.string(), at: z.string(), isAnnounced: z.boolean() })
    .nullable(),
  failuresInARow: z.number(),
  /** As the config had it at the last turn, or when the loop was added. */
  ceiling: capCeilings.optional(),
  /** Today's, and earlier ones whose runs may yet change. Oldest first. */
  turns: z.array(followedTurn),
  lastRunId: z.string().optional(),
  /** Those not yet seen closed. */
  pullRequests: z.array(z.number()),
  /** Of the latest turns, in dollars. */
  costs: z.object({ idle: z.array(z.number()), working: z.array(z.number()) }),
  /** Oldest first. */
  memory: z.array(z.object({ version: z.int(), at: z.string(), runId: z.string(), bytes: z.number() })),
});

/** All that decides whether a turn may start. Its size does not grow with the loop's age. */
export type LoopState = z.output<typeof stateSchema>;

export const freshState = (now: string): LoopState => ({
  version: 1,
  slotsDoneUntil: now,
  paused: null,
  failuresInARow: 0,
  turns: [],
  pullRequests: [],
  costs: { idle: [], working: [] },
  memory: [],
});

const statePath = (dir: string) => join(dir, "state.json");

export const readState = (dir: string): LoopState => readStored(statePath(dir), stateSchema);
export const writeState = (dir: string, state: LoopState): void =>
  writeWhole(statePath(dir), `${JSON.stringify(state)}\n`);

/** Lets `change` edit the state and add to the history, with no other process between. */
export async function changeState<Value>(
  { home, name, dir }: Loop,
  change: (state: LoopState, history: Turn[]) => Value,
): Promise<Value> {
  await using _lock = await lockState(home, name);
  requireLoop(home, name);
  const state = readState(dir);
  const before = JSON.stringify(state);
  const history: Turn[] = [];
  const value = change(state, history);
  if (JSON.stringify(state) !== before) writeState(dir, state);
  appendHistory(dir, history);
  return value;
}
