import fc from "fast-check";
import { expect, test } from "vitest";
import { Scrubber } from "../../src/broker/scrubber.js";
import { Secret } from "../../src/core/secret.js";

const VALUE = 'sk-Ab/9+"x\\y%z 7?>~Qr';
const scrubberOf = (...values: string[]) => new Scrubber(values.map((value) => new Secret(value)));
const scrub = (text: string, value = VALUE) => String(scrubberOf(value).scrub(Buffer.from(text)));
const hex = (character: string) => character.charCodeAt(0).toString(16);

test.for([
  VALUE,
  encodeURIComponent(VALUE),
  new URLSearchParams({ a: VALUE }).toString().slice(2),
  VALUE.replace(/./g, (character) => `%${hex(character)}`),
  JSON.stringify(VALUE).slice(1, -1),
  JSON.stringify(VALUE).slice(1, -1).replace("/", "\\/").replace("+", "\\u002B"),
  Buffer.from(VALUE).toString("base64url"),
  encodeURIComponent(btoa(VALUE).replace(/=/g, "")),
])("%s is masked whole", (spelling) => expect(scrub(`<${spelling}>`)).toBe(`<${"*".repeat(spelling.length)}>`));

test.for(["", "a", "ab", "abc"])("base64 is masked after the prefix %j", (prefix) => {
  const left = scrub(btoa(`${prefix}${VALUE}!`)).replace(/[*=]/g, "");
  expect(left.length).toBeLessThanOrEqual(Math.ceil((prefix.length * 4) / 3) + 3);
});

test("however a text is split, streaming gives what scrubbing it whole does", () => {
  const values = fc.array(fc.stringMatching(/^[ab%\\2 ]{2,9}$/), { minLength: 1, maxLength: 3 });
  const pieces = fc.array(fc.oneof(fc.nat(8), fc.stringMatching(/^[ab%\\25\n]{0,4}$/)), { maxLength: 12 });
  const property = fc.property(values, pieces, fc.integer({ min: 1, max: 9 }), (secrets, parts, size) => {
    const spellings = secrets.flatMap((value) => [value, encodeURIComponent(value), btoa(value)]);
    const text = Buffer.from(parts.map((part) => (typeof part === "string" ? part : (spellings[part] ?? ""))).join(""));
    const stream = scrubberOf(...secrets).stream();
    let output = "";
    for (let at = 0; at < text.length; at += size) output += stream.push(text.subarray(at, at + size));
    output += stream.flush();
    expect(output).toBe(String(scrubberOf(...secrets).scrub(text)));
    for (const value of secrets) expect(output).not.toContain(value);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test("only what could start a secret is held back", () => {
  const stream = scrubberOf(VALUE).stream();
  expect(String(stream.push(Buffer.from("data: ok.")))).toBe("data: ok.");
  expect(String(stream.push(Buffer.from("a task")))).toBe("a ta");
  expect(String(stream.push(Buffer.from("\n\n")))).toBe("sk\n\n");
});

test("holding back does not tell a right guess from a wrong one", () => {
  const scrubber = scrubberOf(VALUE);
  const released = (guess: string) => String(scrubber.stream().push(Buffer.from(`\n${guess}`)));
  expect(released("sk-A")).toBe("\n");
  expect([released("sk-Ab"), released("sk-A!")]).toEqual(["\n", "\n"]);
  expect(released("data: whole\n\n")).toBe("\ndata: whole\n\n");
});
