import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { CopyObjectCommand, GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from "@aws-sdk/client-s3";
import { describe, expect, test } from "vitest";
import { kubeconfigFor } from "../../src/engine/protocol-setup.js";
import { rule } from "../gateway/harness.js";
import { ALL_OF_AWS, awsRule, form, json, type Sent, signatureFor, startAws } from "./site.js";
import { codec, frameOf, KEYS } from "./stand-ins.js";

const at = (prefix: string) => `${prefix}.eu-west-1.amazonaws.com`;
const [S3, SHOP, EC2, LOGS, LAMBDA, STS] = ["s3", "shop.s3", "ec2", "logs", "lambda", "sts"].map(at);
const SESSION = { ...KEYS, accessKeyId: `ASIA${"TESTSESSION99999"}`, sessionToken: "FwoG/a+session=token7f3a9c1e5b2d" };
const withHeaders = (sent: Sent, headers: Sent["headers"]): Sent => ({
  ...sent,
  headers: { ...sent.headers, ...headers },
});
type Call = [service: string, url: string, sent?: Sent];

describe("a call is signed again, and journalled by its meaning", () => {
  test("in each of AWS's protocols", async () => {
    const site = await startAws([awsRule()], { keys: SESSION });
    const cbor = { body: "\xa0", headers: { "smithy-protocol": "rpc-v2-cbor", "content-type": "application/cbor" } };
    const calls: [string, ...Call][] = [
      ["ec2:DescribeInstances", "ec2", `${EC2}/`, form("Action=DescribeInstances&Filter.1.Name=a+b%2Fc*")],
      ["ec2:DescribeVpcs", "ec2", `${EC2}/?Version=2016-11-15&Action=DescribeVpcs&x=%7E&x=a+b`],
      ["logs:FilterLogEvents", "logs", `${LOGS}/`, json("Logs_20140328.FilterLogEvents")],
      ["cloudwatch:ListMetrics", "monitoring", `${at("monitoring")}/service/Granite/operation/ListMetrics`, cbor],
      ["lambda:GetFunctionConfiguration", "lambda", `${LAMBDA}/2015-03-31/functions/arn%3Aaws%3Ax/configuration`],
      ["iam:ListRoles", "iam", "iam.amazonaws.com/", form("Action=ListRoles")],
      ["s3:GetObject", "s3", `${SHOP}/a%20b//c+d%C3%A9`, { headers: { "x-amz-security-token": "the sandbox's" } }],
    ];
    for (const [, ...call] of calls) expect(await site.send(...call), call[1]).toMatchObject({ status: 200 });
    const events = await site.journalled(calls.length);
    expect(events.map(({ meaning }) => meaning.action)).toEqual(calls.map(([action]) => action));
    expect(events.at(-1).meaning).toEqual({
      protocol: "aws",
      action: "s3:GetObject",
      resource: "shop",
      name: "a b//c+dé",
      scope: "eu-west-1",
    });
    expect(site.ofType("secret.used")).toHaveLength(calls.length);
    expect(JSON.stringify(site.aws.served.map(({ headers }) => headers))).not.toContain(site.keyId);
  });

  test("from the SDK, whose streamed upload passes as it is", async () => {
    const site = await startAws([awsRule({ buckets: ["shop"], access: "write" })]);
    const Body = Readable.from([Buffer.alloc(70_000, "a"), Buffer.alloc(70_000, "b")]);
    await site.s3().send(
      new PutObjectCommand({
        Bucket: "shop",
        Key: "v1/messages",
        Body,
        ContentLength: 140_000,
        Metadata: { my_key: "x" },
      }),
    );
    const [{ headers, body }] = site.aws.served as any;
    expect(headers).toMatchObject({
      "x-amz-content-sha256": "STREAMING-UNSIGNED-PAYLOAD-TRAILER",
      "x-amz-decoded-content-length": "140000",
      "content-encoding": "aws-chunked",
    });
    expect(body.toString()).toMatch(/b\r\n0\r\nx-amz-checksum-crc32:/);
  });

  test("and the SDK shows a denial as its own error, with the rule that would allow it", async () => {
    const site = await startAws([awsRule({ buckets: ["shop"] })]);
    const refusal = await site
      .s3()
      .send(new ListObjectsV2Command({ Bucket: "payroll" }))
      .catch((error) => error);
    expect(refusal).toMatchObject({ name: "AccessDenied", $metadata: { attempts: 1 } });
    expect(refusal.message).toMatch(/protocol: aws.*actions: \["?s3:ListBucket"?\], buckets: \[payroll\]/);
  });
});

describe("what a rule does not grant never leaves", () => {
  const put = { method: "PUT", body: "x" };
  const copy = (source: string): Call => [
    "s3",
    `${SHOP}/copy`,
    { method: "PUT", headers: { "x-amz-copy-source": source } },
  ];
  // Each with the rule that refuses it and, as a control, one that allows it.
  test.for<[string, any, any, ...Call]>([
    ["a write", {}, { services: ["ec2"], access: "write" }, "ec2", `${EC2}/`, form("Action=TerminateInstances")],
    ["a write by GET", {}, { actions: ["ec2:TerminateInstances"] }, "ec2", `${EC2}/?Action=TerminateInstances`],
    [
      "a write by its path",
      {},
      { actions: ["lambda:InvokeFunction"] },
      "lambda",
      `${LAMBDA}/2015-03-31/functions/GetX/%69nvocations`,
      { body: "{}" },
    ],
    ["another service", { services: ["s3"] }, { services: ["logs"] }, "logs", `${LOGS}/`, json("L.GetLogEvents")],
    ["another region", { regions: ["us-*"] }, { regions: ["eu-*"] }, "logs", `${LOGS}/`, json("L.GetLogEvents")],
    ["another bucket in the host", { buckets: ["logs"] }, { buckets: ["shop"] }, "s3", `${SHOP}/logs/key`],
    ["another bucket in the path", { buckets: ["shop"] }, { buckets: ["shop*"] }, "s3", `${S3}/shop2/key`],
    ["the list of buckets", { buckets: ["shop"] }, { services: ["s3"] }, "s3", `${S3}/`],
    [
      "a copy from another bucket",
      { buckets: ["shop"], access: "write" },
      { buckets: ["shop", "payroll"], access: "write" },
      ...copy("/payroll%2Fkey"),
    ],
    [
      "an upload that is made public",
      { actions: ["s3:PutObject"] },
      { actions: ["s3:PutObject", "s3:PutObjectAcl"] },
      "s3",
      `${SHOP}/key`,
      withHeaders(put, { "x-amz-acl": "public-read" }),
    ],
    [
      "an encoded subresource",
      { actions: ["s3:PutObject"] },
      { actions: ["s3:PutObjectAcl"] },
      "s3",
      `${SHOP}/key?%61cl`,
      put,
    ],
    [
      "a stored secret",
      { services: ["secretsmanager"], access: "write" },
      { actions: ["secretsmanager:GetSecretValue"] },
      "secretsmanager",
      `${at("secretsmanager")}/`,
      json("secretsmanager.GetSecretValue"),
    ],
  ])("%s", async ([, narrow, wide, ...call]) => {
    const [refusing, allowing] = [await startAws([awsRule(narrow)]), await startAws([awsRule(wide)])];
    expect(await refusing.send(...call)).toMatchObject({
      status: 403,
      text: expect.stringContaining("no rule allows"),
    });
    expect(refusing.resolved).toEqual([]);
    expect(await allowing.send(...call)).toMatchObject({ status: 200 });
  });

  test("whatever the rule: credentials, disguises, and hosts that anyone can have", async () => {
    const services = ["s3", "sts", "iam", "ecr", "ec2", "logs", "lambda", "s3-control", "execute-api"];
    const site = await startAws([awsRule({ services, access: "write" })]);
    const describing = form("Action=DescribeInstances");
    const signedBy = (authorization: string) => withHeaders(describing, { authorization });
    const tries: [RegExp, ...Call][] = [
      [/returns credentials/, "sts", `${STS}/`, form("Action=GetSessionToken")],
      [/returns credentials/, "sts", `${STS}/?Action=Assume%52ole`],
      [/returns credentials/, "iam", "iam.amazonaws.com/", form("Action=CREATEaccesskey")],
      [
        /returns credentials/,
        "ecr",
        `${at("api.ecr")}/`,
        json("AmazonEC2ContainerRegistry_V20150921.GetAuthorizationToken"),
      ],
      [/returns credentials/, "s3", `${SHOP}/?session`],
      [
        /returns credentials/,
        "s3",
        `${at("123456789012.s3-control")}/v20180820/accessgrantsinstance/dataaccess?target=a&permission=READ`,
      ],
      [/exactly one Action/, "sts", `${STS}/?Action=GetCallerIdentity`, form("Action=GetSessionToken")],
      [/exactly one Action/, "sts", `${STS}/`, form("Action=GetCallerIdentity&action=GetSessionToken")],
      [/exactly one Action/, "sts", `${STS}/`, form("Action=GetCallerIdentity&Operation=GetSessionToken")],
      [/cannot tell which/, "sts", `${STS}/`, json("STS.GetCallerIdentity", "Action=GetSessionToken")],
      [/cannot tell which/, "logs", `${LOGS}/?Action=DeleteLogGroup`, json("L.GetLogEvents")],
      [
        /cannot tell which/,
        "logs",
        `${LOGS}/`,
        withHeaders(json(""), { "x-amz-target": ["L.GetLogEvents", "L.DeleteLogGroup"] }),
      ],
      [
        /cannot tell which/,
        "lambda",
        `${LAMBDA}/2015-03-31/functions/f`,
        { ...json("L.GetFunction"), method: "DELETE" },
      ],
      [
        /compressed/,
        "sts",
        `${STS}/`,
        withHeaders({ ...form(""), body: gzipSync("Action=GetSessionToken") }, { "content-encoding": "gzip" }),
      ],
      [
        /taken for another/,
        "logs",
        `${LOGS}/`,
        withHeaders(json("L.GetLogEvents"), { x_amz_target: "L.DeleteLogGroup" }),
      ],
      [/override/, "s3", `${SHOP}/key`, { headers: { "x-http-method-override": "DELETE" } }],
      [/two ways/, "s3", `${S3}/shop/%2E%2E%2Fpayroll/key`],
      [/two ways/, ...copy("shop/../payroll/key")],
      [/not a bucket/, ...copy("arn:aws:s3:eu-west-1:123456789012:accesspoint/a/object/key")],
      [/does not take/, "s3", `${SHOP}/key?tagging&acl`, put],
      [/does not take/, "s3", `${SHOP}/?Action=AssumeRole`],
      [/knows no S3 action/, "s3", `${SHOP}/`, form("key=upload")],
      [/serves s3/, "sts", "sts.s3.amazonaws.com/", form("Action=GetCallerIdentity")],
      [/serves sts/, "ec2", `${STS}/`, describing],
      [/serves ec2 in us-east-1/, "ec2", "ec2.us-east-1.amazonaws.com/", describing],
      [/not an endpoint/, "ec2", "ec2-11-0-0-1.eu-west-1.compute.amazonaws.com/", describing],
      [/not an endpoint/, "ec2", "ec2.eu-west-1.elb.amazonaws.com/", describing],
      [/not an endpoint/, "execute-api", `${at("abc123.execute-api")}/prod`],
      [/not this run's/, "ec2", `${EC2}/`, signedBy(signatureFor("AKIASOMEONEELSE", "ec2"))],
      [/SigV4A/, "ec2", `${EC2}/`, signedBy(signatureFor(site.keyId, "ec2").replace("HMAC", "ECDSA-P256"))],
      [/SigV4 authorization/, "ec2", `${EC2}/`, signedBy(`Bearer ${site.keyId}`)],
      [
        /presigned/,
        "s3",
        `${SHOP}/key?X-Amz-Credential=${site.keyId}&X-Amz-Signature=0`,
        { headers: { authorization: "" } },
      ],
      [/holds a signature/, "s3", `${SHOP}/key?X-Amz-Signature=0`],
      [
        /cannot be signed again/,
        "logs",
        `${LOGS}/`,
        withHeaders(json("L.GetLogEvents"), { "x-amz-content-sha256": "STREAMING-AWS4-HMAC-SHA256-EVENTS" }),
      ],
      [/at most 10000 parameters/, "ec2", `${EC2}/`, form(`Action=DescribeVpcs${"&a".repeat(10_000)}`)],
      [/at most 2097152 bytes/, "ec2", `${EC2}/`, form(`Action=DescribeVpcs&a=${"b".repeat(2 ** 21)}`)],
    ];
    for (const [reason, ...call] of tries) expect.soft((await site.send(...call)).text, call[1]).toMatch(reason);
    expect(site.resolved).toEqual([]);
    const controls: Call[] = [
      ["sts", `${STS}/`, form("Action=GetCallerIdentity")],
      ["ec2", `${EC2}/`, describing],
      copy("shop/key"),
    ];
    for (const call of controls) expect(await site.send(...call)).toMatchObject({ status: 200 });
  });

  test("a semicolon in a form is sent as part of its value", async () => {
    const site = await startAws([awsRule()]);
    await site.send("ec2", `${EC2}/`, form("Action=DescribeVpcs&a=b;Action=DeleteVpc"));
    expect(site.aws.served[0]!.body.toString()).toBe("Action=DescribeVpcs&a=b%3BAction%3DDeleteVpc");
  });

  test("two rules together allow a copy from one bucket to another", async () => {
    const site = await startAws([awsRule({ buckets: ["logs"] }), awsRule({ buckets: ["shop"], access: "write" })], {
      serve: (_, response) => response.end("<CopyObjectResult></CopyObjectResult>"),
    });
    await site.s3().send(new CopyObjectCommand({ Bucket: "shop", Key: "b", CopySource: "logs/a" }));
    await expect(
      site.s3().send(new CopyObjectCommand({ Bucket: "logs", Key: "b", CopySource: "shop/a" })),
    ).rejects.toThrow(/no rule allows s3:CopyObject/);
  });

  test("a call that a rule holds for a person is signed only once they agree", async () => {
    const [shown, answers]: any[][] = [[], ["no", undefined]];
    const askToSend = async (held: any) => shown!.push(held) && answers!.shift();
    const site = await startAws([awsRule({ actions: ["ec2:StopInstances"], ask: true })], { asker: { askToSend } });
    const stop = () => site.send("ec2", `${EC2}/`, form("Action=StopInstances&InstanceId.1=i-1"));
    expect([(await stop()).status, (await stop()).status]).toEqual([403, 200]);
    expect(site.aws.served).toHaveLength(1);
    expect(shown![1]).toMatchObject({
      summary: expect.stringMatching(/ec2:StopInstances.*AWS/),
      text: expect.stringContaining("InstanceId.1=i-1"),
    });
  });

  test("an EKS cluster's kubeconfig takes its own token, not the AWS key that covers its host", async () => {
    const host = "abc.gr7.eu-west-1.eks.amazonaws.com";
    const site = await startAws([]);
    const token: any = { header: "authorization", hosts: [host], placeholder: "the-token" };
    expect(JSON.parse(kubeconfigFor([rule(host)], [...site.broker.issued, token])).users[0].user.token).toBe(
      "the-token",
    );
  });

  test("a store that is not AWS's must be named exactly", async () => {
    const allow = [awsRule({ buckets: ["shop"] }, "*.example.com")];
    const site = await startAws(allow, { hosts: ["store.example.com", "*.store.example.com"] });
    expect((await site.send("s3", "payroll.store.example.com/shop/key")).text).toMatch(/must name it exactly/);
    expect((await site.send("sts", "store.example.com/", form("Action=GetCallerIdentity"))).text).toMatch(/serves s3/);
    expect(await site.send("s3", "store.example.com/shop/key")).toMatchObject({ status: 200 });
  });
});

describe("no real key comes back", () => {
  test("a plain rule neither signs nor swaps", async () => {
    const site = await startAws([rule(ALL_OF_AWS)]);
    for (const authorization of [
      signatureFor(site.keyId, "s3"),
      `Bearer ${site.keyId}`,
      `Basic ${btoa(`a:${site.keyId}`)}`,
    ])
      expect(await site.send("s3", `${SHOP}/key`, { headers: { authorization } })).toMatchObject({ status: 403 });
    expect(site.ofType("secret.used")).toEqual([]);
  });

  test("in an error, an object or a reply that quotes the request", async () => {
    const serve = (_: any, response: any) =>
      response.setHeader("x-echo", SESSION.sessionToken).end(JSON.stringify(SESSION));
    const site = await startAws([awsRule()], { keys: SESSION, serve });
    const replies = [
      await site.send("s3", `${SHOP}/key`),
      await site.send("s3", `${SHOP}/key`, { headers: { "x-amz-content-sha256": "0".repeat(64) } }),
      await site.send("logs", `${LOGS}/`, json("L.GetLogEvents")),
    ];
    expect(replies.map(({ status }) => status)).toEqual([200, 403, 200]);
    for (const { text, headers } of replies) {
      expect(text).toContain("*".repeat(SESSION.sessionToken.length));
      for (const value of Object.values(SESSION))
        expect(text + JSON.stringify([headers, site.events])).not.toContain(value);
    }
  });

  test("in an event stream, whose frames stay whole", async () => {
    const frame = frameOf({ type: "error", error: { message: KEYS.secretAccessKey } });
    const serve = (_: any, response: any) =>
      response.setHeader("content-type", "application/vnd.amazon.eventstream").end(frame);
    const site = await startAws([awsRule()], { serve });
    const { bytes } = await site.send("logs", `${LOGS}/`, json("L.GetLogObject"));
    expect(JSON.parse(Buffer.from(codec.decode(bytes).body).toString()).message).toMatch(/^\*+$/);
  });

  test("though a range, and an object that is stored compressed, arrive as they are", async () => {
    const stored = gzipSync("hello");
    const serve = ({ headers }: any, response: any) =>
      headers.range
        ? response.writeHead(206).end(stored.subarray(2, 6))
        : response.setHeader("content-encoding", "gzip").end(stored);
    const site = await startAws([awsRule()], { serve });
    const get = async (Range?: string) =>
      Buffer.from(
        await (
          await site.s3().send(new GetObjectCommand({ Bucket: "shop", Key: "a", Range }))
        ).Body!.transformToByteArray(),
      );
    expect([await get(), await get("bytes=2-5")]).toEqual([stored, stored.subarray(2, 6)]);
  });
});
