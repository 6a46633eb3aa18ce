import * as z from "zod";
import * as field from "./fields.js";

/** The task's keys for the set-up cache. */
export const setupCacheFields = {
  setupInputs: field
    .oneOrMore(field.glob)
    .optional()
    .describe("Every file that setup reads. They key the set-up cache. Default: the whole tree."),
  setupCache: z.boolean().optional().describe("false runs setup every time, and keeps nothing."),
};

/** The config's `setupCache`. */
export const setupCacheConfig = field.section({
  size: field.size(1024).optional().describe("The least recently used entries go beyond this. Default: 10GiB."),
});
export type SetupCacheConfig = z.output<typeof setupCacheConfig>;
