// What the operator gives a preset's agent. All of it goes into the sandbox, so none of it may be a credential.
import * as z from "zod";
import * as field from "../fields.js";

const CREDENTIAL_WORD = "(key|token|secret|passw(or)?d|credentials?|auth(orization)?|cookie|pat)";
const CREDENTIAL_VARIABLE = new RegExp(`(^|_|api)${CREDENTIAL_WORD}(_|$)`, "i");
const CREDENTIAL_ARGUMENT = new RegExp(
  `^-[\\w-]*(?<=[-_]|api)${CREDENTIAL_WORD}(=|$)|\\bbearer |://[^/\\s]*:[^/\\s]*@`,
  "i",
);
const USE_A_SECRET =
  "looks like a credential, which the sandbox could read. Name one of the config's secrets under secret";

const isPlainUrl = (text: string) => {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  return url !== undefined && /^https?:$/.test(url.protocol) && url.href === url.origin + url.pathname;
};
const plainText = z.string().refine((text) => !CREDENTIAL_ARGUMENT.test(text), USE_A_SECRET);

const mcpServer = field
  .section({
    command: z
      .string()
      .min(1)
      .optional()
      .describe("A program in the sandbox, which speaks MCP on its stdin and stdout."),
    args: field.list(plainText).optional(),
    env: z.record(field.variableName, plainText).optional(),
    url: z.string().refine(isPlainUrl, "must be an http or https URL with no log-in or query").optional(),
    secret: field.variableName
      .optional()
      .describe(
        "A secret of the task's. A command gets its placeholder in that variable, and a url as a bearer token.",
      ),
  })
  .superRefine(({ command, args, env, url }, context) => {
    if (url === undefined ? command === undefined : (command ?? args ?? env) !== undefined) {
      context.addIssue({ code: "custom", message: "needs either a command, with any args and env, or a url" });
    }
    for (const name of Object.keys(env ?? {}).filter((each) => CREDENTIAL_VARIABLE.test(each))) {
      context.addIssue({ code: "custom", path: ["env", name], message: USE_A_SECRET });
    }
  });
export type McpServer = z.output<typeof mcpServer>;

export const agentSettingsKeys = {
  instructions: field.path.optional().describe("A Markdown file that the agent reads in every run."),
  skills: field.path.optional().describe("A folder of skills, each a folder with a SKILL.md."),
  mcpServers: z
    .record(z.string().regex(/^[a-zA-Z][\w-]{0,63}$/, "must be a short name, of letters, digits, - and _"), mcpServer)
    .optional()
    .describe("They run in the sandbox, or are reached under the task's network rules."),
};
