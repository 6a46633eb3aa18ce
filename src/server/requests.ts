// The bodies that the API takes. A form's fields fit them too, where a blank one counts as absent.
import * as z from "zod";
import { ASKABLE_PHASES } from "../ops/why.js";
import { DEFAULT_HITS } from "../recall/limits.js";
import { MAX_FILE_BYTES } from "../spec/document.js";
import { MAX_NAME_CHARACTERS, MAX_REASON_CHARACTERS, TURNS_IN_A_PLOT } from "./limits.js";

const unlessBlank = <Schema extends z.ZodType>(schema: Schema) =>
  z.preprocess((value) => (value === "" ? undefined : value), schema.optional()).optional();

const fileText = z
  .string()
  .refine((value) => Buffer.byteLength(value) <= MAX_FILE_BYTES, `is over the limit of ${MAX_FILE_BYTES / 1024} KiB`);
const text = fileText.refine((value) => !value.includes("\0"), "holds a NUL character");
const prompt = unlessBlank(text).describe("Outranks the task's.");

export const nameSchema = z
  .string("give your name")
  .trim()
  .min(1, "give your name")
  .max(MAX_NAME_CHARACTERS)
  .regex(/^\P{C}*$/u, "must be one line of plain text");

export const reasonSchema = z.object({ reason: unlessBlank(z.string().trim().max(MAX_REASON_CHARACTERS)) });
const signedSchema = reasonSchema.extend({
  by: unlessBlank(nameSchema).describe("Your name, where one person has the server. In a team it is not read."),
});

export const decisionSchema = signedSchema.extend({
  commit: z.string().regex(/^[0-9a-f]{40}(?:[0-9a-f]{24})?$/, "must be the whole id of the commit that you reviewed"),
});

export const startSchema = z.strictObject({
  repo: z.string().trim().min(1, "give the repository's URL").max(2000).describe("The repository's URL."),
  task: fileText.min(1, "give the task's text").describe("The text of a task file."),
  prompt,
  taskPath: unlessBlank(
    z
      .string()
      .max(1000)
      .refine(
        (path) => !/\p{Cc}/u.test(path) && path.split("/").every((part) => !["", ".", ".."].includes(part)),
        "must be a path from the repository's root, such as tasks/fix.yaml",
      ),
  ).describe("Where the task lies in the repository, so that the agent may not change it. Default: mayfly.yaml."),
});

const taskSchema = startSchema.omit({ prompt: true });

export const searchSchema = taskSchema.extend({
  query: z.string().describe("A name or a question."),
  count: z.number().default(DEFAULT_HITS).describe("How many hits."),
});

export const whySchema = taskSchema.extend({
  target: z.string().max(8000).describe("A host, a URL, or a path from the repository's root."),
  phase: z.enum(ASKABLE_PHASES).optional(),
  method: z.string().max(100).optional(),
  request: z.string().max(8000).optional().describe("In the words of the host's protocol."),
});

export const loopQuerySchema = z.object({
  turns: z.coerce.number().int().min(0).default(TURNS_IN_A_PLOT).describe("How many of the newest turns."),
  memory: z.coerce.number().int().min(1).optional().describe("A version of the memory. Default: the newest."),
});

export const againSchema = z.strictObject({ prompt });
export const continueSchema = z.strictObject({ prompt: text.min(1, "say what the agent is to do next") });

export const resumeSchema = z.strictObject({
  budget: z
    .record(z.string(), z.union([z.string(), z.number()]))
    .optional()
    .describe("New limits, as under a task's budget."),
  newImage: z.boolean().optional(),
});

export const allowSchema = signedSchema.extend({
  host: z.string().trim().min(1, "give a host").max(2000),
  list: unlessBlank(z.enum(["allow", "setup", "gate"])),
  methods: z.array(z.string()).optional(),
  paths: z.array(z.string()).optional(),
});

export const answerSchema = signedSchema.extend({ request: z.string().min(1).max(200), allow: z.boolean() });

export const freezeSchema = reasonSchema.extend({
  sinceMs: z.int().nonnegative().default(86_400e3).describe("How far back to list outside effects."),
});

const wanted = z.string().max(1000).optional();
const moment = z.coerce.number().optional().describe("Milliseconds since 1970.");
export const journalsSchema = z.strictObject({
  ...{ host: wanted, path: wanted, package: wanted, secret: wanted, repository: wanted, by: wanted },
  ...{ sinceMs: moment, untilMs: moment },
});
