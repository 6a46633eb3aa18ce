import { parseXml, XmlElement } from "@rgrove/parse-xml";
import * as z from "zod";
import { messageOf } from "../../base/errors.js";
import type { AwsSource } from "../../spec/grant/secret-grant.js";
import type { CloudAccess } from "../cloud.js";
import { ROLE_SESSION_SECONDS } from "../limits.js";
import { unavailable } from "../sources.js";
import type { AwsKeys } from "./keys.js";
import { signerFor } from "./signer.js";

const word = z.string().regex(/^[!-~]+$/);
const sessionSchema = z.object({
  accessKeyId: word,
  secretAccessKey: word,
  sessionToken: word,
  expiration: z.coerce.date(),
});

function textIn(element: XmlElement | null | undefined, name: string): string | undefined {
  if (element?.name === name) return element.text.trim();
  const children = element?.children.filter((child) => child instanceof XmlElement) ?? [];
  return children.map((child) => textIn(child, name)).find((text) => text !== undefined);
}

function rootOf(text: string): XmlElement | null {
  try {
    return parseXml(text).root;
  } catch {
    return null;
  }
}

/** The session is named after the run, so CloudTrail shows which run made each call. */
export async function assumeRole(
  { arn, region, externalId, policy }: NonNullable<AwsSource["role"]>,
  keys: AwsKeys,
  access: CloudAccess,
): Promise<AwsKeys & { readonly expiration: Date }> {
  const hostname = `sts.${region}.amazonaws.com${region.startsWith("cn-") ? ".cn" : ""}`;
  const body = new URLSearchParams({
    ...{ Action: "AssumeRole", Version: "2011-06-15", RoleArn: arn },
    RoleSessionName: `mayfly-${access.runId}`.slice(0, 64),
    DurationSeconds: String(ROLE_SESSION_SECONDS),
    ...(externalId && { ExternalId: externalId }),
    ...(policy && { Policy: policy }),
  }).toString();
  const unsigned = { host: hostname, "content-type": "application/x-www-form-urlencoded" };
  const request = { method: "POST", protocol: "https:", hostname, path: "/", headers: unsigned, body };
  const { headers } = await signerFor(keys, "sts", region).sign(request);
  const refuse = (problem: string, remedy: string) => unavailable(access, access.redact(problem), remedy);
  const root = await access
    .fetch(`https://${hostname}/`, { method: "POST", headers, body, signal: access.signal })
    .then(async (reply) => rootOf(await reply.text()))
    .catch((error: Error) => {
      access.signal.throwIfAborted();
      throw refuse(
        `${hostname} gave no answer (${messageOf(error.cause ?? error)})`,
        "Check this machine's network, and upstream in the config.",
      );
    });
  const { data } = sessionSchema.safeParse({
    accessKeyId: textIn(root, "AccessKeyId"),
    secretAccessKey: textIn(root, "SecretAccessKey"),
    sessionToken: textIn(root, "SessionToken"),
    expiration: textIn(root, "Expiration"),
  });
  if (data) return data;
  const cause = [textIn(root, "Code"), textIn(root, "Message")].filter(Boolean).join(": ") || "its reply is unreadable";
  const remedy = `Check secrets.${access.name}.aws.role, and that the role trusts these credentials.`;
  throw refuse(`STS did not grant ${arn} (${access.redact(cause).slice(0, 400)})`, remedy);
}
