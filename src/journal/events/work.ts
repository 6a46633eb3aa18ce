import * as z from "zod";
import { decisionSchema, factsSchema, leftoversSchema, stepSchema } from "../facts-schema.js";

const commit = z.string();
const facts = factsSchema.shape;
const saved = () => leftoversSchema.extend({ commit });
/** With `from`, the branch is moved and not created. */
const branch = () => z.object({ branch: z.string(), commit, from: commit.optional() });

/** The agent's work, from its sandbox to its branch. A field with a default is one that older journals lack. */
export const WORK_EVENTS = {
  /** Of an agent that is still at work. */
  "repo.saved": saved,
  "repo.collected": saved,
  /** What the agent left in one of its files. Null stands for an empty file. */
  "agent.wrote": () =>
    z.object({ report: facts.report.nullable(), memory: facts.memory.nullable(), labels: facts.labels }).partial(),
  "agent.closed": () => z.object({ message: z.string() }),
  /** This commit is the run's work from here on. */
  "repo.examined": () =>
    factsSchema.pick({ diff: true, steeringFiles: true, commits: true, historyOnly: true }).extend({ commit }),
  /** A path that the file policy refused, in a commit or among uncommitted changes. */
  "repo.refused": () => facts.violations.element.extend({ verdict: z.literal("deny") }),
  /** What was refused is taken out of this commit, which is kept aside. */
  "repo.mended": () => z.object({ commit, files: z.number(), dropped: facts.dropped }),
  "check.result": () => z.object({ commit: commit.nullable(), passed: z.boolean(), violations: facts.violations }),
  "gate.result": () => z.object({ commit, passed: z.boolean(), steps: z.array(stepSchema) }),
  "base-gate.result": () => facts.baseGate.unwrap().extend({ commit }),
  /** `commit` is what the gate ran on: the base, or the work without its fix. */
  "proof.result": () => facts.proof.unwrap().extend({ commit }),
  "evaluation.result": () => facts.evaluation.unwrap().extend({ commit }),
  /** The commit changes nothing that calls for this step. */
  "step.skipped": () => z.object({ step: z.enum(["base-gate", "approve"]), commit }),
  "approval.requested": () =>
    facts.approval
      .unwrap()
      .omit({ decision: true })
      .extend({ branch: z.string().default(""), paths: z.array(z.string()).default([]) }),
  "approval.decided": () => z.object({ commit, decision: decisionSchema }),
  "attempt.failed": () =>
    z.object({
      reason: z.string(),
      commit: commit.nullable(),
      message: z.string().default(""),
      /** Equal for two attempts that failed alike. */
      fingerprint: z.string().default(""),
    }),
  /** Each attempt after the first. */
  "attempt.began": () => z.object({ attempt: z.number() }),
  "repo.publishing": branch,
  "repo.published": branch,
};
