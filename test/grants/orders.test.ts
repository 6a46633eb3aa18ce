import { expect, test } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { isNew, ruleOf } from "../../src/engine/grants/check.js";
import { readOrders } from "../../src/engine/grants/orders.js";
import { formatRule } from "../../src/policy/network.js";

const known = (host: string, more = {}): any => ({
  host,
  protocol: "https",
  port: 443,
  origin: "mayfly.yaml:3",
  ...more,
});
const grant = (host: string, more = {}) => ruleOf({ entry: { host, protocol: "https", ...more }, by: "alice" });

test("a grant that was stored for a resume still opens", () => {
  const orders: any[] = readOrders(packagePath("test/samples/v1/order"));
  expect(orders.map((order) => formatRule(ruleOf(order)))).toEqual(["{ host: docs.example.com, methods: [GET] }"]);
});

test.for(["", "*", "11.0.0.1", "a b.example.com", "example.com/path", "user@example.com"])("%j is no host", (host) => {
  expect(() => grant(host)).toThrow("is not a host name");
});

test.for([
  ["methods", { methods: ["GET"] }],
  ["ask", { ask: true }],
  ["a protocol on another port", { protocol: "kubernetes", port: 6443 }],
] as const)("a grant does not pass by a rule with %s, even through a wildcard", ([, limits]) => {
  const lists = [[known("api.example.com", limits)]];
  for (const host of ["api.example.com", "*.example.com"])
    expect(() => isNew(grant(host), lists)).toThrow("with limits");
  expect(isNew(grant("docs.example.com"), lists)).toBe(true);
});

test("a grant that a rule covers adds nothing", () => {
  expect(isNew(grant("API.example.com."), [[known("*.example.com")]])).toBe(false);
});
