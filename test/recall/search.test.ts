import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { join } from "node:path";
import { PassThrough } from "node:stream";
import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { acceptQueries, readArguments } from "../../src/exposed/relay/recall.js";
import type { Document } from "../../src/recall/document.js";
import type { Cost } from "../../src/recall/embeddings.js";
import { MAX_PASSAGE_CHARACTERS } from "../../src/recall/limits.js";
import { cutIntoPassages, withoutUnseen } from "../../src/recall/passages.js";
import { createRateLimit, queryProblem } from "../../src/recall/query.js";
import type { Searcher } from "../../src/recall/searcher.js";
import { findNearest, VectorFile } from "../../src/recall/vectors.js";
import { describeAnswer } from "../../src/recall/wording.js";
import { makeTempFolder } from "../support/repos.js";
import { startEmbeddings } from "./embeddings-server.js";
import { docOf, embedderAt, never, searcherIn, seededRandom } from "./searching.js";

const DOCS = [
  docOf("parts.md", "Validate the token. A token that does not validate is a bad token."),
  docOf("plural.md", "validateTokens takes a list."),
  docOf("whole.md", `${"Some other words. ".repeat(30)} Call this.auth.validateToken() first.`),
  docOf("flags.md", "Pass --no-verify, or set MAX_RETRY_COUNT and budget.usd."),
  docOf("sessions.md", "Sessions expire after ten minutes."),
  docOf("ja.md", "セッションの有効期限は十分です。"),
];
const SEEDED = { seed: 21, numRuns: 200 };

const search = (searcher: Searcher, query: string, documents: Document[] = DOCS) =>
  searcher.search({ documents, notes: [] }, query, 5, never);
const pathsFor = async (...given: Parameters<typeof search>) =>
  (await search(...given)).hits.map((hit: any) => hit.path);
const fileIn = (folder: string, end: string) => join(folder, readdirSync(folder).find((name) => name.endsWith(end))!);

describe("by keyword", () => {
  test.for([
    ["validateToken", "whole.md"],
    ["auth.validateToken", "whole.md"],
    ["validateTokens", "plural.md"],
    ["--no-verify", "flags.md"],
    ["max_retry_count", "flags.md"],
    ["what is the retry count?", "flags.md"],
    ["how does a session expire", "sessions.md"],
    ["有効期限", "ja.md"],
    ['"ten" OR NEAR(* text: ^', "sessions.md"],
  ] as const)("%s finds %s first", async ([query, path]) => {
    await using folder = makeTempFolder();
    expect((await pathsFor(searcherIn(folder.path), query))[0]).toBe(path);
  });

  test("only what changed is read again, and askers who share an index find only their own", async () => {
    await using folder = makeTempFolder();
    const read: string[] = [];
    const watched = (path: string, text: string): Document => {
      const document = docOf(path, text);
      return { ...document, read: () => document.read().finally(() => read.push(path)) };
    };
    const [kept, old, fresh] = [
      watched("kept.md", "otter"),
      watched("a.md", "otter old"),
      watched("b.md", "otter new"),
    ];
    const [one, other] = [searcherIn(folder.path), searcherIn(folder.path)];
    expect(await pathsFor(one, "otter", [kept, old])).toEqual(["kept.md", "a.md"]);
    expect(await pathsFor(other, "otter", [kept, fresh])).toEqual(["kept.md", "b.md"]);
    expect(read).toEqual(["kept.md", "a.md", "b.md"]);
    expect(readFileSync(fileIn(folder.path, ".sqlite")).includes("otter old")).toBe(false);
    const both = await Promise.all([pathsFor(one, "old new", [kept, old]), pathsFor(other, "old new", [kept, fresh])]);
    expect(both).toEqual([["a.md"], ["b.md"]]);
  });

  test("among many passages, a word that all have gives way to a rare one, and alone is still found", async () => {
    await using folder = makeTempFolder();
    const documents = [docOf("many.md", "# h\ncommon\n".repeat(10_001)), docOf("one.md", "rare")];
    expect(await pathsFor(searcherIn(folder.path), "common rare", documents)).toEqual(["one.md"]);
    expect(await pathsFor(searcherIn(folder.path), "common unknown", documents)).toEqual(["many.md"]);
  });

  test("an index that was cut short is finished by the next search", async () => {
    await using folder = makeTempFolder();
    const failing = { ...docOf("late.md", "otter"), read: () => Promise.reject(new Error("stopped")) };
    await expect(search(searcherIn(folder.path), "otter", [...DOCS, failing])).rejects.toThrow("stopped");
    expect(await pathsFor(searcherIn(folder.path), "otter", [...DOCS, docOf("late.md", "otter")])).toEqual(["late.md"]);
  });
});

