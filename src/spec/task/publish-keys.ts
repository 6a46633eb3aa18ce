import * as z from "zod";
import * as field from "../fields.js";

export const approvalFields = {
  approval: z
    .union([z.literal("required"), field.list(field.glob).min(1)])
    .optional()
    .describe("A person must approve the commit: always, or when a file that matches one of these globs changes."),
  approvalExpires: field
    .duration(365 * 86_400e3)
    .optional()
    .describe("How long a request for approval stands. Default: 7d."),
};

const publish = field.section({
  branch: z.string().min(1).max(200).optional().describe("Only a follow-up moves it. Default: mayfly/{name}/{id}."),
  pullRequest: z
    .boolean()
    .optional()
    .describe("Opens a pull request. A local repository's branch is pushed to origin too."),
  ...approvalFields,
  squash: z.boolean().optional().describe("Make one commit of the agent's, before the gate."),
});

export const taskKeys = {
  publish: z.union([z.boolean(), publish]).optional().describe("false keeps the commits in the run's folder."),
};
