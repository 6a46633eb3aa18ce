import * as z from "zod";
import { list, section, text } from "../fields.js";
import { kind } from "../task/event-keys.js";

const most = z.int().min(1).optional();

/** Each lowers a loop's default too. */
export const capCeilings = z.object({
  runsPerDay: most,
  usdPerDay: z.number().positive().optional(),
  openPullRequests: most,
  pauseAfterFailures: most,
});
export type CapCeilings = z.output<typeof capCeilings>;

export const triggerCeiling = section({
  schedule: z.boolean().optional().describe("With false, no task may have a schedule."),
  events: list(kind).optional().describe("Only these kinds of event may start a turn."),
  actors: list(text).optional().describe("Only these may be named besides people with write access, and never anyone."),
  ...capCeilings.shape,
}).describe("What may wake a loop, and the most that its caps may be.");