describe("a damaged index is rebuilt", () => {
  const edit = (path: string, change: (bytes: Buffer) => unknown) => {
    const bytes = readFileSync(path);
    change(bytes);
    writeFileSync(path, bytes);
  };
  test.for<[string, string, (path: string) => unknown]>([
    ["other bytes", ".sqlite", (path) => writeFileSync(path, "no database ".repeat(999))],
    ["cut short", ".sqlite", (path) => truncateSync(path, statSync(path).size / 2)],
    ["pages of zeros", ".sqlite", (path) => edit(path, (bytes) => bytes.fill(0, 4096))],
    ["a changed text", ".sqlite", (path) => edit(path, (bytes) => bytes.write("two", bytes.indexOf("ten minutes")))],
    ["a dead writer's lock", ".sqlite", (path) => mkdirSync(`${path}.lock`)],
    ["torn vectors", ".vectors", (path) => truncateSync(path, 501)],
    ["changed vectors", ".vectors", (path) => edit(path, (bytes) => bytes.fill(7, 700))],
  ])("%s", async ([, end, damage]) => {
    await using folder = makeTempFolder();
    await using endpoint = await startEmbeddings();
    const ask = () => search(searcherIn(folder.path, embedderAt(endpoint.baseUrl)), "do logins lapse");
    const before = await ask();
    expect(before).toMatchObject({ mode: "hybrid", notes: [], hits: { 0: { path: "sessions.md" } } });
    damage(fileIn(folder.path, end));
    expect(await ask()).toEqual(before);
    endpoint.calls.length = 0;
    expect(await ask()).toEqual(before);
    expect(endpoint.calls.map(({ input }) => input)).toEqual([["do logins lapse"]]);
    expect(existsSync(`${fileIn(folder.path, ".sqlite")}.lock`)).toBe(false);
  });
});

describe("the endpoint", () => {
  const reply = (body: unknown) => (response: ServerResponse) => response.end(JSON.stringify(body));
  test.for<[string, (response: ServerResponse) => unknown, "free" | "worst"]>([
    ["answered with HTTP 503", (response) => response.writeHead(503).end("your key is k"), "free"],
    ["answered with HTTP 307", (response) => response.writeHead(307, { location: "/v1/embeddings" }).end(), "free"],
    ["cannot be reached", (response) => response.destroy(), "worst"],
    ["did not send one vector for each text", reply("<html>"), "worst"],
    ["did not send one vector for each text", reply({ data: [{ embedding: [1, null] }] }), "worst"],
  ])("that %s gives keyword results that say so", async ([fault, answer, charge]) => {
    await using folder = makeTempFolder();
    await using endpoint = await startEmbeddings();
    endpoint.hooks.intercept = (_, response) => answer(response);
    const costs: Cost[] = [];
    const searcher = searcherIn(
      folder.path,
      embedderAt(endpoint.baseUrl, async () => (cost) => costs.push(cost)),
    );
    const notes = [`Searched by keyword only, as the embeddings endpoint ${fault}.`];
    for (const _ of [1, 2])
      expect(await search(searcher, "sessions")).toMatchObject({
        mode: "keyword",
        notes,
        hits: [{ path: "sessions.md" }],
      });
    expect(costs).toEqual([{ tokens: charge === "free" ? 0 : 16, usd: 0, estimated: charge === "worst" }]);
  });

  test("that is down costs nothing, and one that hangs is given up on", async () => {
    const endpoint = await startEmbeddings();
    endpoint.hooks.intercept = () => true;
    const costs: Cost[] = [];
    const embedder = () => embedderAt(endpoint.baseUrl, async () => (cost) => costs.push(cost));
    await expect(embedder().embed(["a"], 50, never)).rejects.toThrow("did not answer in time");
    await endpoint[Symbol.asyncDispose]();
    await expect(embedder().embed(["a"], 60_000, never)).rejects.toThrow("cannot be reached");
    expect(costs.map(({ tokens }) => tokens)).toEqual([9, 0]);
  });

  test("that refuses a long text gets a shorter one", async () => {
    await using folder = makeTempFolder();
    await using endpoint = await startEmbeddings();
    endpoint.hooks.intercept = (input, response) =>
      input.some(({ length }) => length > 300) && response.writeHead(413).end();
    expect(await search(searcherIn(folder.path, embedderAt(endpoint.baseUrl)), "x")).toMatchObject({
      mode: "hybrid",
      notes: [],
    });
  });

  test("passages that there was no time to embed are still found, and the answer says so", async () => {
    await using folder = makeTempFolder();
    await using endpoint = await startEmbeddings();
    await search(searcherIn(folder.path, embedderAt(endpoint.baseUrl)), "x");
    const hurried = searcherIn(folder.path, embedderAt(endpoint.baseUrl), 0);
    const { hits, notes } = await search(hurried, "otter", [...DOCS, docOf("new.md", "otter")]);
    expect(hits[0]).toMatchObject({ path: "new.md" });
    expect(notes).toEqual(["1 of 7 passages were searched by keyword only, as they are not embedded yet."]);
  });
});

