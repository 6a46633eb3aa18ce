import * as z from "zod";
import * as field from "../fields.js";
import { providerTools } from "../grant/provider-tools.js";
import { networkEntry } from "../network-entry.js";
import { approvalFields } from "../task/publish-keys.js";
import { debianPackage, toolName } from "../task/tools-keys.js";
import { traceRestriction } from "../task/trace-keys.js";
import { triggerCeiling } from "./trigger-ceiling.js";

const { list, orEmpty, section } = field;

/** What an operator's ceiling and a shipped policy can both say. Neither can grant anything. */
const restrictions = {
  isolation: z.enum(["vm", "container"]).optional().describe("The least that will do. Emulation is not a vm."),
  network: orEmpty(
    section({
      allow: list(networkEntry).optional().describe("A task's rules must lie inside these."),
      providerTools,
      deny: orEmpty(list(field.host)),
    }),
  ),
  files: orEmpty(
    section({
      read: list(field.glob).optional(),
      write: list(field.glob).optional(),
      hide: orEmpty(list(field.glob)),
      protect: orEmpty(list(field.glob)),
      unprotect: list(field.glob).optional().describe("Only these may be unprotected."),
      unhide: list(field.glob).optional().describe("Only these may be unhidden."),
    }),
  ),
  tools: list(toolName).optional().describe("Only these tools may be installed."),
  packages: list(debianPackage).optional().describe("Only these Debian packages may be added by a task."),
  trace: traceRestriction.optional(),
  budget: orEmpty(field.budget),
  sandbox: orEmpty(section(field.sandboxLimits)),
  publish: orEmpty(
    section({
      ...approvalFields,
      prefix: z.string().optional().describe("Branches start with this. Default: mayfly/."),
    }),
  ),
};

const ceilingSchema = section({ ...restrictions, trigger: orEmpty(triggerCeiling) });
export type Restrictions = z.output<typeof ceilingSchema>;

export const policySchema = section({ version: field.formatVersion, description: z.string(), ...restrictions });

export const configSection = {
  schema: orEmpty(ceilingSchema).describe("A task that asks for more is refused. Restrictions are added to it."),
};
