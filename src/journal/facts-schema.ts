// The stored form of a run's facts. Only a reader of a journal needs more than its types.
import * as z from "zod";
import type { Reason } from "./endings.js";
import { ENDINGS, LIVE_STATES } from "./endings.js";
import { forgeFacts } from "./events/forge.js";
import type { Frozen } from "./frozen.js";
import { identitySchema } from "./identity.js";
import { termsSchema } from "./terms.js";

const denial = z.object({
  what: z.string(),
  reason: z.string(),
  suggestion: z.string().optional(),
  count: z.number(),
});
const violation = z.object({
  path: z.string().optional(),
  commit: z.string().optional(),
  reason: z.string(),
  suggestion: z.string().optional(),
});
const reach = z.object({ host: z.string(), requests: z.number(), bytesUp: z.number(), bytesDown: z.number() });
/** `file` is relative to the run's folder. */
const keptText = z.object({ file: z.string(), sha256: z.string() });
const artifact = z.object({ name: z.string(), file: z.string() });
export const decisionSchema = z.object({
  verdict: z.enum(["approved", "rejected"]),
  by: z.string(),
  /** Absent where `by` is only what someone said. */
  identity: identitySchema.optional(),
  why: z.string().optional(),
  at: z.string(),
});
const approval = z.object({
  commit: z.string(),
  branch: z.string(),
  expiresAt: z.string(),
  /** The changed files that `publish.approval` names. */
  paths: z.array(z.string()),
  /** Why it is asked for though the task does not say so. */
  causes: z.array(z.string()).optional(),
  decision: decisionSchema.optional(),
});
const failedAttempt = z.object({
  attempt: z.number(),
  reason: z.string(),
  message: z.string(),
  commit: z.string().nullable(),
});
export const dropped = z.object({ path: z.string(), reason: z.string() });
const kept = z.object({
  /** `branch`, `tag`, `stash`, `worktree`, `repository`, `ignored`, `unfinished` or `refused`. */
  kind: z.string(),
  name: z.string(),
  attempt: z.number(),
  /** Its diff from the base is the work. Null where none of it could be saved. */
  commit: z.string().nullable(),
  files: z.number(),
  dropped: z.array(dropped),
});

/** What came out of the agent's sandbox beside its commit. */
export const leftoversSchema = z.object({
  /** Changes that the file policy or a cap kept from being collected. */
  dropped: z.array(dropped),
  /** Work that was saved, but is not in `commit`. */
  kept: z.array(kept).optional(),
  /** New files that git ignores, or their folder where they are many. */
  ignored: z.array(z.string()).optional(),
});
export const stepSchema = z.object({ command: z.string(), exitCode: z.number(), durationMs: z.number() });

