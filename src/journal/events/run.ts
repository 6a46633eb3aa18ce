import * as z from "zod";
import { progressSchema, STEPS } from "../checkpoint.js";
import { factsSchema, stateEventSchema } from "../facts-schema.js";
import { identitySchema } from "../identity.js";

const sentences = () => z.array(z.string());

/** A run's start, its states and its end. */
export const RUN_EVENTS = {
  "run.started": () =>
    z.object({ version: z.number(), mayfly: z.string(), user: z.string(), uid: z.number(), machine: z.string() }),
  "run.state": () => stateEventSchema,
  "run.granted": () =>
    z.object({
      taskSha256: z.string().optional(),
      promptSha256: z.string().optional(),
      grant: z.unknown(),
      agentSettings: z.unknown().optional(),
      /** What `resume` needs in order to plan the run again. */
      invocation: z
        .object({
          task: z.string(),
          config: z.string(),
          repo: z.string().optional(),
          /** The bytes were given, and not read from `task`. */
          pinned: z.boolean().optional(),
          dirty: z.boolean().optional(),
          readable: z.array(z.string()).optional(),
          /** The task's place in its repository, for a machine with no checkout. */
          taskPath: z.string().optional(),
          /** The user named it, so its key may come from its usual variable. */
          preset: z.string().optional(),
        })
        .optional(),
    }),
  /** What the run works with from here on. */
  "run.pinned": () =>
    factsSchema
      .pick({
        base: true,
        baseBranch: true,
        workBranch: true,
        image: true,
        provisioner: true,
        continues: true,
        pullRequest: true,
      })
      .extend({ forge: factsSchema.shape.forge.unwrap().omit({ credentials: true }) })
      .partial(),
  /** Sentences for the result's lists of these names. */
  "run.noted": () => z.object({ warnings: sentences(), unenforced: sentences(), unobserved: sentences() }).partial(),
  "run.timed": () => z.object({ stage: z.string(), durationMs: z.number() }),
  "run.checkpoint": () => z.object({ progress: progressSchema, facts: factsSchema, signature: z.string() }),
  /** Goes back to the last checkpoint, and on from `step`. */
  "run.resumed": () =>
    z.object({
      user: z.string(),
      machine: z.string(),
      identity: identitySchema.optional(),
      alsoAskedBy: factsSchema.shape.alsoAskedBy,
      action: z.enum(["resume", "approve"]).optional(),
      step: z.enum(STEPS),
      raises: z.record(z.string(), z.number()),
      newImage: z.boolean(),
    }),
  /** A text was stored for a later sandbox. */
  "run.handover": () => z.object({ name: z.string(), sha256: z.string() }),
  /** What has changed since the last `run.state`, so that each claim of the branch's receipt rests on the journal. */
  "receipt.attaching": () =>
    z.object({
      base: z.string().nullish(),
      commit: z.string(),
      spend: factsSchema.shape.spend,
      unenforced: sentences(),
      unobserved: sentences(),
    }),
  /** The line before this one was cut short by a crash. */
  "journal.torn": () => z.object({}) as z.ZodType<object>,
};
