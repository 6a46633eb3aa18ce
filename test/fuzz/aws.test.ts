import fc from "fast-check";
import { expect, test } from "vitest";
import { Secret } from "../../src/base/secret.js";
import { Refusal } from "../../src/exposed/gateway/messages.js";
import { scrubEventStream } from "../../src/exposed/gateway/protocols/aws/event-stream.js";
import { MAX_CHUNK_BYTES } from "../../src/exposed/gateway/protocols/aws/limits.js";
import { readCall } from "../../src/exposed/gateway/protocols/aws/read-call.js";
import { signChunks } from "../../src/exposed/gateway/protocols/aws/signed-chunks.js";
import { Scrubber } from "../../src/secrets/scrubber.js";
import { codec, inSignedChunks } from "../aws/stand-ins.js";
import { bytes, chunked, cuts, drain, edits, leakyPayload, masked, mutated, runs, SECRET, textOf } from "./fuzzing.js";

const NOISE = ["/", "%2F", "%", "%25", "..", ".", "+", " ", "\xe9", "%C3%A9", ";", "&", "=", "\\", "%00", "__proto__"];
const parameters = textOf(
  ["Action=GetCallerIdentity&", "Action=AssumeRole&", "%41ction=", "acl&", "uploadId=1&", "prefix=", "a=", ...NOISE],
  4,
);
const requests = fc.record({
  service: fc.constantFrom("s3", "sts", "lambda"),
  method: fc.constantFrom("GET", "PUT", "POST"),
  path: fc.oneof(fc.constant(""), textOf(["shop/", "key", "2015-03-31/functions/", "f/", "invocations", ...NOISE], 4)),
  query: fc.oneof(fc.constant(""), parameters),
  form: fc.option(parameters, { freq: 2 }),
});

test("a call is refused, or rewritten to one that reads the same and has a single spelling", async () => {
  let readCount = 0;
  await fc.assert(
    fc.asyncProperty(requests, async ({ service, method, path, query, form }) => {
      const read = (request: any) =>
        readCall(request, { signedAs: service, region: "eu-west-1" }, async (body) =>
          Buffer.concat((body ?? []) as Buffer[]),
        );
      const hasBody = form !== null && method !== "GET";
      const first = await read({
        ...{ host: `${service}.eu-west-1.amazonaws.com`, method, path: `/${path}`, query: `?${query}` },
        headers: hasBody ? [["content-type", "application/x-www-form-urlencoded"]] : [],
        body: hasBody ? [Buffer.from(form, "latin1")] : undefined,
      }).catch((error) => void expect(error).toBeInstanceOf(Refusal));
      if (!first) return;
      readCount++;
      const { request, meaning } = first;
      expect(request.path + request.query).toMatch(/^[\w/.~%=&?-]+$/);
      const url = new URL(`https://host${request.path}${request.query}`);
      expect(url.pathname).toBe(request.path);
      if (service === "sts") {
        const sent = new URLSearchParams(`${url.search}&${(request.body as Buffer[] | undefined)?.[0] ?? ""}`);
        expect(sent.getAll("Action").map((action) => `sts:${action}`)).toEqual([meaning.action]);
      }
      if (service === "s3") expect(meaning.resource ?? "").toBe(url.pathname.split("/")[1]);
      expect(await read(request)).toMatchObject({ meaning, request: { path: request.path, query: request.query } });
    }),
    runs(3000),
  );
  expect(readCount).toBeGreaterThan(100);
});

const uploads = fc
  .tuple(
    fc.array(
      bytes(40).filter((chunk) => chunk.length > 0),
      { maxLength: 4 },
    ),
    fc.constantFrom(undefined, "x-amz-checksum-crc32:AAAAAA=="),
  )
  .map(([chunks, trailer]) => inSignedChunks(chunks, trailer));
const signed = (pieces: Buffer[]) => drain(signChunks(pieces, async () => "f".repeat(64)));

test("signed chunks change only in their signatures, however they are cut", async () => {
  await fc.assert(
    fc.asyncProperty(uploads, cuts, async (upload, where) => {
      const expected = upload.toString("latin1").replaceAll("0".repeat(64), "f".repeat(64));
      expect(await signed(chunked(upload, where))).toEqual({ output: Buffer.from(expected, "latin1") });
    }),
    runs(100),
  );
});

test("damaged chunks are refused, or keep their length", async () => {
  await fc.assert(
    fc.asyncProperty(uploads, edits, async (upload, changes) => {
      const damaged = mutated(upload, changes);
      const { output, error } = await signed([damaged]);
      if (error) expect(error).toBeInstanceOf(Refusal);
      else expect(output).toHaveLength(damaged.length);
    }),
    runs(300),
  );
});

test("a chunk or a line past its cap is refused", async () => {
  expect((await signed([inSignedChunks([Buffer.alloc(MAX_CHUNK_BYTES)])])).error).toBeUndefined();
  expect((await signed([inSignedChunks([Buffer.alloc(MAX_CHUNK_BYTES + 1)])])).error.message).toMatch(/at most/);
  expect((await signed([Buffer.alloc(2000, "0")])).error.message).toMatch(/malformed/);
});

const streamOf = (payloads: Buffer[]) => Buffer.concat(payloads.map((body) => codec.encode({ headers: {}, body })));
const scrubbed = (pieces: Buffer[]) => drain(scrubEventStream(pieces, new Scrubber([new Secret(SECRET)])));
const payloads = fc.array(leakyPayload, { minLength: 1, maxLength: 3 });

test("an event stream is scrubbed to the frames that AWS's codec makes, however it is cut", async () => {
  await fc.assert(
    fc.asyncProperty(payloads, cuts, async (bodies, where) => {
      expect(await scrubbed(chunked(streamOf(bodies), where))).toEqual({ output: streamOf(bodies.map(masked)) });
    }),
    runs(100),
  );
});

test("a damaged event stream gives no secret, and fails only as malformed", async () => {
  await fc.assert(
    fc.asyncProperty(payloads, edits, async (bodies, changes) => {
      const { output, error } = await scrubbed([mutated(streamOf(bodies), changes)]);
      expect(output.includes(SECRET)).toBe(false);
      if (error) expect(error.message).toMatch(/malformed/);
    }),
    runs(200),
  );
});
