import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, describe, expect, onTestFinished, test, vi } from "vitest";
import { openRunBroker } from "../../src/engine/secrets.js";
import { unpackKeys } from "../../src/secrets/aws/keys.js";
import { configSection } from "../../src/spec/config/secret.js";
import { temporaryFolder } from "../gateway/harness.js";
import { manualClock } from "../secrets/clock.js";
import { startUpstream } from "../support/upstream.js";
import { startVault, vaultProgram } from "../support/vault.js";
import { GOOGLE_HOSTS, IMPERSONATED, KEYS, makeAws, makeGoogle, ROLE } from "./stand-ins.js";

const FROM_VARIABLES = { accessKeyId: { env: "KEY_ID" }, secretAccessKey: { env: "KEY" } };
let folder: string;

beforeEach(async () => {
  folder = await temporaryFolder();
  // No SDK may find this machine's own credentials, or ask a metadata address.
  for (const name of Object.keys(process.env))
    if (/^(AWS|GOOGLE|GCLOUD|VAULT)_/.test(name)) vi.stubEnv(name, undefined);
  const files = {
    HOME: folder,
    AWS_CONFIG_FILE: join(folder, "config"),
    AWS_SHARED_CREDENTIALS_FILE: join(folder, "credentials"),
  };
  const off = { AWS_EC2_METADATA_DISABLED: "true", METADATA_SERVER_DETECTION: "none" };
  for (const [name, value] of Object.entries({ ...files, ...off, KEY_ID: KEYS.accessKeyId, KEY: KEYS.secretAccessKey }))
    vi.stubEnv(name, value);
});
afterEach(() => void vi.unstubAllEnvs());

async function open(secret: object, handler?: any, clock = manualClock()) {
  const upstream = await startUpstream(handler);
  onTestFinished(() => upstream[Symbol.asyncDispose]());
  const hosts = ["sts.us-east-1.amazonaws.com", ...GOOGLE_HOSTS];
  const connectTo = new Map(hosts.map((host) => [`${host}:443`, { host: "127.0.0.1", port: upstream.port }]));
  const proxyFor = (host: string) => (host === "127.0.0.1" ? undefined : expect.unreachable(`${host} is not mapped`));
  const offers = configSection.resolve(
    configSection.schema.parse({ CLOUD: { hosts: ["a.example.com"], ...secret } })!,
    folder,
  );
  const run = { folder: { id: "run-7" }, signal: new AbortController().signal, record() {}, warn() {}, progress() {} };
  const broker = await openRunBroker(
    run,
    [...offers.values()] as any,
    { vault: undefined, upstream: { connectTo, ca: upstream.ca, proxyFor } },
    clock,
  );
  onTestFinished(async () => void (await broker[Symbol.asyncDispose]()));
  return { broker, value: () => broker.secrets[0]!.value, keys: () => unpackKeys(broker.secrets[0]!.value) };
}

