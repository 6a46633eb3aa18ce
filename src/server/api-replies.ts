// The API's replies, for its description and for the command that reads them. A reader must expect more fields.
import * as z from "zod";
import { identitySchema } from "../journal/identity.js";
import { sessionSchema } from "./access/session-store.js";

const text = z.string();
const runId = text.regex(/^[0-9a-z]{15}$/);
const ending = {
  id: runId,
  name: text,
  state: text,
  reason: text.nullable(),
  branch: text.nullable(),
  startedAt: text,
};

export const anyObject = z.looseObject({});
export const error = z.object({ code: text, message: text, remedy: text });
export const started = z.object({ id: runId });

export const run = z
  .looseObject({
    version: z.literal(1),
    ...ending,
    repository: text.nullable(),
    base: text.nullable(),
    commit: text.nullable(),
    startedBy: identitySchema.optional(),
    approval: z.looseObject({ commit: text, branch: text, expiresAt: text }).optional(),
    spend: z.looseObject({ tokens: z.number(), usd: z.number() }),
  })
  .describe("What `mayfly show --json` prints. docs/reference.md has every field.");

export const runPage = z.looseObject({
  runs: z.array(z.looseObject({ ...ending, repository: text.nullable(), startedBy: text })),
  total: z.int(),
  counts: z.record(text, z.int()),
  unreadable: z.array(text),
});

export const progress = z.object({
  notices: z.array(
    z.union([
      z.object({ progress: text }),
      z.object({ stage: z.object({ name: text, durationMs: z.number().optional(), ok: z.boolean().optional() }) }),
      z.object({ event: z.looseObject({ type: text }) }),
      z.object({ phase: text, output: text }),
    ]),
  ),
  next: z.int().describe("The `after` of the next request."),
  result: run.optional().describe("Once it has ended, or if the server no longer follows it."),
  error: error.optional().describe("Why it was refused."),
});

export const commits = z.array(z.looseObject({ id: text, parent: text, author: text, message: text }));
export const review = z.looseObject({ commit: text, branch: text, expiresAt: text, purpose: text, undo: text });
export const evidence = z.object({ id: runId, files: z.array(z.object({ name: text, bytes: z.int() })) });
export const keys = z.array(z.object({ id: text, pem: text }));
export const loop = z.looseObject({ name: text, state: text });
export const sessions = z.array(sessionSchema);
export const serviceToken = z.object({ token: text, session: sessionSchema });

export const self = z.object({
  identity: identitySchema.nullable(),
  roles: z.record(text, z.array(text)).describe("For each role, patterns of repositories."),
  session: sessionSchema.nullable(),
  today: z.array(z.object({ of: text, usedUsd: z.number(), limitUsd: z.number() })),
});

export const reportPage = z.object({ id: runId, html: text, problems: z.array(text) });
export const journals = z.array(runId);

const list = z.enum(["allow", "setup", "gate"]);
export const questions = z.looseObject({
  canAllow: z.boolean(),
  denied: z.array(z.looseObject({ host: text, list, count: z.int() })),
  granted: z.array(z.looseObject({ rule: text, list, by: text })),
  held: z.array(z.looseObject({ request: text, host: text, summary: text, text, origin: text, expiresAt: text })),
});
export const allowed = z.object({
  id: runId,
  rule: text,
  list,
  state: z.enum(["live", "on_resume", "already"]),
  advice: text,
});
export const answered = z.object({ id: runId, request: text, verdict: z.enum(["approved", "refused"]) });

export const found = z
  .looseObject({
    version: z.literal(1),
    query: text,
    mode: z.enum(["hybrid", "keyword"]),
    hits: z.array(z.looseObject({ kind: text, heading: text, text, untrusted: z.boolean() })),
    notes: z.array(text),
    spend: z.object({ tokens: z.number(), usd: z.number() }),
  })
  .describe("What `mayfly search --json` prints.");
export const struck = z.object({ id: runId, struck: z.boolean() });

const rules = z.array(z.object({ rule: text, origin: text }));
const verdict = z.enum(["allow", "deny"]);
export const explanation = z.object({
  answers: z.array(z.looseObject({ kind: text, subject: text, verdict, reason: text, rules, related: rules })),
});
export const lesson = z.object({ id: runId, yaml: text, problems: z.array(text) });
