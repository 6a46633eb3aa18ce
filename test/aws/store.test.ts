// The real SDK and CLI, through the gateway, to SeaweedFS, which checks every signature.
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer, request as httpRequest } from "node:http";
import { join } from "node:path";
import { Readable } from "node:stream";
import { crc32 } from "node:zlib";
import { GetObjectCommand, PutObjectCommand } from "@aws-sdk/client-s3";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startStore } from "../../scripts/fleet-servers.js";
import { listen } from "../gateway/harness.js";
import { FULL } from "../support/project.js";
import { makeTempFolder } from "../support/repos.js";
import { findTool } from "../support/tools.js";
import { awsRule, startAws } from "./site.js";
import { inSignedChunks } from "./stand-ins.js";

const [WEED, CLI] = FULL ? [findTool("weed"), findTool(join("..", "awscli", "bin", "aws"))] : [];
const STORE = "store.example.com";
const endpoint = `https://${STORE}`;

/** The CLI's only way out is a proxy on loopback, which hands each connection to the gateway. */
async function cliOf(site: Awaited<ReturnType<typeof startAws>>) {
  const proxy = createServer().on("connect", (_, socket) =>
    socket.write("HTTP/1.1 200 OK\r\n\r\n", () => site.gateway.accept(socket, 443)),
  );
  const env = {
    ...site.broker.placeholders,
    ...{ PATH: process.env.PATH, HOME: site.folder, AWS_CA_BUNDLE: site.caFile, AWS_DEFAULT_REGION: "eu-west-1" },
    ...{
      https_proxy: `http://127.0.0.1:${await listen(proxy)}`,
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_MAX_ATTEMPTS: "1",
    },
  };
  return (line: string) =>
    execa(CLI!, line.split(" "), { env, extendEnv: false, cwd: site.folder, reject: false, all: true });
}

describe.skipIf(!WEED || !CLI)("with SeaweedFS", () => {
  let folder: ReturnType<typeof makeTempFolder>;
  let store: Awaited<ReturnType<typeof startStore>>;
  beforeAll(async () => {
    folder = makeTempFolder();
    store = await startStore(WEED!, folder.path);
  });
  afterAll(async () => {
    await store?.stop();
    await folder[Symbol.asyncDispose]();
  });

  function startSite(limits: object, wrongKey?: string) {
    const [accessKeyId, key] = [store.config.accessKeyId, store.config.secretAccessKey].map(({ file }) =>
      readFileSync(file, "utf8"),
    );
    // SeaweedFS speaks no TLS here, so this passes its requests on as they are.
    const handler = (request: any, response: any) => {
      const { method, url: path, headers } = request;
      const onward = httpRequest({ host: "127.0.0.1", port: store.port, method, path, headers }, (reply) =>
        reply.pipe(response.writeHead(reply.statusCode, reply.headers)),
      );
      request.pipe(onward.on("error", () => response.destroy()));
    };
    return startAws([awsRule({ buckets: ["mayfly"], ...limits }, STORE)], {
      handler,
      http2: false,
      hosts: [STORE],
      keys: { accessKeyId, secretAccessKey: wrongKey ?? key },
    });
  }

  test("the SDK streams an upload and reads it back, but not if the gateway's key is wrong", async () => {
    const [content, object] = [randomBytes(300_000), { Bucket: "mayfly", Key: "a b/c+d=é(1)*.bin" }];
    const upload = () =>
      new PutObjectCommand({ ...object, Body: Readable.from([content]), ContentLength: content.length });
    const s3 = (await startSite({ access: "write" })).s3({ endpoint, forcePathStyle: true });
    await s3.send(upload());
    expect(content.equals(await (await s3.send(new GetObjectCommand(object))).Body!.transformToByteArray())).toBe(true);
    const wrong = (await startSite({}, "not-the-key")).s3({ endpoint, forcePathStyle: true });
    await expect(wrong.send(new GetObjectCommand(object))).rejects.toMatchObject({ name: "SignatureDoesNotMatch" });
  });

  test.for(["", "-TRAILER"])("an upload in signed chunks%s is signed again, chunk by chunk", async (suffix) => {
    const site = await startSite({ access: "write" });
    const chunks = [randomBytes(65_536), randomBytes(65_536), randomBytes(1000)];
    const content = Buffer.concat(chunks);
    const checksum = Buffer.from(crc32(content).toString(16).padStart(8, "0"), "hex").toString("base64");
    const headers = {
      "x-amz-content-sha256": `STREAMING-AWS4-HMAC-SHA256-PAYLOAD${suffix}`,
      "x-amz-decoded-content-length": String(content.length),
      "content-encoding": "aws-chunked",
      ...(suffix && { "x-amz-trailer": "x-amz-checksum-crc32" }),
    };
    const body = inSignedChunks(chunks, suffix && `x-amz-checksum-crc32:${checksum}`);
    expect(await site.send("s3", `${STORE}/mayfly/chunks`, { method: "PUT", headers, body })).toMatchObject({
      status: 200,
    });
    expect((await site.send("s3", `${STORE}/mayfly/chunks`)).bytes.equals(content)).toBe(true);
  });

  test("the CLI moves a file in parts both ways, and can delete it only if a rule says so", async () => {
    const site = await startSite({ actions: ["s3:PutObject", "s3:GetObject", "s3:ListBucket"] });
    const [aws, content, to] = [await cliOf(site), randomBytes(17_000_000), `--endpoint-url ${endpoint}`];
    writeFileSync(join(site.folder, "up"), content);
    expect(await aws(`s3 cp up s3://mayfly/parts/big ${to} --quiet`)).toMatchObject({ exitCode: 0 });
    expect((await aws(`s3 rm s3://mayfly/parts/big ${to}`)).all).toMatch(
      /AccessDenied.*no rule allows s3:DeleteObject/,
    );
    expect(await aws(`s3 sync s3://mayfly/parts down ${to} --quiet`)).toMatchObject({ exitCode: 0 });
    expect(readFileSync(join(site.folder, "down/big")).equals(content)).toBe(true);
    expect(site.ofType("net.http").map(({ meaning, status }) => `${meaning.action} ${status}`)).toEqual(
      expect.arrayContaining(["s3:UploadPart 200", "s3:GetObject 206"]),
    );
    expect(
      await (await cliOf(await startSite({ access: "write" })))(`s3 rm s3://mayfly/parts/big ${to}`),
    ).toMatchObject({ exitCode: 0 });
  });
});

test.skipIf(!CLI)("the CLI shows a denial as an error of each kind of service", async () => {
  const site = await startAws([awsRule()]);
  const aws = await cliOf(site);
  for (const line of [
    "ec2 delete-vpc --vpc-id a",
    "sts get-session-token",
    "logs delete-log-group --log-group-name a",
    "lambda delete-function --function-name a",
    "gamelift delete-alias --alias-id a",
  ])
    expect((await aws(line)).all).toMatch(/\(AccessDenied\) when calling .*Mayfly denied/);
  expect(await aws("logs describe-log-groups")).toMatchObject({ exitCode: 0 });
  expect(site.aws.served).toHaveLength(1);
});
