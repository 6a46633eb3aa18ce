// What the inspector may answer. The size of a message caps every list and text here.
import * as z from "zod";
import { listOf } from "../base/list-schema.js";
import { isObjectId } from "./objects.js";

export const idSchema = z.string().refine(isObjectId);
export const textsSchema = listOf(z.string());
const count = z.int().nonnegative();
const recordsOf = <Shape extends z.ZodRawShape>(shape: Shape) => listOf(z.strictObject(shape));

const faultSchema = z.strictObject({ reason: z.string(), suggestion: z.string().optional() });
export const faultsSchema = listOf(faultSchema);
const violationSchema = faultSchema.extend({ path: z.string().optional(), commit: idSchema });
export type Fault = z.output<typeof faultSchema>;
export type Violation = z.output<typeof violationSchema>;

export const commitCheckSchema = z.strictObject({
  /** One for each path, up to `listedViolations`. */
  violations: listOf(violationSchema),
  /** Credentials, up to `listedViolations`. */
  findings: listOf(violationSchema),
  /** The net diff against the base. Empty, too, when a cap stopped the check. */
  changes: recordsOf({ path: z.string(), status: z.enum(["added", "modified", "deleted"]) }),
  /** Lines and bytes are those added and removed. They are 0 where a violation leaves them unreadable. */
  diff: z.strictObject({ files: count, lines: count, bytes: count }),
  commits: count,
  hasMerged: z.boolean().optional(),
  /** Oldest first. `isOwn` marks one that the controller made. */
  log: recordsOf({ id: idSchema, subject: z.string(), isOwn: z.boolean() }),
  /** The versions of files that would be published with lines which the net diff does not show. */
  historyOnly: recordsOf({ path: z.string(), commit: idSchema }),
});
export type CommitCheck = z.output<typeof commitCheckSchema>;

export const AREA_KINDS = ["unfinished", "branch", "tag", "stash", "worktree", "repository", "ignored"] as const;
const dropped = recordsOf({ path: z.string(), reason: z.string() });

export const collectionSchema = z.strictObject({
  /** The base, if there is no work. It has not been checked against the policy. */
  commit: idSchema,
  /** The agent stopped in this, such as a `merge`. Its work tree is then among `kept`, and not in the commit. */
  unfinished: z
    .string()
    .regex(/^[a-z-]{1,20}$/)
    .optional(),
  /** Its commits did not start from the base, and were put on it. */
  wasMoved: z.boolean(),
  /** A commit is null where nothing of the item could be saved. */
  kept: recordsOf({ kind: z.enum(AREA_KINDS), name: z.string(), commit: idSchema.nullable(), files: count, dropped }),
  dropped,
  ignored: textsSchema,
  leftFromSetup: textsSchema,
});
export type Collection = z.output<typeof collectionSchema>;
export type Dropped = Collection["dropped"][number];
export type KeptWork = Collection["kept"][number];

export const packedSchema = z.strictObject({
  /** Those that the new commits change. */
  paths: textsSchema,
  /** The withheld blobs that the pack has, because the agent wrote the same contents. */
  twins: listOf(idSchema),
  /** The kept commits that it has. The policy may have come to hide a file of the others. */
  kept: listOf(idSchema),
  /** The contents of the new LFS files, which it has as blobs. */
  lfs: recordsOf({ oid: z.string().regex(/^[0-9a-f]{64}$/), blob: idSchema }),
});
export type Packed = z.output<typeof packedSchema>;

export const faultsOf = ({ findings, violations }: CommitCheck) => [...findings, ...violations];
