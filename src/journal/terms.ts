import * as z from "zod";

/** What a run's agent worked under, as its receipt has it. A follow-up's receipt covers earlier runs' work too. */
export const termsSchema = z.object({
  taskSha256: z.string().nullable(),
  policy: z.object({ names: z.array(z.string()), sha256: z.string(), stableSha256: z.string() }).nullable(),
  isolation: z.string().nullable(),
  grants: z.array(z.object({ rule: z.string() })).optional(),
});
export type Terms = z.output<typeof termsSchema>;