/** What is known of a run so far. Each `run.state` event carries all of it, so an ended run's last event is enough. */
export const factsSchema = z.object({
  name: z.string(),
  /** A preset's name, or `command`. */
  agent: z.string().optional(),
  loop: z.string().optional(),
  trigger: z.object({ kind: z.string(), url: z.string().optional(), actor: z.string().optional() }).optional(),
  /** Only where identities are known. */
  startedBy: identitySchema.optional(),
  /** Who else resumed it, or asked for a run that it continues. */
  alsoAskedBy: z.array(identitySchema).optional(),
  /** Only of a follow-up. */
  continues: z
    .object({
      run: z.string(),
      round: z.number(),
      /** The last commit that Mayfly put on the branch. Absent if that has yet to be made. */
      published: z.string().optional(),
      pullRequest: forgeFacts.pullRequest,
      /** Where the branch left the base branch, and the tips of both as the run found them. */
      ends: z.object({ fork: z.string(), tip: z.string(), target: z.string() }).optional(),
      /** Where the branch already had a change that the task would refuse, and which of those need approval. */
      beyondPolicy: z.array(z.string()).optional(),
      unapproved: z.array(z.string()).optional(),
      /** Of the runs whose work it builds on. */
      earlier: z.array(termsSchema).optional(),
    })
    .optional(),
  startedAt: z.string(),
  endedAt: z.string().optional(),
  /** From start to end, by a monotonic clock. Only the time before a resume is by the date. */
  durationMs: z.number().optional(),
  repository: z.string().nullable(),
  base: z.string().nullable(),
  baseBranch: z.string().optional(),
  /** The branch that the agent works on, and that would be published. */
  workBranch: z.string().optional(),
  /** The agent's work, once it has left the sandbox, whether or not it passed. */
  commit: z.string().nullable(),
  /** Set only once the branch exists. */
  branch: z.string().nullable(),
  ...forgeFacts,
  provisioner: z.string(),
  isolation: z.enum(["vm", "vm-emulated", "container"]),
  image: z.object({ name: z.string(), digest: z.string() }).optional(),
  spend: z.object({ tokens: z.number(), usd: z.number() }),
  /** By their keys under a task's `budget`. Times are in milliseconds, sizes in bytes, and no limit is null. */
  budgets: z.record(z.string(), z.object({ limit: z.number().nullable(), used: z.number() })).default({}),
  attempt: z.number().default(1),
  /** How often it was carried on with `resume`. */
  resumes: z.number().optional(),
  /** What the agent left in `MAYFLY_REPORT_FILE`, `MAYFLY_MEMORY_FILE` and `MAYFLY_LABELS_FILE`. */
  report: keptText.optional(),
  memory: keptText.optional(),
  labels: z.array(z.string()).optional(),
  /** The last thing that a preset's agent said in this attempt. It is the sandbox's text. */
  closingMessage: z.string().optional(),
  /** What the controller posted on the triggering issue: the comment's URL, and the labels. */
  outputs: z.object({ comment: z.string().optional(), labels: z.array(z.string()).optional() }).optional(),
  failedAttempts: z.array(failedAttempt).default([]),
  proof: z.object({ kind: z.string(), held: z.boolean() }).optional(),
  evaluation: z.object({ passed: z.boolean(), findings: z.array(z.string()), artifacts: z.array(artifact) }).optional(),
  approval: approval.optional(),
  /** One sentence on how it ended. */
  message: z.string().optional(),
  error: z.object({ code: z.string(), message: z.string(), remedy: z.string() }).optional(),
  diff: z.object({ files: z.number(), lines: z.number(), bytes: z.number() }).optional(),
  gate: z.object({ passed: z.boolean(), steps: z.array(stepSchema) }).optional(),
  /** The gate's verdict with the base's versions of `files`, which define it and which the commit changes. */
  baseGate: z.object({ passed: z.boolean(), files: z.array(z.string()) }).optional(),
  /** Oldest first. */
  commits: z.array(z.object({ id: z.string(), subject: z.string() })).optional(),
  /** Versions of files that would be published, with lines that the diff does not show. */
  historyOnly: z.array(z.object({ path: z.string(), commit: z.string() })).optional(),
  /** Changed files that steer the gate: manifests, lock files, tests and their settings. */
  steeringFiles: z.array(z.string()),
  violations: z.array(violation),
  ...leftoversSchema.shape,
  denials: z.array(denial),
  reached: z.array(reach).default([]),
  warnings: z.array(z.string()),
  /** Limits and hardening that this machine could not give. */
  unenforced: z.array(z.string()),
  /** What the journal cannot tell of this run. */
  unobserved: z.array(z.string()).default([]),
  timings: z.array(z.object({ stage: z.string(), durationMs: z.number() })),
});

export const stateEventSchema = z.object({
  state: z.enum([...LIVE_STATES, ...Object.values(ENDINGS).map(({ state }) => state)]),
  reason: z.enum(Object.keys(ENDINGS) as Reason[]).nullable(),
  /** The process that drives the run. */
  controller: z.string(),
  facts: factsSchema,
});

export type RunFacts = Frozen<z.output<typeof factsSchema>>;
export type StateEvent = Frozen<z.output<typeof stateEventSchema>>;
export type Denial = Frozen<z.output<typeof denial>>;
export type Reach = Frozen<z.output<typeof reach>>;
export type KeptText = Frozen<z.output<typeof keptText>>;
export type Artifact = Frozen<z.output<typeof artifact>>;
export type Decision = Frozen<z.output<typeof decisionSchema>>;
export type Leftovers = Frozen<z.output<typeof leftoversSchema>>;
export type KeptItem = Frozen<z.output<typeof kept>>;
export type Violation = Frozen<z.output<typeof violation>>;
