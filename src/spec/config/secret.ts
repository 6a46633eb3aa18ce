import * as z from "zod";
import { withholdVariable } from "../../base/program-environment.js";
import * as field from "../fields.js";
import type { SecretGrant, SecretSource, VaultSource } from "../grant/secret-grant.js";
import { cloudKeys, resolveCloud, secretProblem } from "./cloud-secret.js";
import { resolvePath, resolveRepositories } from "./paths.js";

const { list, path, section } = field;

const sources = { env: z.string().min(1).optional(), file: path.optional(), command: field.command.optional() };
const hasOneKey = (source: object) => Object.keys(source).length === 1;

export const secretSourceSchema = section(sources).refine(hasOneKey, "needs exactly one of env, file and command");

export const vaultPath = z
  .string()
  .max(1024)
  .refine(
    (text) => text.split("/").every((part) => !/^\.{0,2}$/.test(part)),
    "must be a path in Vault with no / at either end, such as secret/app",
  );

const vaultSourceSchema = section({
  path: vaultPath.describe("Such as secret/app (KV version 2) or database/creds/reader (dynamic)."),
  field: z.string().min(1).describe("The field that holds the value, such as password."),
  userField: z.string().min(1).optional().describe("The field with the database user. Default: a lease's username."),
});

const storedSourceSchema = section({ ...sources, vault: vaultSourceSchema.optional() }).refine(
  hasOneKey,
  "needs exactly one of env, file, command and vault",
);

const secretSchema = section({
  from: storedSourceSchema.optional(),
  ...cloudKeys(storedSourceSchema),
  user: field.text.min(1).optional().describe("The database user whose password this is."),
  hosts: list(field.host).min(1).describe("The only hosts that ever get the real value."),
  header: z
    .string()
    .regex(/^[\w-]{1,64}$/, "must be a header's name, such as x-api-key")
    .transform((name) => name.toLowerCase())
    .optional()
    .describe("The only header that it is put in. Default: authorization."),
  query: z
    .string()
    .regex(/^[\w.-]{1,64}$/, "must be a query parameter's name, such as key")
    .optional()
    .describe("Instead of a header, the only query parameter that it is put in."),
  repos: list(z.string()).optional().describe("Only these may use it. Without it, any task that you trust may."),
}).superRefine((secret, context) => {
  const message = secretProblem(secret);
  if (message) context.addIssue({ code: "custom", message });
});

export interface OfferedSecret extends Omit<SecretGrant, "header"> {
  /** Absent: the one that the agent's preset names, or else `authorization`. */
  readonly header: string | undefined;
  /** Absent: any trusted task may ask for it. */
  readonly repos: readonly string[] | undefined;
}

/** Every source in a config passes through here, so this is where its variable is withheld from other programs. */
export function resolveSource(
  { env, file, command = "" }: z.output<typeof secretSourceSchema>,
  folder: string,
): SecretSource {
  if (env === undefined) return file !== undefined ? { file: resolvePath(file, folder) } : { command, cwd: folder };
  withholdVariable(env);
  return { env };
}

export const DEFAULT_VAULT_TOKEN = { env: "VAULT_TOKEN" } as const;

/** Vault's own token counts as a source only once a secret is kept there. Until then a `command` may be using it. */
function resolveVaultSource(vault: VaultSource) {
  withholdVariable(DEFAULT_VAULT_TOKEN.env);
  return { vault };
}

const resolveStored = (source: z.output<typeof storedSourceSchema>, folder: string) =>
  source.vault ? resolveVaultSource(source.vault) : resolveSource(source, folder);

const resolveSecret = (name: string, secret: z.output<typeof secretSchema>, folder: string): OfferedSecret => ({
  name,
  from: secret.from
    ? resolveStored(secret.from, folder)
    : resolveCloud(secret, (source) => resolveStored(source, folder)),
  ...(secret.user !== undefined && { user: secret.user }),
  ...(secret.query !== undefined && { query: secret.query }),
  hosts: secret.hosts,
  header: secret.header,
  repos: secret.repos && resolveRepositories(secret.repos, folder),
});

const secretsSchema = z.record(field.variableName, secretSchema);

const resolveSecrets = (secrets: z.output<typeof secretsSchema>, folder: string) =>
  new Map(Object.entries(secrets).map(([name, secret]) => [name, resolveSecret(name, secret, folder)]));

export const configSection = { schema: field.orEmpty(secretsSchema), resolve: resolveSecrets };
