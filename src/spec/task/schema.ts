import * as z from "zod";
import { PROVISIONER_CHOICES, type ProvisionerChoice } from "../../../provisioners/choices.js";
import { agentSchema } from "../agents/fields.js";
import * as field from "../fields.js";
import type { FeatureKeys } from "./features.js";
import { traceSetting } from "./trace-keys.js";

const { list, orEmpty, section } = field;

export type { ProvisionerChoice };

const budget = section({
  ...field.budget.shape,
  usd: z
    .union([z.number().positive(), z.literal(false)])
    .optional()
    .describe("What model calls may cost, in US dollars; false for no cap. Default: 25."),
});

const role = agentSchema.safeExtend({ image: field.bareName.optional().describe("Default: sandbox.image.") });

/** The files that `features.ts` lists have the rest of the keys. */
export const taskSchemaWith = (features: FeatureKeys) =>
  section({
    $schema: z.string().optional(),
    version: field.formatVersion,
    name: field.bareName.optional().describe("Names the run and its branch. Default: task."),
    repo: features.repo,
    agent: agentSchema,
    tools: features.tools,
    packages: features.packages,
    setup: orEmpty(field.oneOrMore(field.command)).describe(
      "Runs before the agent and before the gate. Gets no secrets.",
    ),
    setupInputs: field
      .oneOrMore(field.glob)
      .optional()
      .describe("Files whose change renews the set-up cache, beside those that setup is seen to use."),
    setupCache: z.boolean().optional().describe("false runs setup every time, and keeps nothing."),
    services: features.services,
    gate: field
      .oneOrMore(field.command)
      .refine((commands) => commands.length > 0, "needs at least one command, such as npm test")
      .describe("Runs in a second fresh sandbox, in order. All must exit 0."),
    gateFiles: list(field.glob)
      .optional()
      .describe("What defines the gate, which must also pass with the base's versions. Default: worked out."),
    prove: features.prove,
    planner: role.optional().describe("Turns the prompt into a plan with acceptance criteria, before the agent."),
    evaluator: role.optional().describe("Judges the commit after the gate. It can fail an attempt, never pass one."),
    recall: z.boolean().optional().describe("Gives each role `recall QUERY`, a search of the docs and earlier runs."),
    expect: features.expect,
    outputs: features.outputs,
    labels: features.labels,
    trigger: features.trigger,
    env: orEmpty(z.record(field.variableName, field.text)).describe("Plain values. Only $PATH in PATH is filled in."),
    secrets: orEmpty(list(field.variableName)).describe("Names from the config. The agent gets placeholders."),
    network: features.network,
    files: features.files,
    policy: orEmpty(field.oneOrMore(field.bareName)).describe("Shipped policies, such as strict. Restrictions add up."),
    trace: traceSetting.optional(),
    budget: orEmpty(budget),
    sandbox: orEmpty(
      section({
        provisioner: z.enum(PROVISIONER_CHOICES).optional(),
        image: field.bareName.optional(),
        ...field.sandboxLimits,
      }),
    ),
    publish: features.publish,
  });

export type Task = z.output<ReturnType<typeof taskSchemaWith>>;
