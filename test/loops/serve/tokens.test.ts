import { chmodSync, statSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { Secret } from "../../../src/base/secret.js";
import { loadToken, Tokens, tokenPath } from "../../../src/server/access/tokens.js";
import { LINK_LIFETIME_MS } from "../../../src/server/limits.js";
import { makeTempFolder } from "../../support/repos.js";

test("the token is made once, for its owner alone, and refused if it is short or open to others", async () => {
  await using home = makeTempFolder();
  const path = tokenPath(home.path);
  expect(loadToken(path).reveal()).toBe(loadToken(path).reveal());
  expect(statSync(path).mode & 0o777).toBe(0o600);
  chmodSync(path, 0o640);
  expect(() => loadToken(path)).toThrow("open to other users");
  chmodSync(path, 0o600);
  writeFileSync(path, "\n");
  expect(() => loadToken(path)).toThrow("fewer than 32");
});

test("a link works once, and only within its hour", () => {
  let nowMs = 1e12;
  const tokens = new Tokens(new Secret("one"), new Secret("metrics"), () => nowMs);
  const ticket = tokens.newTicket();
  expect([tokens.isToken(ticket), tokens.useTicket("one"), tokens.useTicket("")]).toEqual([false, false, false]);
  expect([tokens.useTicket(ticket), tokens.useTicket(ticket)]).toEqual([true, false]);
  const late = tokens.newTicket();
  nowMs += LINK_LIFETIME_MS;
  expect(tokens.useTicket(late)).toBe(false);
});
