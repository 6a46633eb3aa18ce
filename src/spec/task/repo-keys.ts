import * as z from "zod";
import * as field from "../fields.js";

const repo = field.section({
  url: z
    .string()
    .min(1)
    .optional()
    .describe("Must be in the config's repos. Default: the repository holding this file."),
  base: z.string().min(1).optional().describe("The branch, tag or commit to start from."),
  depth: z
    .union([field.count, z.literal("full")])
    .optional()
    .describe("Commits of history in the sandbox. Default: 50."),
});

export const taskKeys = { repo: field.orEmpty(repo) };
