import * as z from "zod";
import { baseUrl, model } from "../agents/fields.js";
import { integrity, packageVersion } from "../agents/package-fields.js";
import * as field from "../fields.js";
import { agentSettingsKeys } from "./agent-settings.js";
import { resolvePath } from "./paths.js";

const agentsConfigSchema = z.record(
  field.bareName,
  field
    .section({
      file: field.path.optional().describe("A preset of your own. It outranks a shipped one of this name."),
      version: packageVersion
        .optional()
        .describe("Another version of the preset's agent. Its first use pins its hash."),
      integrity: integrity.optional().describe("That version's hash, to pin it here and not at its first use."),
      model: model.optional(),
      baseUrl: baseUrl.optional(),
      ...agentSettingsKeys,
    })
    .refine(({ version, integrity }) => integrity === undefined || version !== undefined, {
      path: ["integrity"],
      message: "needs the version that it is the hash of",
    }),
);
export type AgentsConfig = z.output<typeof agentsConfigSchema>;

export const configSection = {
  schema: field.orEmpty(agentsConfigSchema).describe("Defaults for agent presets, and presets of your own."),
  resolve: (agents: AgentsConfig, folder: string): AgentsConfig =>
    Object.fromEntries(
      Object.entries(agents).map(([name, each]) => [
        name,
        each.file ? { ...each, file: resolvePath(each.file, folder) } : each,
      ]),
    ),
};
