import { createHmac, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { MayflyError } from "../../base/errors.js";
import { isSame } from "../../base/is-same.js";
import { Secret } from "../../base/secret.js";
import { LINK_LIFETIME_MS } from "../limits.js";

const MIN_TOKEN_CHARACTERS = 32;

export const newSecret = (): string => randomBytes(32).toString("base64url");

export const tokenPath = (home: string, name: "token" | "metrics-token" = "token"): string => join(home, "serve", name);

/** Makes it if it is missing. */
export function loadToken(path: string): Secret {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  if (!existsSync(path)) writeFileSync(path, `${newSecret()}\n`, { flag: "wx", mode: 0o600 });
  const refuse = (problem: string) =>
    new MayflyError("bad_key", `${path} ${problem}.`, "Remove it, and `mayfly serve` makes a new one.");
  if (statSync(path).mode & 0o077) throw refuse("is open to other users");
  const token = readFileSync(path, "utf8").trim();
  if (token.length < MIN_TOKEN_CHARACTERS) throw refuse(`has fewer than ${MIN_TOKEN_CHARACTERS} characters`);
  return new Secret(token);
}

/** All else that lets someone in is signed with the token, so a new token ends every session and service token. */
export class Tokens {
  #ticket: { readonly value: string; readonly expiresAtMs: number } | undefined;

  constructor(
    private readonly token: Secret,
    private readonly metricsToken: Secret,
    readonly nowMs: () => number = Date.now,
  ) {}

  isToken = (given: string): boolean => isSame(given, this.token.reveal());
  isMetricsToken = (given: string): boolean => isSame(given, this.metricsToken.reveal());

  /** For a link, which ends up in logs and in a browser's history, where the token should not. It works once. */
  newTicket(): string {
    this.#ticket = { value: newSecret(), expiresAtMs: this.nowMs() + LINK_LIFETIME_MS };
    return this.#ticket.value;
  }

  useTicket(given: string): boolean {
    if (!this.#ticket || this.#ticket.expiresAtMs <= this.nowMs() || !isSame(given, this.#ticket.value)) return false;
    this.#ticket = undefined;
    return true;
  }

  sign(purpose: "session" | "csrf" | "login", text: string): string {
    return createHmac("sha256", this.token.reveal()).update(`${purpose} ${text}`).digest("base64url");
  }
}
