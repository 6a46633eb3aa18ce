import { posix } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { matchesUrlPath } from "../../src/policy/url-paths.js";
import { matchWithGaps } from "../../src/policy/wildcard.js";

const seeded = { seed: 2, numRuns: 3000 };

test.for([
  ["/v1/**", "/v1", true],
  ["/v1/**", "/v1/a/b.json", true],
  ["/v1/**", "/v1/@scope%2fname", true],
  ["/v1/**", "/v1/caf%C3%A9/..a/a..", true],
  ["/v1/*", "/v1/a", true],
  ["/v1/*.tgz", "/v1/a.tgz", true],
  ["/v1/**", "/v10", false],
  ["/v1/**", "/V1/a", false],
  ["/v1/**", "//v1/a", false],
  ["/v1/**", "/v1%2fa", false],
  ["/v1/*", "/v1/a/b", false],
  ["/v1/*", "/v1/a%2Fb", false],
  ["/v1/**", "/v1/..;/admin", false],
  ["/v1/**", "/v1/%252e%252e/admin", false],
  ["/v1/**", "/v1/%c0%ae%c0%ae/admin", false],
  ["/v1/**", "/v1/..\\admin", false],
])("%s against %s", ([pattern, path, wanted]) => expect(matchesUrlPath(pattern, path)).toBe(wanted));

test("no mix of dots, slashes and encodings leaves a prefix", () => {
  const piece = fc.constantFrom(
    "/",
    "/",
    "\\",
    ".",
    "..",
    "%2e",
    "%2E",
    "%2f",
    "%5c",
    "%252e",
    "%252f",
    ";",
    "a",
    "admin",
  );
  const unwrap = (path) => decodeURIComponent(decodeURIComponent(path)).replaceAll("\\", "/");
  const servers = [
    (path) => new URL(`https://x.test${path}`).pathname,
    (path) => posix.normalize(unwrap(path)),
    (path) => posix.normalize(unwrap(path).replace(/;[^/]*/g, "")),
  ];
  let allowed = 0;
  fc.assert(
    fc.property(fc.array(piece, { maxLength: 8 }), (pieces) => {
      const path = `/v1/${pieces.join("")}`;
      if (!matchesUrlPath("/v1/**", path)) return true;
      allowed++;
      return servers.every((read) => `${read(path)}/`.startsWith("/v1/"));
    }),
    seeded,
  );
  expect(allowed).toBeGreaterThan(500);
});

test("gaps match as a regular expression does", () => {
  fc.assert(
    fc.property(fc.stringMatching(/^[ab*]{0,7}$/), fc.stringMatching(/^[ab]{0,9}$/), (pattern, text) => {
      const found = matchWithGaps(
        pattern,
        text,
        (part) => part === "*",
        (part, item) => part === item,
      );
      return found === new RegExp(`^${pattern.replaceAll("*", ".*")}$`).test(text);
    }),
    seeded,
  );
});

test("a pattern made to backtrack costs no more than its length times the text's", () => {
  const [pattern, text] = [`${"*a".repeat(20)}b`, "a".repeat(2000)];
  let steps = 0;
  expect(
    matchWithGaps(
      pattern,
      text,
      (part) => part === "*",
      (part, item) => ++steps > 0 && part === item,
    ),
  ).toBe(false);
  expect(steps).toBeLessThanOrEqual(pattern.length * text.length);
});
