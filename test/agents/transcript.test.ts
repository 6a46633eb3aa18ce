import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_LINE_BYTES, MAX_STEPS_PER_LINE, MAX_WORDING_LENGTH } from "../../src/exposed/transcript/limits.js";
import { TranscriptReader } from "../../src/exposed/transcript/transcript.js";
import { shippedPreset } from "./agent-project.js";

const RULES = shippedPreset("claude-code").output;
const RESULT = { type: "result", subtype: "success", is_error: false, num_turns: 2 };
const said = (...content: unknown[]) => ({ type: "assistant", message: { content } });
const jsonLines = (...values: unknown[]) => values.map((value) => `${JSON.stringify(value)}\n`).join("");

function read(chunks: Iterable<string | Buffer>) {
  let log = "";
  let rawBytes = 0;
  const reader = new TranscriptReader(RULES, {
    raw: { write: (bytes) => (rawBytes += bytes.length) },
    log: { write: (text) => (log += text) },
  });
  for (const chunk of chunks) reader.write(chunk);
  reader[Symbol.dispose]();
  return { log, rawBytes, error: reader.error, result: reader.result };
}

test("reads the same wherever the bytes are split", () => {
  const steps = said(
    { type: "text", text: "Grüße,\n世界" },
    { type: "tool_use", name: "Read", input: { file_path: "a" } },
  );
  const bytes = Buffer.from(`a warning\n{torn\n${jsonLines({ type: "unknown" }, steps, RESULT).trimEnd()}`);
  const log = "a warning\n{torn\nGrüße, 世界\n> Read a\nfinished after 2 turns\n";
  fc.assert(
    fc.property(fc.array(fc.nat(bytes.length)), (cuts) => {
      const edges = [0, ...cuts.sort((a, b) => a - b)];
      const chunks = edges.map((start, index) => bytes.subarray(start, edges[index + 1]));
      expect(read(chunks)).toEqual({ log, rawBytes: bytes.length, error: undefined, result: "after 2 turns" });
    }),
    { seed: 1 },
  );
});

test.for([
  [{ ...RESULT, is_error: true, result: "Rate limit" }, "Rate limit"],
  [{ ...RESULT, subtype: "error_max_turns" }, "error_max_turns"],
  [{ type: "result", errors: ["Broken"] }, "Broken"],
  [{ type: "result" }, ""],
])("%j is an error that no later result undoes", ([line, message]) => {
  expect(read([jsonLines(line, RESULT)]).error).toBe(message);
});

test("a line at the cap is read, and a longer one is skipped without being held", () => {
  expect(read([JSON.stringify(RESULT).padEnd(MAX_LINE_BYTES)]).result).toBe("after 2 turns");
  expect(read([JSON.stringify(RESULT).padEnd(MAX_LINE_BYTES + 1)]).result).toBeUndefined();

  const chunk = Buffer.alloc(2 ** 20, "{");
  const before = process.memoryUsage().arrayBuffers;
  function* flood() {
    for (let count = 0; count < 1024; count++) yield chunk;
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(2 * MAX_LINE_BYTES);
    yield `\n${jsonLines(RESULT)}`;
  }
  expect(read(flood()).log).toBe("[mayfly: a line of 1GiB was too long to read]\nfinished after 2 turns\n");
});

test("wordings and steps are capped, and a value is never read as a template", () => {
  expect(read([jsonLines({ type: "result", result: "x".repeat(1e6) })]).error).toHaveLength(MAX_WORDING_LENGTH + 1);
  const many = said(...Array(1000).fill({ type: "text", text: "{type} $&" }));
  expect(read([jsonLines(many)]).log).toBe("{type} $&\n".repeat(MAX_STEPS_PER_LINE));
});

test("no shape of JSON breaks it", () => {
  const deep = `{"type":"result","result":${"[".repeat(200_000)}${"]".repeat(200_000)}}\n`;
  expect(read([deep]).error).toBe("");
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const lines = [value, said(value, { type: "text", text: value }), { type: "user", message: value }, RESULT];
      expect(read([jsonLines(...lines)]).result).toBe("after 2 turns");
    }),
    { seed: 1 },
  );
});

test("a message in fragments is one step, and the last one is the closing message, within its cap", () => {
  const piece = (content: string) => ({ type: "message", role: "assistant", content });
  const closingOf = (...lines: object[]) => {
    let log = "";
    const sinks = { raw: { write() {} }, log: { write: (text: string) => (log += text) } };
    const reader = new TranscriptReader(shippedPreset("gemini").output, sinks);
    reader.write(Buffer.from(jsonLines(...lines)));
    reader[Symbol.dispose]();
    return { log, closing: reader.closing };
  };
  const tool = { type: "tool_use", tool_name: "glob" };
  expect(closingOf(piece("Look"), piece("ing."), tool, ...["All", " ", "", "done.\n", "Bye"].map(piece))).toEqual({
    log: "Looking.\n> glob\nAll done. Bye\n",
    closing: "All done.\nBye",
  });
  expect(closingOf(...Array(100).fill(piece("x".repeat(1000)))).closing).toHaveLength(8000);
});
