import * as z from "zod";
import { compileFilePolicy, type FilePolicy } from "../../policy/files.js";
import { globProblem } from "../../policy/globs.js";
import { KIND_KEYS, type KindKey } from "../../policy/rule-kinds/index.js";

const texts = z.array(z.string());
const globs = z.array(z.string().refine((glob) => globProblem(glob) === undefined));
const rules = z
  .array(
    z.looseObject({
      host: z.string(),
      protocol: z.string(),
      port: z.number(),
      methods: texts.optional(),
      paths: texts.optional(),
      ...(Object.fromEntries(KIND_KEYS.map((key) => [key, texts.optional()])) as Record<
        KindKey,
        z.ZodOptional<typeof texts>
      >),
      access: z.enum(["read", "write"]).optional(),
      ask: z.boolean().optional(),
      preset: z.string().optional(),
      origin: z.string(),
    }),
  )
  .default([]);

const grantSchema = z.object({
  network: z.object({ setup: rules, agent: rules, gate: rules, deny: texts.default([]) }),
  /** An `exec` has none. */
  files: z
    .object({
      read: z.array(globs),
      write: z.array(globs),
      hide: globs,
      protect: globs,
      protectedByDefault: globs,
      unprotect: globs,
      unhide: globs.default([]),
    })
    .optional(),
  secrets: z.array(z.looseObject({ name: z.string() })).catch([]),
  trace: z.record(z.string(), z.boolean()).default({}),
});

/** The policy that a run had, as its `run.granted` event keeps it. */
export type RecordedGrant = z.output<typeof grantSchema>;
export type RecordedFiles = NonNullable<RecordedGrant["files"]>;
export type RecordedRule = RecordedGrant["network"]["agent"][number];

export const parseGrant = (grant: unknown): RecordedGrant | undefined => grantSchema.safeParse(grant).data;

export function filePolicyOf(files: RecordedFiles): FilePolicy {
  const listed = (list: readonly string[]) => list.map((glob) => ({ glob, origin: "the run's policy" }));
  return compileFilePolicy({
    read: files.read.map(listed),
    write: files.write.map(listed),
    hide: listed(files.hide),
    protect: listed(files.protect),
    defaultProtect: listed(files.protectedByDefault),
    unprotect: listed(files.unprotect),
    unhide: listed(files.unhide),
  });
}
