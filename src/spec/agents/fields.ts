import * as z from "zod";
import { hostPattern } from "../../policy/hosts.js";
import * as field from "../fields.js";

const { orEmpty, section } = field;

export const model = z
  .string()
  .regex(/^[^\p{Cc}]{1,256}$/u, "must be a model's name, on one line")
  .describe("Default: the preset's.");

export const baseUrl = z
  .string()
  .transform((text, context) => {
    const url = URL.canParse(text) ? new URL(text) : undefined;
    const host = url && !url.hostname.includes("*") ? hostPattern(url.hostname) : undefined;
    // The path becomes the start of a network rule, so it may hold no wildcard.
    if (
      url &&
      host &&
      url.port !== "0" &&
      url.href === `https://${url.host}${url.pathname}` &&
      /^[\w/.~:@-]*$/.test(url.pathname)
    ) {
      const path = url.pathname.replace(/\/+$/, "");
      return { href: `${url.origin}${path}`, host, port: Number(url.port || 443), path };
    }
    const message =
      "must be an https URL with a host name and no log-in, query or wildcard, such as https://llm.example.com/v1";
    context.addIssue({ code: "custom", message });
    return z.NEVER;
  })
  .describe("Where the preset's agent finds its model, such as a company's gateway.");

export const agentSchema = section({
  run: field.command.optional().describe("A shell command."),
  preset: field.bareName.optional().describe("Instead of run: claude-code, codex, gemini, opencode, or your own."),
  prompt: orEmpty(field.text).describe("Arrives in the file $MAYFLY_PROMPT_FILE. A preset needs one."),
  model: model.optional(),
  baseUrl: baseUrl.optional(),
  repositorySettings: z.boolean().optional().describe("Load the repository's MCP servers, hooks and settings too."),
}).superRefine((agent, context) => {
  if ((agent.run === undefined) === (agent.preset === undefined)) {
    const message = "needs exactly one of run, a shell command, and preset, such as claude-code";
    return context.addIssue({ code: "custom", message });
  }
  for (const key of ["model", "baseUrl", "repositorySettings"] as const) {
    if (agent.run === undefined || agent[key] === undefined) continue;
    context.addIssue({ code: "custom", path: [key], message: "is only for a preset; give a command its own flag" });
  }
});
export type AgentRequest = z.output<typeof agentSchema>;
