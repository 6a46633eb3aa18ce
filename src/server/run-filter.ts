import type { Context } from "hono";
import * as z from "zod";
import { MayflyError } from "../base/errors.js";
import { parseMilliseconds } from "../base/units.js";
import { type RunQuery, STATE_WORDS } from "../reports/listing/index.js";
import { MAX_RUNS_IN_A_REPLY, RUNS_IN_A_PAGE } from "./limits.js";
import { checked } from "./refusal.js";

const MAX_FILTER_CHARACTERS = 1000;

const unlessBlank = <Schema extends z.ZodType>(schema: Schema) =>
  z
    .preprocess((value) => (typeof value === "string" ? value.trim() || undefined : value), schema.optional())
    .optional();
const text = (description: string) => unlessBlank(z.string().max(MAX_FILTER_CHARACTERS)).describe(description);

export const runFilterSchema = z.object({
  q: text("A host, file, package or secret, or part of a run's id, name, branch, repository or starter."),
  host: text("A host that it reached or was denied, a *.pattern or an address."),
  file: text("A glob for a file that it touched. A bare name matches at any depth."),
  package: text("A package that it downloaded or used, as NAME or NAME@VERSION."),
  secret: text("A secret that it was granted or used."),
  repository: text("Its repository's URL, or the end of it, such as acme/app."),
  by: text("Who started it."),
  state: unlessBlank(z.enum(STATE_WORDS)).describe("A state, a reason, or live."),
  task: text("Its task's name."),
  loop: text("Its loop's name."),
  agent: text("Its preset's name, or command."),
  since: unlessBlank(z.string().refine((age) => parseMilliseconds(age), "must be a time such as 24h or 7d")),
  offset: z.coerce.number().int().min(0).default(0),
  limit: z.coerce.number().int().min(1).max(MAX_RUNS_IN_A_REPLY).default(RUNS_IN_A_PAGE),
});
export type RunFilter = z.output<typeof runFilterSchema>;

/** A filter that was passed over would give runs that seem to match it. */
export function filterOf(c: Context): RunFilter {
  const known = Object.keys(runFilterSchema.shape);
  for (const [name, values] of Object.entries(c.req.queries())) {
    if (!known.includes(name))
      throw new MayflyError(
        "bad_arguments",
        `There is no filter "${name.slice(0, 80)}".`,
        `Choose from ${known.join(", ")}.`,
      );
    if (values.length > 1)
      throw new MayflyError("bad_arguments", `The filter ${name} is given twice.`, "Give it once.");
  }
  return checked(runFilterSchema, c.req.query());
}

export const queryOf = ({ q, by, state, since, ...same }: RunFilter): RunQuery => ({
  ...same,
  text: q,
  startedBy: by,
  states: state ? [state] : [],
  sinceMs: since ? Date.now() - (parseMilliseconds(since) ?? 0) : undefined,
});
