// What `check` and `policy why` say of secrets, and of the hosts that they are for.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { describeUses } from "../../src/engine/secret-uses.js";
import { explainTarget } from "../../src/ops/why.js";
import { loadConfig } from "../../src/spec/config/index.js";
import { grantTask } from "../../src/spec/grant/index.js";
import { loadTask } from "../../src/spec/task/file.js";
import { makeTempFolder } from "../support/repos.js";

const folder = makeTempFolder();
afterAll(() => folder[Symbol.asyncDispose]());
const save = (name: string, value: object) => {
  writeFileSync(join(folder.path, name), JSON.stringify({ version: 1, ...value }));
  return join(folder.path, name);
};
const from = { file: "unread" };
const secrets = {
  AWS: { aws: {}, hosts: ["*.amazonaws.com"] },
  DB: { from, user: "app", hosts: ["db.example.com"] },
  MAPS: { from, query: "mapkey", hosts: ["maps.example.com"] },
  TOKEN: { from, hosts: ["api.example.com"] },
};
const allow = [
  { host: "*.amazonaws.com", protocol: "aws" },
  { host: "db.example.com", protocol: "postgres" },
  ...["maps", "api", "docs"].map((name) => `${name}.example.com`),
];
const task = { agent: { run: "x" }, gate: "x", secrets: Object.keys(secrets), network: { allow } };
const grant = await grantTask(
  await loadTask(save("task.yaml", task)),
  await loadConfig(save("config.yaml", { secrets }), true, save("system.yaml", {})),
  { addresses: [], taskPath: undefined },
);

test("each secret is described as it is used", () => {
  expect(grant.secrets.map((secret) => describeUses(secret, grant.network.agent.policy.allow))).toEqual([
    ["to sign calls to *.amazonaws.com"],
    ["to log in as app to PostgreSQL on db.example.com"],
    ["in ?mapkey=, to maps.example.com"],
    ["in authorization, to api.example.com"],
  ]);
});

test.for<[target: string, verdict: string, words: string, request?: string]>([
  ["maps.example.com/?mapkey=$MAPS", "allow", "the real MAPS goes in ?mapkey="],
  ["maps.example.com/?mapkey=hunter2", "deny", "takes only $MAPS in ?mapkey="],
  ["api.example.com/?a=1;api_key=hunter2", "deny", "the query parameter apikey holds a credential"],
  ["api.example.com/?token=$TOKEN", "allow", "?token= keeps its placeholder"],
  ["docs.example.com/?key=hunter2", "allow", "allows it"],
  ["logs.eu-west-1.amazonaws.com", "allow", "allows some requests"],
  ["abc.execute-api.eu-west-1.amazonaws.com", "deny", "is not an endpoint"],
  ["ec2-1-2-3-4.compute-1.amazonaws.com", "deny", "is not an endpoint", "ec2:DescribeInstances in us-east-1"],
  ["monitoring.eu-west-1.amazonaws.com", "allow", "allows it", "cloudwatch:ListMetrics in eu-west-1"],
  ["logs.eu-west-1.amazonaws.com", "deny", "serves logs in eu-west-1", "s3:GetObject shop a in eu-west-1"],
  ["logs.eu-west-1.amazonaws.com", "deny", "serves logs in eu-west-1", "logs:DescribeLogGroups in us-east-1"],
])("why %s: %s, %s", ([target, verdict, words, request]) => {
  const answers = explainTarget(grant, { target: `https://${target}`, request });
  expect(answers).toMatchObject([{ verdict, reason: expect.stringContaining(words) }]);
  expect(JSON.stringify(answers)).not.toContain("hunter2");
});
