// What a receipt says.
import * as z from "zod";
import { identitySchema } from "../../journal/identity.js";
import { cacheEntrySchema, continuesSchema, grantSchema, sha256, toolSchema } from "./statement.js";

const objectId = z.string().regex(/^[0-9a-f]{40}$/);
const words = z.array(z.string());

/** What follows from the journal. It is public, so nothing here may hold a prompt, a message or a controller's path. */
const claimsSchema = z.object({
  runId: z.string(),
  mayfly: z.string(),
  name: z.string(),
  state: z.string(),
  reason: z.string().nullable(),
  startedAt: z.string(),
  endedAt: z.string().nullable(),
  base: objectId.nullable(),
  commit: objectId.nullable(),
  /** Only of a follow-up: the run before, the commit that it built on, and the protected files which that had changed. */
  continues: continuesSchema.optional(),
  taskSha256: sha256.nullable(),
  promptSha256: sha256.nullable(),
  policy: z.object({ names: words, sha256, stableSha256: sha256 }).nullable(),
  /** The network rules that people added to the task's. Absent when there are none. */
  grants: z.array(grantSchema).optional(),
  image: z.object({ name: z.string(), digest: z.string() }).nullable(),
  /** What was added to the images, each with the hash of its files. Absent when nothing was. */
  tools: z.array(toolSchema).optional(),
  /** The entries of the set-up cache that took the place of `setup`. Absent when none did. */
  setupCache: z.array(cacheEntrySchema).optional(),
  /** The weakest among the run's sandboxes. */
  isolation: z.string().nullable(),
  /** What traced its phases. Absent when nothing did, and where the journal does not say. */
  observers: words.optional(),
  gate: z
    .object({
      commit: objectId,
      passed: z.boolean(),
      steps: z.array(z.object({ command: z.string(), exitCode: z.number() })),
    })
    .nullable(),
  /** The gate's verdict with the base's versions of `files`. Absent where the commit changes nothing that defines it. */
  baseGate: z.object({ passed: z.boolean(), files: words, approved: z.boolean() }).optional(),
  /** These three are absent where identities are not known. The approval is of the commit that the gate judged. */
  startedBy: identitySchema.optional(),
  alsoAskedBy: z.array(identitySchema).optional(),
  approvedBy: identitySchema.optional(),
  spend: z.object({ tokens: z.number(), usd: z.number() }),
  unenforced: words,
  unobserved: words,
});
export type Claims = z.output<typeof claimsSchema>;

export const receiptSchema = claimsSchema.extend({
  /** Signed just before the branch was made, at the run's end, or by `gc` after the controller was gone. */
  stage: z.enum(["publishing", "ended", "recovered"]),
  journal: z.object({ events: z.int(), bytes: z.int(), head: sha256, sha256 }),
  files: z.array(z.object({ name: z.string(), bytes: z.int(), sha256 })),
});
export type Receipt = z.output<typeof receiptSchema>;
export type Stage = Receipt["stage"];
export type JournalPosition = Receipt["journal"];
export type EvidenceFile = Receipt["files"][number];
