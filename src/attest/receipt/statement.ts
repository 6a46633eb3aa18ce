import * as z from "zod";
import { termsSchema } from "../../journal/terms.js";
import type { Receipt } from "./schema.js";

export const STATEMENT_TYPE = "https://in-toto.io/Statement/v1";
export const PREDICATE_TYPE = "urn:mayfly:receipt:v1";

export const sha256 = z.string().regex(/^[0-9a-f]{64}$/);

export const toolSchema = z.object({ name: z.string(), version: z.string(), sha256 });

export const cacheEntrySchema = z.object({ key: sha256, sha256, madeBy: z.string() });

export const grantSchema = z.object({ rule: z.string(), list: z.string(), by: z.string().optional() });

export const subjectOf = ({ commit, journal }: Receipt) =>
  commit === null
    ? { name: "journal.jsonl", digest: { sha256: journal.sha256 } }
    : { name: "commit", digest: { gitCommit: commit } };

export const statementOf = (receipt: Receipt) => ({
  _type: STATEMENT_TYPE,
  subject: [subjectOf(receipt)],
  predicateType: PREDICATE_TYPE,
  predicate: receipt,
});

export const continuesSchema = z.object({
  run: z.string(),
  ends: z.object({ tip: z.string() }).optional(),
  beyondPolicy: z.array(z.string()).optional(),
  earlier: z.array(termsSchema).optional(),
});
