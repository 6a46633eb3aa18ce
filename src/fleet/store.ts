import { randomUUID } from "node:crypto";
import { addAbortSignal, type Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { S3Client } from "@aws-sdk/client-s3";
import { deadlineSignal } from "../base/deadline.js";
import { errnoOf, MayflyError, messageOf } from "../base/errors.js";
import { readSecret } from "../secrets/sources.js";
import type { StoreSettings } from "../spec/config/fleet.js";
import { loadLibrary } from "./libraries.js";
import { MAX_LISTED_KEYS, STORE_TIMEOUT_MS } from "./limits.js";

/** The client asks again five minutes before this, so a source whose credentials rotate is followed. */
const CREDENTIAL_LIFE_MS = 10 * 60_000;
const [EXISTS, RACING] = [412, 409];
const RACE_TRIES = 5;
const PROBED_KEYS = 16;

const statusOf = (error: unknown) => (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;

const firstLineOf = (error: unknown) => messageOf(error).replace(/\.?(\n.*)?$/s, "");

/** Only what the config names: the client's own search would also ask the cloud's metadata address. */
async function readCredentials(settings: StoreSettings) {
  const read = async (name: "accessKeyId" | "secretAccessKey" | "sessionToken") => {
    const [from, key] = [settings[name], `fleet.store.${name}`];
    return from && (await readSecret({ name: key, from, key }, new AbortController().signal)).reveal();
  };
  const [accessKeyId = "", secretAccessKey = ""] = [await read("accessKeyId"), await read("secretAccessKey")];
  const sessionToken = await read("sessionToken");
  const expiration = new Date(Date.now() + CREDENTIAL_LIFE_MS);
  return { accessKeyId, secretAccessKey, expiration, ...(sessionToken && { sessionToken }) };
}

/** A bucket, as far as a fleet uses one. Idle connections do not keep the process alive. */
export class Store {
  readonly #sdk = loadLibrary("@aws-sdk/client-s3");
  readonly #client: S3Client;

  constructor(private readonly settings: StoreSettings) {
    const { endpoint, region } = settings;
    // Its notice that later releases need a newer Node would be printed by every command.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    this.#client = new this.#sdk.S3Client({
      region,
      ...(endpoint && { endpoint, forcePathStyle: true }),
      credentials: () => readCredentials(settings),
      defaultsMode: "standard",
      ignoreConfiguredEndpointUrls: true,
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      expectContinueHeader: false,
    });
  }

  #place(key: string) {
    return { Bucket: this.settings.bucket, Key: this.settings.prefix + key };
  }

  #failure(problem: string, remedy: string): MayflyError {
    const { bucket, endpoint = "Amazon S3" } = this.settings;
    return new MayflyError("store_failed", `The store (${bucket} at ${endpoint}) ${problem}.`, remedy);
  }

  async #ask<Value>(work: (options: { abortSignal: AbortSignal }) => Promise<Value>): Promise<Value> {
    const abortSignal = deadlineSignal(STORE_TIMEOUT_MS);
    try {
      return await work({ abortSignal });
    } catch (error) {
      if (error instanceof MayflyError) throw error;
      const cause = abortSignal.aborted ? "it does not answer" : firstLineOf(error) || errnoOf(error);
      throw this.#failure(`cannot be used: ${cause}`, "Check that it is up, and fleet.store in the config.");
    }
  }

  /** Nothing, if there is no such key. */
  get(key: string, maxBytes: number): Promise<Buffer | undefined> {
    return this.#ask(async (options) => {
      const reply = await this.#client
        .send(new this.#sdk.GetObjectCommand(this.#place(key)), options)
        .catch((error: unknown) => {
          if (!(error instanceof this.#sdk.NoSuchKey)) throw error;
        });
      if (!reply) return undefined;
      const body = addAbortSignal(options.abortSignal, reply.Body as Readable);
      if (reply.ContentLength !== undefined && reply.ContentLength <= maxBytes) return buffer(body);
      body.destroy();
      throw this.#failure(`gives no size, or more than ${maxBytes} bytes, for ${key}`, "Find out who wrote it.");
    });
  }

  async put(key: string, text: Buffer | string): Promise<void> {
    const command = new this.#sdk.PutObjectCommand({ ...this.#place(key), Body: Buffer.from(text) });
    await this.#ask((options) => this.#client.send(command, options));
  }

  /** False, and nothing is written, if the key exists. That may be by an earlier try whose reply was lost. */
  create(key: string, Body: Buffer | string): Promise<boolean> {
    const input = { ...this.#place(key), Body, IfNoneMatch: "*" };
    return this.#ask(async (options) => {
      for (let tries = 1; ; tries++) {
        try {
          await this.#client.send(new this.#sdk.PutObjectCommand(input), options);
          return true;
        } catch (error) {
          if (statusOf(error) === EXISTS) return false;
          if (statusOf(error) !== RACING || tries === RACE_TRIES) throw error;
          await sleep(50 * tries);
        }
      }
    });
  }

  /** Whether the key now holds these bytes, by this call or by an earlier one. It never replaces others. */
  async settle(key: string, bytes: Buffer, maxBytes: number): Promise<boolean> {
    return (await this.create(key, bytes)) || (await this.get(key, maxBytes))?.equals(bytes) === true;
  }

  async remove(key: string): Promise<void> {
    await this.#ask((options) => this.#client.send(new this.#sdk.DeleteObjectCommand(this.#place(key)), options));
  }

  /** The names in a folder, such as `stops/`, in order. */
  async list(folder: string, { startingWith = "", after = "" } = {}): Promise<string[]> {
    const { Bucket, Key: root } = this.#place(folder);
    const query = { Bucket, Prefix: root + startingWith, ...(after && { StartAfter: root + after }) };
    const names: string[] = [];
    let ContinuationToken: string | undefined;
    do {
      const command = new this.#sdk.ListObjectsV2Command({ ...query, ContinuationToken });
      const page = await this.#ask((options) => this.#client.send(command, options));
      names.push(...(page.Contents ?? []).map(({ Key = "" }) => Key.slice(root.length)));
      if (names.length > MAX_LISTED_KEYS)
        throw this.#failure(`has over ${MAX_LISTED_KEYS} keys to list in ${folder}`, "Lower fleet.listSince.");
      ContinuationToken = page.IsTruncated && page.Contents?.length ? page.NextContinuationToken : undefined;
    } while (ContinuationToken);
    return names;
  }

  /** All fencing rests on this: of those who create one key at once, one wins, and no latecomer replaces it. */
  async checkFencing(): Promise<void> {
    const verdicts = await Promise.all(
      Array.from({ length: PROBED_KEYS }, () => this.#fences(`probes/${randomUUID()}`)),
    );
    if (verdicts.every(Boolean)) return;
    const remedy = "Use one that honours If-None-Match on PUT, such as Amazon S3 or SeaweedFS 4.";
    throw this.#failure("does not honour conditional writes, so two workers could drive one run", remedy);
  }

  /** Only two race: SeaweedFS lets a key's waiting writers in one by one, ever more slowly, and an eighth waits 38 s. */
  async #fences(key: string): Promise<boolean> {
    const won = await Promise.all([this.create(key, "0"), this.create(key, "1")]);
    won.push(await this.create(key, "late"));
    const kept = (await this.get(key, 16))?.toString();
    await this.remove(key);
    // A winner whose reply was lost is told that it lost, so there may be none.
    return kept !== undefined && kept !== "late" && won.every((hasWon, index) => !hasWon || kept === `${index}`);
  }
}
