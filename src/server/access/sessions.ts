// A browser's session: its cookie, and the two ways in of one person who has the server alone.
import { type Context, Hono, type MiddlewareHandler } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { isSame } from "../../base/is-same.js";
import type { PageEnv } from "../env.js";
import { SESSION_LIFETIME_MS, TEAM_SESSION_LIFETIME_MS } from "../limits.js";
import { Refusal } from "../refusal.js";
import { loginPage, teamLoginPage, welcomePage } from "../views/login.js";
import type { Authenticator } from "./authenticator.js";
import { isChange } from "./guards.js";
import type { Person } from "./provider.js";

// A browser sends a host's cookies to every port of it, so any other local server could collect ours. It does keep to a
// cookie's path, though, so each session lives under a random one that such a server cannot guess.
export const SESSION_ROUTE = "/s/:session";
const baseOf = (sessionId: string) => `/s/${sessionId}`;
const COOKIE = "mayfly";

/** Always follows a session's path, so it cannot lead off the site. */
export const safePath = (path: unknown): string =>
  typeof path === "string" && /^\/[\w/?=&%+.*@:~,!$()-]{0,1000}$/.test(path) && !/^[^?]*\/(\.|%2e)/i.test(path)
    ? path
    : "/";

export const askToLogIn =
  ({ team }: Authenticator) =>
  (c: Context): Response => {
    const { pathname, search } = new URL(c.req.url);
    const wanted = isChange(c.req.method) ? "/" : pathname.replace(/^\/s\/[\w-]+\/?/, "/") + search;
    return c.html((team ? teamLoginPage : loginPage)(safePath(wanted)), 401);
  };

export function isOverTls(c: Context, publicUrl: string | undefined): boolean {
  const isPublic = publicUrl?.startsWith("https:") && c.req.header("host") === new URL(publicUrl).host;
  return isPublic || c.req.header("x-forwarded-proto") === "https";
}

export function letIn(c: Context, access: Authenticator, publicUrl: string | undefined, next: string, who?: Person) {
  const lifetimeMs = who ? TEAM_SESSION_LIFETIME_MS : SESSION_LIFETIME_MS;
  const { session, secret } = access.sessions.open({ kind: "browser", groups: [], ...who }, lifetimeMs);
  setCookie(c, COOKIE, secret, {
    path: baseOf(session.id),
    httpOnly: true,
    sameSite: "Strict",
    secure: isOverTls(c, publicUrl),
    maxAge: lifetimeMs / 1000,
  });
  // Not a redirect: one that began on another site would be followed without the cookie.
  return c.html(welcomePage(baseOf(session.id) + next));
}

export function ownerLoginRoutes(access: Authenticator, publicUrl: string | undefined): Hono {
  return new Hono()
    .get("/", (c) => {
      const ticket = c.req.query("ticket");
      // A HEAD is no person, and must not use the link up.
      if (ticket === undefined || c.req.method === "HEAD") return c.html(loginPage("/"));
      if (access.tokens.useTicket(ticket)) return letIn(c, access, publicUrl, "/");
      return c.html(loginPage("/", "That link is wrong, has been used, or is more than an hour old."), 401);
    })
    .post("/", async (c) => {
      const form = new URLSearchParams(await c.req.text());
      const next = safePath(form.get("next"));
      if (access.tokens.isToken(form.get("token")?.trim() ?? "")) return letIn(c, access, publicUrl, next);
      return c.html(loginPage(next, "That is not the token."), 401);
    });
}

export function sessionsOnly(access: Authenticator): MiddlewareHandler<PageEnv> {
  return async (c, next) => {
    const id = c.req.param("session") ?? "";
    const asker = access.byCookie(id, getCookie(c, COOKIE) ?? "");
    if (asker === undefined) return askToLogIn(access)(c);
    const csrf = access.tokens.sign("csrf", id);
    c.set("asker", asker);
    c.set("visit", { base: baseOf(id), csrf });
    if (!isChange(c.req.method) || isSame(new URLSearchParams(await c.req.text()).get("csrf") ?? "", csrf))
      return next();
    throw new Refusal(403, "cross_site", "This form is not from this session.", "Load the page again, and resend it.");
  };
}

export function logOut(c: Context<PageEnv>): Response {
  c.var.actions.sessions.logOut();
  deleteCookie(c, COOKIE, { path: c.var.visit.base });
  return c.redirect("/login", 303);
}
