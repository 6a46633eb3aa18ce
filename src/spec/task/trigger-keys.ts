import * as z from "zod";
import { orEmpty, section } from "../fields.js";
import { eventTriggerSchema } from "./event-keys.js";

export const TRIGGER_DEFAULTS = {
  timezone: "UTC",
  runsPerDay: 100,
  usdPerDay: 25,
  openPullRequests: 5,
  pauseAfterFailures: 3,
  rounds: 5,
} as const;

/** By name, as an offset would not follow daylight saving. */
function isTimeZone(name: string): boolean {
  try {
    return /^[A-Za-z][\w+/-]*$/.test(name) && Boolean(new Intl.DateTimeFormat("en", { timeZone: name }));
  } catch {
    return false;
  }
}

const upTo = (most: number) => z.int().min(1).max(most).optional();

const triggerSetting = section({
  schedule: z.string().max(500).optional().describe('A cron line of five fields, such as "*/30 * * * *".'),
  timezone: z
    .string()
    .refine(isTimeZone, "is not a time zone; write one such as Europe/Berlin or UTC")
    .optional()
    .describe("For the schedule, and for when a day begins. Default: UTC."),
  event: eventTriggerSchema.optional(),
  runsPerDay: upTo(2000).describe("Turns that may start in a day, idle ones too. Default: 100."),
  usdPerDay: z
    .union([z.number().positive(), z.literal(false)])
    .optional()
    .describe("What a day's model calls may cost; false for no cap. Default: 25, or budget.usd if that is more."),
  openPullRequests: upTo(100).describe("No turn starts with this many open or awaiting approval. Default: 5."),
  rounds: upTo(100).describe(
    "No turn adds to a pull request of Mayfly's that has had this many follow-ups. Default: 5.",
  ),
  pauseAfterFailures: upTo(1000).describe("Failures in a row after which the loop pauses itself. Default: 3."),
}).describe("What wakes the task once it is added as a loop, and the loop's caps.");

export type Trigger = z.output<typeof triggerSetting>;

export const taskKeys = { trigger: orEmpty(triggerSetting) };
