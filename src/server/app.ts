import { type Context, Hono, type MiddlewareHandler } from "hono";
import { etag } from "hono/etag";
import type { ServeSettings } from "../spec/config/serve.js";
import type { Authenticator } from "./access/authenticator.js";
import { knownHostsOnly, protectiveHeaders, sameOriginChangesOnly, wholeRequestsOnly } from "./access/guards.js";
import { askToLogIn, ownerLoginRoutes, SESSION_ROUTE, sessionsOnly } from "./access/sessions.js";
import { type TeamLogin, teamLoginRoutes } from "./access/team-login.js";
import { Actions } from "./actions.js";
import type { Services } from "./api.js";
import { apiRouter, describeApi } from "./api-router.js";
import type { PageEnv } from "./env.js";
import type { Metrics } from "./metrics.js";
import { pageRoutes } from "./pages.js";
import { Refusal, toRefusal } from "./refusal.js";
import { errorPage } from "./views/layout.js";
import { SCRIPT } from "./views/script.js";
import { STYLE } from "./views/style.js";

const asset = (type: string, text: string) => (c: Context) =>
  c.body(text, 200, { "content-type": `${type}; charset=utf-8`, "cache-control": "no-cache" });

/** What may be open to the world: the health route, and webhooks, which only their signatures vouch for. */
export function openApp({ control, inbox }: Services, metrics: Metrics): Hono<PageEnv> {
  const { stopping, log } = control.options;
  const refuse = (c: Context<PageEnv>, error: Refusal) => {
    if (error.status === 500) log(`${c.req.method} ${c.req.routePath}: ${error.message}`);
    const isPerson = c.req.header("accept")?.includes("text/html");
    return isPerson ? c.html(errorPage(c.var.visit, error), error.status) : c.json({ error }, error.status);
  };
  return new Hono<PageEnv>({ strict: false })
    .onError((error, c) => refuse(c, toRefusal(error)))
    .notFound((c) => refuse(c, new Refusal(404, "not_found", "There is nothing here.", "Check the address.")))
    .use(metrics.countRequests, ...protectiveHeaders())
    .get("/healthz", (c) => (stopping.aborted ? c.json({ status: "stopping" }, 503) : c.json({ status: "ok" })))
    .post("/hooks/:route{.+}", (c) => inbox.receive(c.req.param("route"), c.req.raw.headers, c.env.body));
}

export interface Entrance {
  readonly settings: ServeSettings;
  readonly access: Authenticator;
  /** Absent where one person has the server. */
  readonly teamLogin: TeamLogin | undefined;
}

/** Each guard holds for all that comes after it. */
export function wholeApp(
  services: Services,
  metrics: Metrics,
  { settings, access, teamLogin }: Entrance,
): Hono<PageEnv> {
  const { registry } = metrics;
  const behind = (guard: MiddlewareHandler<PageEnv>, routes: Hono<PageEnv>) =>
    new Hono<PageEnv>()
      .use(guard, (c, next) => {
        c.set("actions", new Actions(c.var.asker, services));
        return next();
      })
      .route("/", routes);
  let description: object | undefined;
  return openApp(services, metrics)
    .use(knownHostsOnly(settings), sameOriginChangesOnly(settings), wholeRequestsOnly)
    .get("/assets/style.css", etag(), asset("text/css", STYLE))
    .get("/assets/page.js", etag(), asset("text/javascript", SCRIPT))
    .get("/openapi.json", (c) => {
      description ??= describeApi();
      return c.json(description);
    })
    .route("/login", teamLogin ? teamLoginRoutes(access, teamLogin) : ownerLoginRoutes(access, settings.url))
    .get("/metrics", access.scrapersOnly, async (c) =>
      c.body(await registry.metrics(), 200, { "content-type": registry.contentType }),
    )
    .route("/api", behind(access.tokensOnly, apiRouter(services)))
    .route(SESSION_ROUTE, behind(sessionsOnly(access), pageRoutes(services)))
    .on("GET", ["/", "/start", "/runs/*", "/loops/*", "/deliveries", "/stats"], askToLogIn(access));
}
