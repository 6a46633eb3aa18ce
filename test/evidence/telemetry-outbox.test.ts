import { appendFileSync, cpSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { Follower } from "../../src/engine/telemetry/follower.js";
import { addItems, listItems, readCursor } from "../../src/engine/telemetry/outbox.js";
import { newRunId } from "../../src/journal/store.js";
import { makeTempFolder } from "../support/repos.js";

const folder = makeTempFolder();
afterAll(() => folder[Symbol.asyncDispose]());

const lineOf = (seq: number, more = {}) =>
  `${JSON.stringify({ seq, time: "", type: "file.read", runId: "", phase: "", prev: "", source: "controller", path: "é", ...more })}\n`;
const ending = (seq: number) => lineOf(seq, { type: "run.state", state: "blocked" });

test("however writes, outages and restarts interleave, each event from a resume to the next end is taken once, in order", async () => {
  const act = fc.oneof(fc.integer({ min: 1, max: 40_000 }), fc.constantFrom("send", "fail", "restart"));
  const property = fc.asyncProperty(fc.array(act, { maxLength: 20 }), async (acts) => {
    const id = newRunId();
    const [home, dir] = [join(folder.path, id), join(folder.path, id, "runs", id)];
    mkdirSync(dir, { recursive: true });
    const journal = join(dir, "journal.jsonl");
    writeFileSync(journal, lineOf(1) + ending(2));
    addItems(home, { id, dir }, "config", ["logs"]);
    const wanted = Array.from({ length: 1200 }, (_, index) => index + 3);
    let unwritten = Buffer.from(
      `${wanted.map((seq) => (seq === 1202 ? ending(seq) : lineOf(seq))).join("")}${lineOf(1203)}`,
    );
    const [item] = listItems(home);
    const start = () => new Follower(item!, ({ seq }) => [seq]);
    let follower = start();
    const taken: number[] = [];
    for (const each of [...acts, unwritten.length, "send", "send", "send", "send", "send", "send", "send"]) {
      if (!existsSync(item!.dir)) break;
      if (typeof each === "number") {
        appendFileSync(journal, unwritten.subarray(0, each));
        unwritten = unwritten.subarray(each);
      } else if (each === "restart") follower = start();
      else if (each === "fail") await follower.step(() => Promise.reject(new Error("down"))).catch(() => {});
      else await follower.step(async (batch) => void taken.push(...batch));
    }
    expect(taken).toEqual(wanted);
    expect(listItems(home)).toEqual([]);
  });
  await fc.assert(property, { seed: 20, numRuns: 15 });
});

test("what version 1 left unsent can still be sent", async () => {
  const home = join(folder.path, "sample");
  cpSync(packagePath("test/samples/v1/telemetry"), join(home, "telemetry"), { recursive: true });
  const [item] = listItems(home);
  cpSync(packagePath("test/samples/v1/run/journal.jsonl"), join(item!.dir, "journal.jsonl"));
  const lines = readFileSync(join(item!.dir, "journal.jsonl"), "utf8").trim().split("\n");
  expect(readCursor(item!.dir).sent).toBe(Buffer.byteLength(lines[0]!) + 1);
  const taken: string[] = [];
  await new Follower(item!, (_, line) => [line.toString()]).step(async (batch) => void taken.push(...batch));
  expect(taken).toEqual(lines.slice(1));
});
