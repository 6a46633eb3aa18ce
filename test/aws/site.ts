import { Agent, request as httpsRequest } from "node:https";
import { buffer } from "node:stream/consumers";
import { S3Client } from "@aws-sdk/client-s3";
import { onTestFinished } from "vitest";
import { packKeys } from "../../src/secrets/aws/keys.js";
import { rule, startGateway } from "../gateway/harness.js";
import { KEYS, makeAws, type Serve } from "./stand-ins.js";

process.env.AWS_EC2_METADATA_DISABLED = "true";
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

export const ALL_OF_AWS = "*.amazonaws.com";
export const awsRule = (limits: any = {}, host = ALL_OF_AWS) => rule(host, { protocol: "aws", ...limits });

export const signatureFor = (keyId: string, service: string, region = "eu-west-1") =>
  `AWS4-HMAC-SHA256 Credential=${keyId}/20270104/${region}/${service}/aws4_request, SignedHeaders=host, Signature=${"0".repeat(64)}`;

export interface Sent {
  method?: string;
  headers?: Record<string, string | string[]>;
  body?: string | Buffer;
}

/** A gateway that holds AWS keys, with a stand-in behind every host. Its clients can connect only to it. */
export async function startAws(
  allow: any[],
  setting: { serve?: Serve; keys?: any; hosts?: string[] } & Record<string, any> = {},
) {
  const { serve, keys = KEYS, hosts = [ALL_OF_AWS], ...more } = setting;
  const aws = makeAws(serve);
  aws.known.push(keys);
  const site = await startGateway({ handler: aws.handler, allow, isDirect: true, ...more });
  await site.broker.lend({
    name: "AWS",
    hosts: hosts as any,
    header: "authorization",
    isAws: true,
    lease: async () => ({ value: packKeys(keys) }),
  });
  const keyId = site.broker.placeholders.AWS_ACCESS_KEY_ID!;
  const agent = Object.assign(new Agent({ keepAlive: true }), { createConnection: ({ host }: any) => site.tls(host) });
  onTestFinished(() => agent.destroy());

  /** The URL has no scheme, and its path goes as written. */
  function send(service: string, url: string, { method, headers, body }: Sent = {}) {
    const [, host, path] = /^([^/]+)(.*)$/.exec(url)!;
    const length = body === undefined ? {} : { "content-length": Buffer.byteLength(body) };
    const head = { authorization: signatureFor(keyId, service), ...length, ...headers };
    return new Promise<{ status: number; headers: any; bytes: Buffer; text: string }>((resolve, reject) => {
      httpsRequest(
        { agent, host, path, method: method ?? (body === undefined ? "GET" : "POST"), headers: head },
        async (reply) => {
          const bytes = await buffer(reply).catch(() => Buffer.from("broke off"));
          resolve({ status: reply.statusCode!, headers: reply.headers, bytes, text: bytes.toString() });
        },
      )
        .on("error", reject)
        .end(body);
    });
  }
  const s3 = (options: object = {}) =>
    new S3Client({
      region: "eu-west-1",
      credentials: { accessKeyId: keyId, secretAccessKey: keyId },
      requestHandler: { httpsAgent: agent },
      defaultsMode: "standard",
      ...options,
    });
  return { ...site, aws, keyId, send, s3 };
}

export const form = (body: string): Sent => ({
  body,
  headers: { "content-type": "application/x-www-form-urlencoded" },
});
export const json = (target: string, body = "{}"): Sent => ({
  body,
  headers: { "content-type": "application/x-amz-json-1.1", "x-amz-target": target },
});
