import * as z from "zod";
import { identitySchema } from "../identity.js";

/** The task's lists of rules, under `network`. */
export const NETWORK_LISTS = ["allow", "setup", "gate"] as const;
export type NetworkList = (typeof NETWORK_LISTS)[number];

const person = () => ({ by: z.string(), identity: identitySchema.optional(), why: z.string().optional() });
/** The id of the order that this carries out. Absent for an answer at the run's own terminal. */
const order = () => z.string().optional();

/** What people said to a run while it was under way. No child may send these. */
export const GRANT_EVENTS = {
  "net.granted": () =>
    z.object({
      list: z.enum(NETWORK_LISTS),
      /** As a line of a task, and as data. */
      rule: z.string(),
      entry: z.unknown(),
      host: z.string().optional(),
      /** It was added to the task's file before a resume. */
      isFromTask: z.boolean().optional(),
      order: order(),
      ...person(),
    }),
  /** `sha256` is that of `held/REQUEST.txt`, which has what the person is shown. */
  "ask.held": () =>
    z.object({
      request: z.string().regex(/^[0-9a-f]{8}$/),
      host: z.string(),
      summary: z.string(),
      origin: z.string(),
      sha256: z.string(),
      expiresAt: z.string(),
    }),
  /** Written before the request is sent. `withdrawn`: its client or its phase had gone. */
  "ask.answered": () =>
    z.object({
      request: z.string(),
      host: z.string(),
      answer: z.enum(["approved", "refused", "expired", "withdrawn"]),
      order: order(),
      ...z.object(person()).partial().shape,
    }),
  "order.refused": () =>
    z.object({ order: order(), code: z.string(), message: z.string(), remedy: z.string(), ...person() }),
};
