import { existsSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { MayflyError } from "../../base/errors.js";
import { parseJson } from "../../base/json.js";
import { findPlaces } from "../../base/places.js";
import { Secret } from "../../base/secret.js";
import { writeWhole } from "../../journal/plain-file.js";
import { isPrivateRoute } from "../../spec/config/team.js";

const savedSchema = z.object({ version: z.literal(1), url: z.string(), token: z.string() });

export interface Login {
  /** An origin. */
  readonly url: string;
  readonly token: Secret;
}

const pathOf = () => join(findPlaces().home, "login.json");

export function toOrigin(given: string): string {
  const text = given.includes("://") ? given : `https://${given}`;
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && isPrivateRoute(url) && url.username === "" && url.password === "") return url.origin;
  const message = "The server's address is not an HTTPS URL. Plain HTTP is taken only for this machine.";
  throw new MayflyError("bad_arguments", message, "Write one such as https://mayfly.example.com.");
}

export function readSavedLogin(): Login | undefined {
  if (!existsSync(pathOf())) return undefined;
  const { data } = savedSchema.safeParse(parseJson(readFileSync(pathOf(), "utf8")));
  if (data) return { url: toOrigin(data.url), token: new Secret(data.token) };
  throw new MayflyError("bad_config", `${pathOf()} cannot be read.`, "Run `mayfly login URL` again, or delete it.");
}

/** The variables outrank what `mayfly login` saved, whose token goes to no server but its own. */
export function findLogin(): Login {
  const { MAYFLY_SERVER: server, MAYFLY_TOKEN: token } = process.env;
  if (server && token) return { url: toOrigin(server), token: new Secret(token.trim()) };
  if (token) throw new MayflyError("bad_arguments", "MAYFLY_TOKEN is set, and MAYFLY_SERVER is not.", "Set both.");
  const saved = readSavedLogin();
  if (saved && (!server || toOrigin(server) === saved.url)) return saved;
  const remedy = "Run `mayfly login URL`. A service sets both MAYFLY_SERVER and MAYFLY_TOKEN.";
  throw new MayflyError("bad_arguments", `You are not logged in to ${server ? toOrigin(server) : "a server"}.`, remedy);
}

export function saveLogin({ url, token }: Login): void {
  mkdirSync(findPlaces().home, { recursive: true, mode: 0o700 });
  writeWhole(pathOf(), `${JSON.stringify({ version: 1, url, token: token.reveal() })}\n`);
}

export const forgetLogin = (): void => rmSync(pathOf(), { force: true });