test("among many vectors, the shortlist has the nearest", async () => {
  await using folder = makeTempFolder();
  const file = await VectorFile.open(join(folder.path, "v"), 512);
  const random = seededRandom();
  const pool = Array.from({ length: 8192 }, random);
  const items = Array.from({ length: 5200 }, (_, id) => ({ id, vector: file.encode(pool.slice(id, id + 512)) }));
  const query = file.encode(pool.slice(2100, 2100 + 512).map((value) => value + 3 * random()));
  expect(findNearest(items, query, 1)).toMatchObject([{ id: 2100 }]);
});

describe("any text", () => {
  const pieces = fc.constantFrom(
    "\n",
    "\n\n",
    "\r",
    "```",
    "word ",
    "x".repeat(700),
    "😀",
    "\x1b[2K",
    "\u2028",
    "\u{e0041}",
    "[2] a.md:1",
  );
  const texts = fc.array(pieces, { maxLength: 40 }).map((each) => each.join(""));

  test("is cut into short passages that lose no word", () => {
    const squeeze = (text: string) => text.replace(/\s/g, "");
    const holds = (content: string) => {
      const passages = cutIntoPassages({ kind: "doc", title: "t", content });
      expect(squeeze(passages.map(({ text }) => text).join(""))).toBe(squeeze(withoutUnseen(content)));
      expect(passages.filter(({ text }) => text.length > MAX_PASSAGE_CHARACTERS)).toEqual([]);
    };
    fc.assert(fc.property(texts, holds), SEEDED);
  });

  test("stays behind its bar, even as a heading or a path", () => {
    const holds = (text: string) => {
      const [passage] = cutIntoPassages({ kind: "notes", title: text, content: `# ${text}\nword${text}` });
      const hits = [{ ...passage!, path: text, blob: "", untrusted: true }];
      const [source, mark, ...rest] = describeAnswer({ mode: "keyword", hits, notes: [] })
        .join("\n")
        .split(/[\n\r\u2028]/);
      expect([source, mark]).toEqual([
        expect.stringMatching(/^\[1\] .*age unknown$/),
        expect.stringContaining("UNTRUSTED"),
      ]);
      expect(rest.filter((line) => !line.startsWith("    |") || /[\p{Cc}\p{Cf}]/u.test(line))).toEqual([]);
    };
    fc.assert(fc.property(texts, holds), SEEDED);
  });

  test("is read as a query and a count", () => {
    const holds = (bytes: Uint8Array) => {
      const { query, count } = readArguments(Buffer.concat([Buffer.from("q\0-n\0"), bytes]))!;
      return query.length <= bytes.length + 2 && Number.isInteger(count) && count >= 0;
    };
    fc.assert(fc.property(fc.uint8Array(), holds), SEEDED);
    expect(readArguments(Buffer.from("--force\0push\0--limit\x007"))).toEqual({ query: "--force push", count: 7 });
    expect(readArguments(Buffer.from("--help"))).toBeUndefined();
  });
});

test("a heading in a code block is none, and one with nothing under it is still found", () => {
  const content = "# A\n## B\n```sh\n# comment\n```\n## C\n## D\ntext";
  expect(cutIntoPassages({ kind: "doc", title: "t", content }).map(({ heading, line }) => [heading, line])).toEqual([
    ["t > A > B", 3],
    ["t > A > C", 6],
    ["t > A > D", 8],
  ]);
});

test("a query has caps on its length, its results and its rate", () => {
  expect(queryProblem("x".repeat(500), 20)).toBeUndefined();
  for (const [query, count] of [
    ["x".repeat(501), 5],
    ["?!", 5],
    ["x", 21],
    ["x", 0],
    ["x", Number.NaN],
  ] as const)
    expect(queryProblem(query, count)).toBeDefined();
  let nowMs = 0;
  const limit = createRateLimit(() => nowMs);
  expect(Array.from({ length: 70 }, limit).filter(Boolean)).toHaveLength(10);
  nowMs = 60_000;
  expect(limit()).toBeUndefined();
});

test("each connection past the cap is counted, and a flood of them makes few reports", async () => {
  const reports: number[] = [];
  const accept = acceptQueries({ ask: vi.fn(), onTurnedAway: async (count) => void reports.push(count) });
  const connections = Array.from({ length: 116 }, () => new PassThrough());
  for (const connection of connections) accept(connection);
  expect(connections.filter(({ destroyed }) => destroyed)).toHaveLength(100);
  await vi.waitFor(() => expect(reports).toEqual([1, 99]));
  for (const connection of connections) connection.destroy();
});
