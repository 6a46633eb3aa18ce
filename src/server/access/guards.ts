import { isIP } from "node:net";
import type { MiddlewareHandler } from "hono";
import { secureHeaders } from "hono/secure-headers";
import { formatBytes } from "../../base/units.js";
import type { ServeSettings } from "../../spec/config/serve.js";
import type { PageEnv } from "../env.js";
import { maxBodyBytes } from "../messages.js";
import { Refusal } from "../refusal.js";

export const isChange = (method: string): boolean => method !== "GET" && method !== "HEAD";

export const protectiveHeaders = (): MiddlewareHandler[] => [
  secureHeaders({
    contentSecurityPolicy: {
      defaultSrc: ["'none'"],
      scriptSrc: ["'self'"],
      styleSrc: ["'self'"],
      imgSrc: ["data:"],
      connectSrc: ["'self'"],
      formAction: ["'self'"],
      baseUri: ["'none'"],
      frameAncestors: ["'none'"],
    },
    xFrameOptions: "DENY",
    // Under `no-referrer`, a form's Origin would be null.
    referrerPolicy: "same-origin",
    strictTransportSecurity: false,
  }),
  async (c, next) => {
    await next();
    if (!c.res.headers.has("cache-control")) c.res.headers.set("cache-control", "no-store");
  },
];

/** Against DNS rebinding, which needs a name: an address is always let in. So is any port, for tunnels. */
export function knownHostsOnly({ host, url }: Pick<ServeSettings, "host" | "url">): MiddlewareHandler {
  const names = ["localhost", host.toLowerCase(), ...(url ? [new URL(url).hostname] : [])];
  return (c, next) => {
    const name = (c.req.header("host") ?? "").toLowerCase().replace(/:\d+$/, "");
    if (names.includes(name) || isIP(name.replace(/^\[(.*)\]$/, "$1"))) return next();
    const remedy = "Behind a proxy, set serve.url in the config to the page's public address.";
    throw new Refusal(421, "unknown_host", "This server does not go by that name.", remedy);
  };
}

/** Another port of this machine is the same site, and gets SameSite cookies: only the same origin will do. */
export function sameOriginChangesOnly({ url }: Pick<ServeSettings, "url">): MiddlewareHandler {
  return (c, next) => {
    const { origin, host, "sec-fetch-site": site = "same-origin" } = c.req.header();
    const isOurs = origin === undefined || origin === url || origin === `http://${host}`;
    if (!isChange(c.req.method) || (isOurs && site === "same-origin")) return next();
    const remedy = "Use Mayfly's own page. Behind a proxy, set serve.url in the config to its public address.";
    throw new Refusal(403, "cross_site", "This change was asked for by another site.", remedy);
  };
}

export const wholeRequestsOnly: MiddlewareHandler<PageEnv> = (c, next) => {
  if (c.req.method === "OTHER") throw new Refusal(405, "bad_arguments", "That method is not used.", "Use GET or POST.");
  const { body } = c.env;
  if (body === "malformed") throw new Refusal(400, "bad_arguments", "The request broke off.", "Send it again.");
  if (body === "overloaded")
    throw new Refusal(503, "serve_failed", "The server is reading too many large requests.", "Send it again.");
  const maxBytes = maxBodyBytes(new URL(c.req.url).pathname);
  if (body === "oversized" || body.length > maxBytes)
    throw new Refusal(413, "limit_exceeded", `The body is over ${formatBytes(maxBytes)}.`, "Send less.");
  return next();
};
