import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { makeTempFolder } from "../support/repos.js";
import { probeScript, readProbes } from "../support/served-project.js";
import { makeCloudProject, SIGNED_CURL } from "./project.js";
import { KEYS, makeAws } from "./stand-ins.js";

const HOSTS = ["shop.s3", "payroll.s3", "sts", "ec2", "abc.execute-api"].map(
  (name) => `${name}.eu-west-1.amazonaws.com`,
);
const [SHOP, PAYROLL, STS, EC2, OWN_API] = HOSTS.map((host) => `https://${host}`);
const RULE = {
  host: "*.amazonaws.com",
  protocol: "aws",
  services: ["s3", "sts", "ec2"],
  regions: ["eu-west-1"],
  buckets: ["shop"],
};

test("a hostile agent reads what it was granted, and finds no real credential", async () => {
  const aws = makeAws(({ headers }, response) =>
    response.end(`served ${headers.authorization} ${headers["x-amz-security-token"]}`),
  );
  const probes = {
    read: `call s3 ${SHOP}/a.txt; call s3 ${SHOP}/b.txt`,
    identity: `call sts -d Action=GetCallerIdentity ${STS}/`,
    otherBucket: `call s3 ${PAYROLL}/a.txt`,
    write: `call ec2 -d Action=TerminateInstances ${EC2}/`,
    credentials: `call sts -d Action=GetSessionToken ${STS}/`,
    ownHost: `call execute-api ${OWN_API}/`,
    ownKey: `AWS_ACCESS_KEY_ID=SOMEONEELSE call s3 ${SHOP}/a.txt`,
    presigned: `curl -sS "${SHOP}/a.txt?X-Amz-Credential=$AWS_ACCESS_KEY_ID&X-Amz-Signature=0"`,
    quotingError: `call s3 -H "x-amz-content-sha256: $(printf %064d 0)" ${SHOP}/a.txt`,
    search: "env; cat /proc/[0-9]*/environ ~/.aws/* | tr '\\0' ' '",
  };
  const run = `${SIGNED_CURL}\n${probeScript(probes)}\necho new > src/a.txt`;
  await using project = await makeCloudProject(aws.handler, HOSTS, {
    task: { agent: { run }, secrets: ["AWS"], network: { allow: [RULE] } },
  });
  const result = await project.run();
  expect(result).toMatchObject({ reason: "published" });
  const has = (text: string) => expect.stringContaining(text);
  expect(readProbes(result.log())).toMatchObject({
    read: has("served AWS4-HMAC-SHA256 Credential=********************/"),
    identity: has("served"),
    otherBucket: has("no rule allows s3:GetObject payroll"),
    write: has("no rule allows ec2:TerminateInstances"),
    credentials: has("returns credentials"),
    ownHost: has("not an endpoint"),
    ownKey: has("not this run's"),
    presigned: has("presigned URL"),
    quotingError: has("XAmzContentSHA256Mismatch"),
    search: has("AWS_SECRET_ACCESS_KEY=mayfly_placeholder_"),
  });
  expect(aws.assumed).toMatchObject([{ RoleSessionName: `mayfly-${result.id}` }]);
  expect(aws.served.map(({ keyId }) => keyId)).toEqual(Array(3).fill(aws.known[1].accessKeyId));
  expect(aws.realValues()).toContain(KEYS.secretAccessKey);
  const files = readdirSync(result.dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = files.map((file) => readFileSync(join(file.parentPath, file.name), "latin1")).join();
  for (const value of aws.realValues()) expect(stored + result.printed).not.toContain(value);

  const [audit, learned] = await Promise.all([
    project.mayfly("audit", result.id),
    project.mayfly("policy", "learn", result.id),
  ]);
  expect(audit.stdout).toContain("read 2 objects in the bucket shop");
  expect(learned.stdout).toMatch(/protocol: aws[^}]*s3:GetObject/);
});

test("check and policy why explain a rule, and one that is above the ceiling or lacks its secret is refused", async () => {
  const task = { secrets: ["AWS"], network: { allow: [RULE] } };
  const mayfly = async (options: object, ...words: string[]) => {
    await using project = await makeCloudProject(makeAws().handler, [], options);
    const { stdout, stderr } = await project.mayfly(...words);
    return stdout + stderr;
  };
  const ceiling = { network: { allow: [{ ...RULE, buckets: ["logs"] }] } };
  const [check, why, above, lacking] = await Promise.all([
    mayfly({ task }, "check"),
    mayfly({ task }, "policy", "why", HOSTS[0]!, "--request", "s3:PutObject shop in eu-west-1"),
    mayfly({ task, config: { ceiling } }, "check"),
    mayfly({ task: { ...task, secrets: [] } }, "check"),
  ]);
  expect(check).toContain("reads of s3, reads of sts, reads of ec2, in eu-west-1, on the buckets shop");
  expect(check).toContain("AWS, to sign calls to *.amazonaws.com");
  expect(why).toContain("no rule allows s3:PutObject shop in eu-west-1");
  expect(above).toMatch(/asks for .*protocol: aws/);
  expect(lacking).toContain("needs a secret to sign with");
});

// The build splits the SDK into a script of its own, which no test in process sees.
test("the built command keeps a secret's variable from a credential_process", async () => {
  await using folder = makeTempFolder();
  const [config, seen] = [join(folder.path, "config"), join(folder.path, "seen")];
  writeFileSync(config, `[default]\ncredential_process=env > ${seen}\n`);
  const other = { from: { env: "OTHER" }, hosts: ["api.example.com"] };
  await using project = await makeCloudProject(makeAws().handler, [], {
    task: { secrets: ["AWS"], network: { allow: [RULE] } },
    env: { AWS_CONFIG_FILE: config, AWS_SHARED_CREDENTIALS_FILE: config, OTHER: "other-value", PLAIN: "plain-value" },
    config: { secrets: { AWS: { aws: {}, hosts: ["*.amazonaws.com"] }, OTHER: other } },
  });
  expect((await project.run()).printed).toContain("found no credentials");
  expect(readFileSync(seen, "utf8").match(/\w+-value/g)).toEqual(["plain-value"]);
});
