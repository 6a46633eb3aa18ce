// The keys under `serve` that say who may log in, and what each of them may do.
import * as z from "zod";
import * as field from "../fields.js";
import type { SecretSource } from "../grant/secret-grant.js";
import { resolveSource, secretSourceSchema } from "./secret.js";

const { section } = field;

export const ROLES = ["view", "run", "approve", "administer"] as const;
export type Role = (typeof ROLES)[number];

const DEFAULT_USD_PER_DAY = { person: 100, group: 500 };

/** Whether a token may be sent there: over TLS, or else without leaving this machine. */
export const isPrivateRoute = ({ protocol, hostname }: URL): boolean =>
  protocol === "https:" || (protocol === "http:" && /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostname));

const word = z.string().min(1).max(200);
const usdPerDay = z.union([z.number().positive(), z.literal(false)]).optional();
const pattern = z
  .string()
  .refine(
    (text) => !/^$|^\s|\s$|,\s/.test(text),
    'must be one pattern, such as "https://github.com/acme/*". Put several in a list',
  );
const repositories = (what: string) => field.oneOrMore(pattern).optional().describe(`${what} ** is all.`);

const groupSchema = section({
  view: repositories("Repositories whose runs its members may see."),
  run: repositories("Repositories where they may start, stop and resume runs."),
  approve: repositories("Repositories where they may approve what others started."),
  administer: repositories("Repositories where they may do all that, and make service tokens."),
  usdPerDay: usdPerDay.describe("What its members' runs may cost together in a day; false for no cap. Default: 500."),
});

export const teamKeys = {
  oidc: section({
    issuer: z
      .string()
      .refine((text) => URL.canParse(text) && isPrivateRoute(new URL(text)), "must be an HTTPS URL")
      .describe("The provider's address, as it stands in its tokens."),
    clientId: word.describe("The name that the provider has for this server."),
    clientSecret: secretSourceSchema.describe("Where to read that client's secret."),
    groupsClaim: word.optional().describe("The claim that lists a person's groups. Default: groups."),
    scopes: field
      .list(z.string().regex(/^[!#-[\]-~]+$/, "must be one scope, such as groups"))
      .optional()
      .describe("Asked for beside openid. Default: email, profile, and groups where the provider has it."),
  })
    .optional()
    .describe("People log in with this OpenID Connect provider, and no longer with the token."),
  groups: z.record(word, groupSchema).optional().describe("The roles of each of the provider's groups."),
  usdPerPersonPerDay: usdPerDay.describe("What one person's runs may cost in a day; false for no cap. Default: 100."),
};

/** For each role, patterns of repositories. */
export type Roles = Readonly<Partial<Record<Role, readonly string[] | undefined>>>;

export interface TeamSettings {
  readonly issuer: string;
  readonly clientId: string;
  readonly clientSecret: SecretSource;
  readonly groupsClaim: string;
  readonly scopes: readonly string[] | undefined;
  /** A cap that is lifted is infinite. */
  readonly groups: ReadonlyMap<string, { readonly roles: Roles; readonly usdPerDay: number }>;
  readonly usdPerPersonPerDay: number;
}

const capOf = (given: number | false | undefined, usual: number) => (given === false ? Infinity : (given ?? usual));

export function resolveTeam(given: z.output<z.ZodObject<typeof teamKeys>>, folder: string): TeamSettings | undefined {
  const { oidc, groups = {}, usdPerPersonPerDay } = given;
  if (oidc === undefined) return undefined;
  return {
    issuer: oidc.issuer,
    clientId: oidc.clientId,
    clientSecret: resolveSource(oidc.clientSecret, folder),
    groupsClaim: oidc.groupsClaim ?? "groups",
    scopes: oidc.scopes,
    groups: new Map(
      Object.entries(groups).map(([name, { usdPerDay: cap, ...roles }]) => [
        name,
        { roles, usdPerDay: capOf(cap, DEFAULT_USD_PER_DAY.group) },
      ]),
    ),
    usdPerPersonPerDay: capOf(usdPerPersonPerDay, DEFAULT_USD_PER_DAY.person),
  };
}
