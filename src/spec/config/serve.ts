import * as z from "zod";
import * as field from "../fields.js";
import type { SecretSource } from "../grant/secret-grant.js";
import { resolveSource, secretSourceSchema } from "./secret.js";
import { resolveTeam, type TeamSettings, teamKeys } from "./team.js";

const { section } = field;

const address = z.string().min(1);
const port = z.int().min(0).max(65535);
const webUrl = z.url({ protocol: /^https?$/, error: "must be an HTTP or HTTPS URL" });
const origin = webUrl.refine(
  (text) => !URL.canParse(text) || new URL(text).href === `${new URL(text).origin}/`,
  "must have no path or log-in; write one such as https://mayfly.example.com",
);

const serveSchema = section({
  host: address.optional().describe("The address that the page listens on. Default: 127.0.0.1."),
  port: port.optional().describe("Default: 7419."),
  url: origin.optional().describe("The page's public address, behind a proxy."),
  webhookHost: address.optional().describe("The address of webhookPort. Default: 127.0.0.1."),
  webhookPort: port.optional().describe("A second port, which has the webhooks and the health route alone."),
  concurrency: z
    .int()
    .min(1)
    .max(256)
    .optional()
    .describe("Turns at once, and as many runs that people start. Default: 2."),
  drain: field.duration(86_400e3).optional().describe("How long running turns may go on after SIGTERM. Default: 60s."),
  notify: section({
    url: z.union([webUrl, secretSourceSchema]).describe("A URL, or where to read one that is itself a secret."),
    secret: secretSourceSchema.describe("Signs each notification."),
  })
    .optional()
    .describe("Told when a run awaits approval or is blocked, or a loop pauses itself."),
  ...teamKeys,
}).superRefine((serve, context) => {
  for (const key of ["groups", "usdPerPersonPerDay"] as const)
    if (serve[key] !== undefined && serve.oidc === undefined)
      context.addIssue({ code: "custom", path: [key], message: "needs serve.oidc, which says who a person is" });
});

export interface ServeSettings {
  readonly host: string;
  readonly port: number;
  /** An origin, with no final slash. */
  readonly url: string | undefined;
  readonly webhookHost: string;
  readonly webhookPort: number | undefined;
  readonly concurrency: number;
  readonly drainMs: number;
  readonly notify: { readonly url: string | SecretSource; readonly secret: SecretSource } | undefined;
  /** Absent where one person has the server. */
  readonly team: TeamSettings | undefined;
}

/** `folder` holds the config. */
function resolveServe(serve: z.output<typeof serveSchema>, folder: string): ServeSettings {
  const notify = serve.notify;
  return {
    host: serve.host ?? "127.0.0.1",
    port: serve.port ?? 7419,
    url: serve.url && new URL(serve.url).origin,
    webhookHost: serve.webhookHost ?? "127.0.0.1",
    webhookPort: serve.webhookPort,
    concurrency: serve.concurrency ?? 2,
    drainMs: serve.drain ?? 60_000,
    team: resolveTeam(serve, folder),
    notify: notify && {
      url: typeof notify.url === "string" ? notify.url : resolveSource(notify.url, folder),
      secret: resolveSource(notify.secret, folder),
    },
  };
}

export const DEFAULT_SERVE = resolveServe({}, "/");

export const configSection = { schema: field.orEmpty(serveSchema), resolve: resolveServe };
