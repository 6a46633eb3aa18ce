// The `aws` and `google` of a secret.
import * as z from "zod";
import { section } from "../fields.js";
import type { CloudSource, StoredSource } from "../grant/secret-grant.js";

const MAX_POLICY_CHARACTERS = 2048;
/** With a token, these would give the sandbox credentials of its own. */
const GOOGLE_ISSUER = /^\*|^(oauth2|sts|iam|iamcredentials|www|accounts)\.(.+\.)?google(apis)?\.com$/;

const STS_REGIONS: Readonly<Record<string, string>> = { "aws-cn": "cn-north-1", "aws-us-gov": "us-gov-west-1" };

const role = section({
  arn: z
    .string()
    .regex(
      /^arn:aws[a-z-]*:iam::\d{12}:role\/[\w+=,.@/-]{1,512}$/,
      "must be a role's ARN, such as arn:aws:iam::123456789012:role/agent",
    ),
  region: z
    .string()
    .regex(/^[a-z]+(-[a-z]+)+-\d+$/, "must be a region, such as eu-west-1")
    .optional()
    .describe("Where STS is asked. Default: us-east-1."),
  externalId: z
    .string()
    .regex(/^[\w+=,.@:/-]{2,1224}$/, "must be an external id, as the role's trust policy has it")
    .optional(),
  policy: z
    .record(z.string(), z.unknown())
    .refine((policy) => "Statement" in policy, "must be an IAM policy, with a Statement")
    .refine(
      (policy) => JSON.stringify(policy).length <= MAX_POLICY_CHARACTERS,
      `may have at most ${MAX_POLICY_CHARACTERS} characters as JSON`,
    )
    .optional()
    .describe("A session policy, which narrows what the role may do."),
});

export function cloudKeys<Source extends z.ZodType>(source: Source) {
  const aws = section({
    accessKeyId: source.optional(),
    secretAccessKey: source.optional(),
    sessionToken: source.optional(),
    profile: z.string().min(1).optional().describe("Of the SDK's chain, which is used if no keys are given."),
    role: z.union([role.shape.arn, role]).optional().describe("Assumed for the run: its ARN, or a section."),
  }).superRefine((given, context) => {
    const count = [given.accessKeyId, given.secretAccessKey].filter(Boolean).length;
    const complain = (message: string) => context.addIssue({ code: "custom", message });
    if (count === 1 || (count === 0 && given.sessionToken))
      complain("needs both accessKeyId and secretAccessKey, or no key at all");
    else if (count === 2 && given.profile) complain("has both keys and a profile; remove one");
  });
  const google = section({
    credentials: source.optional().describe("A credentials file's JSON. Default: the application default credentials."),
    impersonate: z
      .string()
      .regex(/^[\w.-]+@[\w.-]+$/, "must be a service account's address")
      .optional(),
  });
  return {
    aws: aws
      .optional()
      .describe("Instead of from: AWS credentials, with which the gateway signs. {} for the SDK's chain."),
    google: google.optional().describe("Instead of from: Google's access tokens. {} for the default credentials."),
  };
}

type CloudKeys<Source> = z.output<z.ZodObject<ReturnType<typeof cloudKeys<z.ZodType<Source>>>>>;

/** Why a secret's keys cannot stand together. */
export function secretProblem(
  secret: Partial<Record<"from" | "aws" | "google" | "user" | "header" | "query", unknown>> & {
    hosts: readonly string[];
  },
): string | undefined {
  const { from, aws, google, hosts } = secret;
  if ([from, aws, google].filter(Boolean).length !== 1) return "needs exactly one of from, aws and google";
  if (secret.header && secret.query) return "has both header and query; remove one";
  const stray = !from && (["user", "header", "query"] as const).find((key) => secret[key] !== undefined);
  if (stray) return `has ${stray}, which is only for a secret with from`;
  const issuer = google && hosts.find((host) => GOOGLE_ISSUER.test(host));
  return issuer
    ? `has the host ${issuer}, where a token could get other credentials; name each API's own host, such as aiplatform.googleapis.com`
    : undefined;
}

export function resolveCloud<Source>(
  { aws = {}, google }: CloudKeys<Source>,
  resolve: (source: Source) => StoredSource,
): CloudSource {
  if (google) return { google: { ...google, credentials: google.credentials && resolve(google.credentials) } };
  const { accessKeyId, secretAccessKey, sessionToken, profile } = aws;
  const asked = typeof aws.role === "string" ? { arn: aws.role } : aws.role;
  const keys = accessKeyId &&
    secretAccessKey && {
      accessKeyId: resolve(accessKeyId),
      secretAccessKey: resolve(secretAccessKey),
      ...(sessionToken && { sessionToken: resolve(sessionToken) }),
    };
  const role = asked && {
    arn: asked.arn,
    region: asked.region ?? STS_REGIONS[asked.arn.split(":")[1] ?? ""] ?? "us-east-1",
    externalId: asked.externalId,
    policy: asked.policy && JSON.stringify(asked.policy),
  };
  return { aws: { profile, role, ...(keys && { keys }) } };
}
