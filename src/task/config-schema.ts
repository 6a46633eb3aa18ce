import * as z from "zod";
import { canonicalHost } from "../policy/hosts.js";
import * as field from "./fields.js";
import { secretSchema } from "./secret-config.js";

const { list, orEmpty, path, section } = field;

/** What an operator's ceiling and a shipped policy can both say. Neither can grant anything. */
const restrictions = {
  isolation: z.enum(["vm", "container"]).optional().describe("The least that will do. Emulation is not a vm."),
  network: orEmpty(
    section({
      allow: list(field.networkEntry).optional().describe("A task's rules must lie inside these."),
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
    }),
  ),
  budget: orEmpty(field.budget),
  sandbox: orEmpty(section(field.sandboxLimits)),
  publish: orEmpty(section({ prefix: z.string().optional().describe("Branches start with this. Default: mayfly/.") })),
};

const ceilingSchema = section(restrictions);
export type Restrictions = z.output<typeof ceilingSchema>;

export const policySchema = section({ version: field.formatVersion, description: z.string(), ...restrictions });

function splitEndpoint(text: string) {
  const [, name, address, port] = /^(?:([^:[\]\s]+)|\[([0-9a-fA-F:.]+)\]):(\d{1,5})$/.exec(text) ?? [];
  const host = name ?? address;
  return host !== undefined && Number(port) >= 1 && Number(port) <= 65535 ? { host, port: Number(port) } : undefined;
}

const connectTo = z.record(z.string(), z.string()).transform((pairs, context) => {
  const routes = new Map<string, { host: string; port: number }>();
  for (const [key, value] of Object.entries(pairs)) {
    const from = splitEndpoint(key);
    const name = from && canonicalHost(from.host);
    const to = splitEndpoint(value);
    if (from && name && to) routes.set(`${name}:${from.port}`, to);
    else
      context.addIssue({
        code: "custom",
        path: [key],
        message: 'must read like "api.example.com:443": "127.0.0.1:8443"',
      });
  }
  return routes;
});

export const configSchema = section({
  $schema: z.string().optional(),
  version: field.formatVersion,
  repos: orEmpty(list(z.string())).describe("The repositories that a task may name."),
  trustedTasks: orEmpty(list(path)).describe("Folders whose tasks may name a repository other than their own."),
  secrets: orEmpty(z.record(field.variableName, secretSchema)),
  upstream: orEmpty(
    section({
      connectTo: orEmpty(connectTo).describe("Like curl's --connect-to. The target may be private."),
      allowPrivate: orEmpty(list(field.host)).describe("Names that may resolve to private addresses."),
      caFile: path.optional().describe("Trusted beside the roots that Node trusts."),
    }),
  ),
  presets: orEmpty(z.record(field.bareName, section({ credentials: z.boolean() }))).describe(
    "With credentials: true, the gateway adds your own client's log-in to a preset's requests.",
  ),
  images: orEmpty(
    section({
      maxAge: field
        .duration(3650 * 86_400e3)
        .optional()
        .describe("An older image is rebuilt. Default: 14d."),
      mirror: z.url().optional().describe("The Debian mirror to build from."),
    }),
  ),
  ceiling: orEmpty(ceilingSchema).describe("A task that asks for more is refused. Restrictions are added to it."),
});
