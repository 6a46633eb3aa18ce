import * as z from "zod";
import { defaultPortOf, PROTOCOL_NAMES, ruleProblem } from "../policy/network.js";
import { KIND_KEYS, type KindKey, RULE_KINDS } from "../policy/rule-kinds/index.js";
import { bareName, host, list, section } from "./fields.js";

const method = z
  .string()
  .regex(/^[A-Za-z]{3,16}$/, "must be an HTTP method, such as GET")
  .transform((name) => name.toUpperCase());

const urlPath = z
  .string()
  .max(1024)
  .regex(/^\/[!-"$->@-~]*$/, 'must be a percent-encoded path with no query, such as "/v1/**"');

const PRESETS = ["npm", "apt", "pip", "go", "cargo", "maven"];

/** Protocols may share a key, so its items are checked once the protocol is known. */
function kindKey(key: KindKey) {
  const uses = Object.entries(RULE_KINDS).filter(([, { keys }]) => key in keys);
  const description = uses.map(([name, { keys }]) => `With protocol: ${name}. ${keys[key].description}`).join(" ");
  return list(z.string().max(1024)).min(1).optional().describe(description);
}
const kindKeys = Object.fromEntries(KIND_KEYS.map((key) => [key, kindKey(key)])) as Record<
  KindKey,
  ReturnType<typeof kindKey>
>;

const detailedRule = section({
  host: host.optional(),
  protocol: z.enum(PROTOCOL_NAMES).optional(),
  port: z.int().min(1).max(65535).optional(),
  methods: list(method).min(1).optional(),
  paths: list(urlPath).min(1).optional(),
  database: z
    .string()
    .regex(/^[!-~]{1,63}$/, "must be a database's name: up to 63 ASCII characters, with no space")
    .optional()
    .describe("With protocol: postgres, the only database that may be opened."),
  ...kindKeys,
  access: z.enum(["read", "write"]).optional().describe("For a protocol that tells the two apart. Default: read."),
  ask: z.boolean().optional().describe("Each request that the rule matches waits for a person."),
  preset: bareName.optional().describe(`A package preset (${PRESETS.join(", ")}) instead of a host.`),
});

export const networkEntry = z.union([host, detailedRule]).transform((entry, context) => {
  if (typeof entry === "string" && PRESETS.includes(entry)) {
    const message = `could be a preset or a host. Write { preset: ${entry} }, or { host: ${entry} }`;
    context.addIssue({ code: "custom", message });
    return z.NEVER;
  }
  const { preset, ...rule }: z.output<typeof detailedRule> = typeof entry === "string" ? { host: entry } : entry;
  if (preset !== undefined && Object.keys(rule).length === 0) return { preset };
  if (preset === undefined && rule.host !== undefined) {
    const protocol = rule.protocol ?? "https";
    const port = rule.port ?? defaultPortOf(protocol);
    const problem = ruleProblem({ ...rule, host: rule.host, protocol });
    if (problem === undefined && port !== undefined) return { ...rule, host: rule.host, protocol, port };
    context.addIssue({ code: "custom", message: problem ?? `needs a port, as its protocol is ${protocol}` });
    return z.NEVER;
  }
  context.addIssue({ code: "custom", message: "needs either a host, or a preset and nothing else" });
  return z.NEVER;
});
export type NetworkEntry = z.output<typeof networkEntry>;
