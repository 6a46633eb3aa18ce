import fc from "fast-check";
import { expect, test } from "vitest";
import { APIS, limitOutput } from "../../src/exposed/gateway/models/apis.js";
import { Fingerprints } from "../../src/exposed/gateway/models/fingerprints.js";
import { readGeminiCall } from "../../src/exposed/gateway/models/gemini/call.js";
import { MalformedCall } from "../../src/exposed/gateway/models/refusals.js";
import { runs } from "./fuzzing.js";

const ROUTE: any = { api: "gemini", purpose: "generate", model: "m" };
const REQUEST: any = { host: "a.example.com", headers: [], query: "" };
const RULES = { harmless: [], isCapped: true, isFirstParty: true };

const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
const spelled = (names: string[]) => fc.constantFrom(...names.flatMap((name) => [name, name, snake(name)]));
const junk = fc.constantFrom<unknown>(null, false, 0, 70_000, "text", [], {});
/** An object with some of these fields, in either spelling, or something else altogether. */
const message = (fields: Record<string, fc.Arbitrary<unknown>>) => {
  const entry = Object.entries(fields).map(([name, value]) => fc.tuple(spelled([name]), value));
  const whole = fc.array(fc.oneof(...entry), { maxLength: 3 }).map(Object.fromEntries);
  return fc.oneof({ arbitrary: whole, weight: 9 }, junk);
};
const repeated = (item: fc.Arbitrary<unknown>) => fc.oneof(item, fc.array(item, { maxLength: 2 }));

const media = { fileData: message({ fileUri: fc.constant("https://example.com/") }), inlineData: junk, text: junk };
const part = message({ ...media, functionResponse: message({ parts: repeated(message(media)) }) });
const content = message({ parts: repeated(part) });
const call = message({
  contents: repeated(content),
  systemInstruction: content,
  tools: repeated(message({ functionDeclarations: junk, googleSearch: junk })),
  generationConfig: message({ maxOutputTokens: junk, candidateCount: junk }),
}).filter((each) => typeof each === "object" && each !== null && !Array.isArray(each));

test("a call is malformed, or is sent in one spelling with its limit set and its reach known", () => {
  let read = 0;
  const property = fc.property(call, (given) => {
    const body = JSON.parse(JSON.stringify(given));
    let needs: ReadonlyMap<string, string>;
    try {
      ({ needs } = readGeminiCall(ROUTE, REQUEST, body, RULES, new Fingerprints().forNextRequest()).reading.survey);
    } catch (error) {
      return void expect(error).toBeInstanceOf(MalformedCall);
    }
    read++;
    limitOutput(APIS.gemini, body, 500);
    const sent = JSON.stringify(body);
    expect(sent).not.toContain("_");
    expect(body.generationConfig.maxOutputTokens).toSatisfy((limit: number) => limit >= 1 && limit <= 500);
    expect([needs.has("fetch"), needs.has("search")]).toEqual([
      sent.includes("fileData"),
      sent.includes("googleSearch"),
    ]);
  });
  fc.assert(property, runs(1000));
  expect(read).toBeGreaterThan(200);
});
