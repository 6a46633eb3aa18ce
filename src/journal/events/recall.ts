import * as z from "zod";
import { text } from "./fields.js";
import { judged } from "./table.js";

export const RECALL_EVENTS = {
  /** Written before anything is searched or sent. A query that is too long is cut. */
  "recall.query": () => judged({ query: text }, text),
  /** So many connections were closed unread, as too many were open. */
  "recall.turned-away": () => z.object({ connections: z.number() }),
  /** Written before the sandbox gets the answer. */
  "recall.answer": () =>
    z.object({
      query: text,
      mode: z.enum(["hybrid", "keyword"]),
      notes: z.array(z.string()),
      /** A doc has `path` and `blob`, and an earlier run's text has `run`. `sha256` is that of the text shown. */
      hits: z.array(
        z.object({
          kind: z.string(),
          path: z.string().optional(),
          blob: z.string().optional(),
          run: z.string().optional(),
          line: z.number(),
          sha256: z.string(),
        }),
      ),
    }),
};
