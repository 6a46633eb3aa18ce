import fc from "fast-check";
import { expect, test } from "vitest";
import { effectOf } from "../../src/policy/aws-actions.js";
import { aws, invokesBedrock } from "../../src/policy/rule-kinds/aws.js";
import { networkEntry } from "../../src/spec/network-entry.js";
import { runs } from "../fuzz/fuzzing.js";

const EFFECTS = {
  read: "s3:GetObject s3:ListObjectsV2 logs:StartQuery dynamodb:Query sts:GetCallerIdentity iam:GetCredentialReport",
  write:
    "s3:PutObject s3:CopyObject sqs:ReceiveMessage states:GetActivityTask dynamodb:ExecuteStatement ec2:SomethingNew",
  secret: "secretsmanager:BatchGetSecretValue ssm:GetParametersByPath kms:Decrypt ec2:GetPasswordData",
  credentials:
    "sts:SomethingNew s3:CreateSession redshift:GetClusterCredentials ssm:StartSession sagemaker:CreatePresignedDomainUrl",
};

test.for(Object.entries(EFFECTS))("actions whose effect is %s", ([effect, actions]) => {
  for (const action of actions.split(" ")) expect(effectOf(action), action).toBe(effect);
});

const some = (...items: string[]) =>
  fc.option(fc.subarray(items, { minLength: 1, maxLength: 2 }), { nil: undefined, freq: 2 });
const rules = fc
  .record({
    services: some("s3", "ssm", "logs"),
    regions: some("eu-west-1", "eu-*", "us-east-1"),
    actions: some(
      "s3:*",
      "s3:Put*",
      "s3:PutObject",
      "s3:CopyObject",
      "s3:ListBucket",
      "s3:List*",
      "ssm:Get*",
      "ssm:GetParametersByPath",
    ),
    buckets: some("shop", "shop*", "payroll"),
    access: fc.constantFrom(undefined, "write" as const),
  })
  .filter((rule) => aws.problem!(rule) === undefined);
const MEANINGS = [...Object.values(EFFECTS).join(" ").split(" "), "s3:ListParts", "s3:HeadBucket"].flatMap((action) =>
  ["eu-west-1", "us-east-1"].flatMap((scope) =>
    (action.startsWith("s3:") ? [undefined, "shop", "shop2", "payroll"] : [undefined]).map((resource) => ({
      protocol: "aws",
      action,
      scope,
      resource,
    })),
  ),
);

test("a rule within a ceiling allows nothing that the ceiling does not", () => {
  let covered = 0;
  fc.assert(
    fc.property(rules, rules, (ceiling, rule) => {
      expect(aws.covers(rule, rule)).toBe(true);
      if (!aws.covers(ceiling, rule)) return;
      covered++;
      expect(MEANINGS.filter((meaning) => aws.allows(rule, meaning) && !aws.allows(ceiling, meaning))).toEqual([]);
    }),
    runs(500),
  );
  expect(covered).toBeGreaterThan(20);
});

test("the rule that a denial suggests allows the call, and there is none for credentials", () => {
  for (const meaning of MEANINGS) {
    const limits = aws.limitsFor(meaning);
    expect(limits && aws.allows(limits, meaning), meaning.action).toBe(
      effectOf(meaning.action) === "credentials" ? undefined : true,
    );
  }
});

test.for<[object, string]>([
  [{ access: "write" }, "must name its services"],
  [{ actions: ["sts:AssumeRole"] }, "returns credentials"],
  [{ services: ["s3"], actions: ["logs:Get*"] }, "not logs among its services"],
  [{ services: ["s3", "logs"], actions: ["s3:GetObject"] }, "none of its actions"],
  [{ services: ["logs"], buckets: ["shop"] }, "nothing of s3"],
  [{ actions: ["GetObject"] }, "a service and an action"],
])("%j is no rule", ([limits, words]) => {
  const entry = { host: "*.amazonaws.com", protocol: "aws" };
  expect(networkEntry.safeParse({ ...entry, ...limits }).error?.message).toContain(words);
  expect(networkEntry.safeParse(entry).success).toBe(true);
});

test("a rule that can invoke a model gets the default spend cap", () => {
  const limits = [
    {},
    { services: ["bedrock"] },
    { services: ["bedrock"], access: "write" as const },
    { actions: ["bedrock:InvokeModel"] },
  ];
  expect(limits.map((each) => invokesBedrock({ protocol: "aws", ...each }))).toEqual([false, false, true, true]);
  expect(invokesBedrock({ protocol: "aws", actions: ["bedrock:Converse"] })).toBe(true);
});
