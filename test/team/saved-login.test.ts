import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { packagePath } from "../../src/base/places.js";
import { findLogin, toOrigin } from "../../src/cli/remote/saved-login.js";

beforeEach(() => {
  vi.stubEnv("MAYFLY_HOME", packagePath("test/samples/v1/laptop-home"));
  for (const name of ["MAYFLY_SERVER", "MAYFLY_TOKEN"]) vi.stubEnv(name, "");
});
afterEach(() => vi.unstubAllEnvs());

test("a saved token goes only to its own server, and a service's variables outrank it", () => {
  const found = () => [findLogin().url, findLogin().token.reveal()];
  expect(found()).toEqual(["https://mayfly.example.com", "a sample"]);
  vi.stubEnv("MAYFLY_SERVER", "https://other.example.com");
  expect(found).toThrow("not logged in to https://other.example.com");
  vi.stubEnv("MAYFLY_TOKEN", "a service's\n");
  expect(found()).toEqual(["https://other.example.com", "a service's"]);
});

test("a service's token with no server is refused, so that it does not act as the person who logged in", () => {
  vi.stubEnv("MAYFLY_TOKEN", "a service's");
  expect(findLogin).toThrow("MAYFLY_SERVER");
});

test("no token is sent in the clear to another machine", () => {
  expect(["mayfly.example.com/runs", "http://127.0.0.1:7419/"].map(toOrigin)).toEqual([
    "https://mayfly.example.com",
    "http://127.0.0.1:7419",
  ]);
  for (const url of ["http://mayfly.example.com", "http://127.0.0.1.example.com", "https://me:pass@example.com", ""])
    expect(() => toOrigin(url)).toThrow("not an HTTPS URL");
});
