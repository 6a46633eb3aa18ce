// Logging in with the team's provider, in a browser. For `mayfly login` that ends in a code, which the command redeems.
import { createHash } from "node:crypto";
import { Hono } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import * as z from "zod";
import { isSame } from "../../base/is-same.js";
import { parseJson } from "../../base/json.js";
import type { TeamSettings } from "../../spec/config/team.js";
import { LOGIN_LIFETIME_MS, TEAM_SESSION_LIFETIME_MS } from "../limits.js";
import { checked, Refusal } from "../refusal.js";
import { codePage, teamLoginPage, welcomePage } from "../views/login.js";
import { type Authenticator, bearerTokenOf } from "./authenticator.js";
import { checksSchema, type Person, type Provider } from "./provider.js";
import { isOverTls, letIn, safePath } from "./sessions.js";
import { newSecret } from "./tokens.js";

const COOKIE = "mayfly-login";
export const CALLBACK = "/login/callback";

const wishSchema = z.object({
  next: z.string().optional().transform(safePath),
  /** From the command: the hash of a secret that only it has, and the port of this machine where it listens. */
  challenge: z.base64url().length(43).optional(),
  port: z.coerce.number().int().min(1024).max(65535).optional(),
});
const attemptSchema = wishSchema.extend({ checks: checksSchema, expiresAtMs: z.number() });
const redemptionSchema = z.object({ code: z.string(), verifier: z.string() });

export interface TeamLogin {
  readonly team: TeamSettings;
  readonly provider: Provider;
  /** Known only once the server listens. */
  pageUrl(): string;
  log(line: string): void;
}

const stale = (message: string) => new Refusal(401, "unauthorized", message, "Log in again, from the start.");

export function teamLoginRoutes(access: Authenticator, { team, provider, pageUrl, log }: TeamLogin): Hono {
  const { tokens, sessions } = access;
  const codes = new Map<string, { readonly who: Person; readonly challenge: string }>();

  // The attempt travels in a signed cookie, so that strangers can make the server remember nothing.
  function readAttempt(cookie = "") {
    const [text = "", signature = ""] = cookie.split(".");
    if (!isSame(signature, tokens.sign("login", text))) return undefined;
    const attempt = attemptSchema.parse(JSON.parse(Buffer.from(text, "base64url").toString()));
    return attempt.expiresAtMs > tokens.nowMs() ? attempt : undefined;
  }

  function withKnownGroups({ person, groups }: Person): Person {
    const known = groups.filter((name) => team.groups.has(name));
    if (known.length > 0) return { person, groups: known };
    log(`${person.name} has no role. Their claim "${team.groupsClaim}" is ${JSON.stringify(groups.slice(0, 50))}.`);
    const remedy = "Ask whoever keeps the server to name one of your groups under serve.groups.";
    throw new Refusal(403, "forbidden", `${person.name} is in no group that has a role here.`, remedy);
  }

  return new Hono()
    .get("/", (c) => c.html(teamLoginPage("/")))
    .get("/start", async (c) => {
      const wish = checked(wishSchema, c.req.query());
      // The cookie must be set under the name that the provider sends the browser back to.
      const home = new URL(pageUrl());
      if (c.req.header("host") !== home.host && c.req.query("moved") === undefined)
        return c.redirect(`${home.origin}/login/start?${new URLSearchParams({ ...c.req.query(), moved: "" })}`);
      const { url, checks } = await provider.begin(pageUrl() + CALLBACK);
      const attempt = { ...wish, checks, expiresAtMs: tokens.nowMs() + LOGIN_LIFETIME_MS };
      const text = Buffer.from(JSON.stringify(attempt)).toString("base64url");
      setCookie(c, COOKIE, `${text}.${tokens.sign("login", text)}`, {
        path: CALLBACK,
        httpOnly: true,
        sameSite: "Lax",
        secure: isOverTls(c, pageUrl()),
        maxAge: LOGIN_LIFETIME_MS / 1000,
      });
      return c.redirect(url);
    })
    .get("/callback", async (c) => {
      const attempt = readAttempt(getCookie(c, COOKIE));
      if (attempt === undefined) throw stale("This log-in took too long, or began in another browser.");
      deleteCookie(c, COOKIE, { path: CALLBACK });
      const { checks, next, challenge, port } = attempt;
      const answer = new URL(pageUrl() + CALLBACK + new URL(c.req.url).search);
      const who = withKnownGroups(await provider.finish(answer, checks));
      log(`${who.person.name} logged in, for the ${challenge ? "command" : "page"}.`);
      if (challenge === undefined) return letIn(c, access, pageUrl(), next, who);
      const code = newSecret();
      codes.set(code, { who, challenge });
      setTimeout(() => codes.delete(code), LOGIN_LIFETIME_MS).unref();
      return c.html(port ? welcomePage(`http://127.0.0.1:${port}/?code=${code}`) : codePage(code));
    })
    .post("/token", async (c) => {
      const { code, verifier } = checked(redemptionSchema, parseJson(await c.req.text()));
      const waiting = codes.get(code);
      codes.delete(code);
      if (!waiting || !isSame(createHash("sha256").update(verifier).digest("base64url"), waiting.challenge))
        throw stale("That code is wrong, has been used, or is from another `mayfly login`.");
      return c.json({
        token: bearerTokenOf(sessions.open({ kind: "command", ...waiting.who }, TEAM_SESSION_LIFETIME_MS)),
      });
    });
}