describe("AWS credentials", () => {
  test("come from sources, and the sandbox gets made-up ones", async () => {
    const { broker, keys } = await open({ aws: FROM_VARIABLES });
    expect(keys()).toEqual(KEYS);
    expect(Object.keys(broker.placeholders).sort()).toEqual(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "CLOUD"]);
    for (const value of Object.values(broker.placeholders)) expect(value).toMatch(/^mayfly_placeholder_/);
    expect(broker.redact(`${KEYS.accessKeyId} ${KEYS.secretAccessKey}`)).toBe("[secret] [secret]");
  });

  test.skipIf(!vaultProgram)("come from Vault", async () => {
    await using vault = await startVault();
    await vault.api("secret/data/aws", { data: { access_key: KEYS.accessKeyId, secret_key: KEYS.secretAccessKey } });
    vi.stubEnv("VAULT_ADDR", vault.address).stubEnv("VAULT_TOKEN", vault.token);
    const at = (field: string) => ({ vault: { path: "secret/aws", field } });
    expect((await open({ aws: { accessKeyId: at("access_key"), secretAccessKey: at("secret_key") } })).keys()).toEqual(
      KEYS,
    );
    await expect(open({ aws: { accessKeyId: at("id"), secretAccessKey: at("secret_key") } })).rejects.toMatchObject({
      remedy: expect.stringContaining("secrets.CLOUD.aws.accessKeyId.vault.field"),
    });
  });

  test("come from the SDK's chain, whose own calls go the way that the config says", async () => {
    await expect(open({ aws: {} })).rejects.toMatchObject({
      code: "secret_unavailable",
      message: expect.stringContaining("found no credentials"),
    });
    writeFileSync(
      join(folder, "credentials"),
      `[default]\naws_access_key_id=${KEYS.accessKeyId}\naws_secret_access_key=${KEYS.secretAccessKey}\n`,
    );
    writeFileSync(
      join(folder, "config"),
      `[profile prod]\nrole_arn=${ROLE}\nsource_profile=default\nregion=us-east-1\n`,
    );
    expect((await open({ aws: {} })).keys()).toEqual(KEYS);
    const aws = makeAws();
    expect((await open({ aws: { profile: "prod" } }, aws.handler)).keys()).toEqual(aws.known[1]);
  });

  test("come from a credential_process, which gets no variable that a secret comes from", async () => {
    vi.stubEnv("OTHER_SECRET", "other-value").stubEnv("MY_SETTING", "plain-value");
    const other = { OTHER: { hosts: ["a.example.com"], from: { env: "OTHER_SECRET" } } };
    configSection.resolve(configSection.schema.parse(other)!, folder);
    const found = { Version: 1, AccessKeyId: KEYS.accessKeyId, SecretAccessKey: KEYS.secretAccessKey };
    writeFileSync(join(folder, "keys.sh"), `env > ${folder}/seen; echo '${JSON.stringify(found)}'`);
    writeFileSync(join(folder, "config"), `[default]\ncredential_process=sh ${folder}/keys.sh\n`);
    expect((await open({ aws: {} })).keys()).toEqual(KEYS);
    const seen = readFileSync(join(folder, "seen"), "utf8");
    expect([seen.includes("plain-value"), seen.includes("other-value")]).toEqual([true, false]);
  });

  test("come from a role, which is assumed again before its session ends", async () => {
    const [aws, clock] = [makeAws(), manualClock()];
    const policy = { Statement: [{ Effect: "Allow", Action: "s3:GetObject", Resource: "*" }] };
    const { broker, keys } = await open(
      { aws: { ...FROM_VARIABLES, role: { arn: ROLE, externalId: "shop", policy } } },
      aws.handler,
      clock,
    );
    expect(aws.assumed).toMatchObject([
      { RoleSessionName: "mayfly-run-7", ExternalId: "shop", Policy: JSON.stringify(policy) },
    ]);
    expect(keys()).toEqual(aws.known[1]);
    await clock.advance(31, 1);
    expect(keys()).toEqual(aws.known[2]);
    for (const value of aws.realValues()) expect(broker.redact(value)).toBe("[secret]");
  });

  test("a role that STS refuses is named, and no key is", async () => {
    const error = await open({ aws: { ...FROM_VARIABLES, role: `${ROLE}-admin` } }, makeAws().handler).catch(
      (thrown) => thrown,
    );
    expect(error.message).toMatch(/STS did not grant .*agent-admin \(AccessDenied/);
    expect(error.message).not.toContain(KEYS.accessKeyId);
  });
});

describe("Google's tokens", () => {
  const google = makeGoogle();
  const saved = (credentials: object) => {
    writeFileSync(join(folder, "google.json"), JSON.stringify(credentials, null, 2));
    return { file: "google.json" };
  };

  test("are minted from a key, and again before they expire", async () => {
    const clock = manualClock();
    const { value } = await open({ google: { credentials: saved(google.credentials) } }, google.handler, clock);
    const first = value().reveal();
    await clock.advance(31, 1);
    expect([first, value().reveal()]).toEqual(google.tokens.slice(-2));
  });

  test("are minted from the default credentials, for another service account", async () => {
    vi.stubEnv("GOOGLE_APPLICATION_CREDENTIALS", join(folder, saved(google.credentials).file));
    const before = google.tokens.length;
    const { value } = await open({ google: { impersonate: IMPERSONATED } }, google.handler);
    expect(value().reveal()).toBe(google.tokens[before + 1]);
  });

  test("a key that Google refuses, or a file that is none, is said to be so", async () => {
    await expect(open({ google: { credentials: saved(makeGoogle().credentials) } }, google.handler)).rejects.toThrow(
      /Invalid JWT Signature/,
    );
    await expect(open({ google: { credentials: saved([]) } })).rejects.toThrow(/not a Google credentials file/);
  });
});

test.for<[object, string]>([
  [{}, "exactly one of from, aws and google"],
  [{ aws: {}, from: { env: "A" } }, "exactly one of"],
  [{ aws: { accessKeyId: { env: "A" } } }, "needs both"],
  [{ aws: { ...FROM_VARIABLES, profile: "a" } }, "both keys and a profile"],
  [{ aws: {}, header: "x-key" }, "only for a secret with from"],
  [{ google: {}, hosts: ["*.googleapis.com"] }, "could get other credentials"],
  [{ google: {}, hosts: ["iamcredentials.googleapis.com"] }, "could get other credentials"],
])("%j is no secret", ([secret, words]) => {
  expect(configSection.schema.safeParse({ CLOUD: { hosts: ["a.example.com"], ...secret } }).error?.message).toContain(
    words,
  );
});
