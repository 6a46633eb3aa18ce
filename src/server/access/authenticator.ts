import type { Context, MiddlewareHandler } from "hono";
import type { TeamSettings } from "../../spec/config/team.js";
import type { PageEnv } from "../env.js";
import { Refusal } from "../refusal.js";
import { type Asker, askerOf, ownerAsker } from "./asker.js";
import type { Session, SessionStore } from "./session-store.js";
import type { Tokens } from "./tokens.js";

/** The prefix lets a scanner of secrets know one. */
export const bearerTokenOf = ({ session, secret }: { session: Session; secret: string }): string =>
  `mayfly_${session.id}_${secret}`;

const bearerOf = (c: Context) => /^Bearer (.+)$/i.exec(c.req.header("authorization") ?? "")?.[1] ?? "";

/** Says who a cookie or a token stands for. */
export class Authenticator {
  constructor(
    readonly tokens: Tokens,
    readonly sessions: SessionStore,
    readonly team: TeamSettings | undefined,
  ) {}

  byCookie = (id: string, secret: string): Asker | undefined => this.#find(id, secret, ["browser"]);

  /** In a team the server's own token lets nobody in, as it would be a way to act under no name. */
  byToken(token: string): Asker | undefined {
    if (this.team === undefined && this.tokens.isToken(token)) return ownerAsker();
    const [, id = "", secret = ""] = /^mayfly_([0-9a-f]+)_(.+)$/.exec(token) ?? [];
    return this.#find(id, secret, ["command", "service"]);
  }

  /** No cookie is taken here, so no other site can borrow a browser's log-in. */
  readonly tokensOnly: MiddlewareHandler<PageEnv> = (c, next) => {
    const asker = this.byToken(bearerOf(c));
    if (asker === undefined) throw this.#refuse(c, this.team ? undefined : "token");
    c.set("asker", asker);
    return next();
  };

  readonly scrapersOnly: MiddlewareHandler = (c, next) => {
    const token = bearerOf(c);
    if (this.tokens.isMetricsToken(token) || this.byToken(token)?.mayEverywhere("administer")) return next();
    throw this.#refuse(c, "metrics-token");
  };

  #refuse(c: Context, file: string | undefined): Refusal {
    c.header("www-authenticate", "Bearer");
    const remedy = file
      ? `Send the contents of $MAYFLY_HOME/serve/${file} as "Authorization: Bearer TOKEN".`
      : 'Run `mayfly login`, or send a service token as "Authorization: Bearer TOKEN".';
    return new Refusal(401, "unauthorized", "The token is missing, wrong or no longer valid.", remedy);
  }

  #find(id: string, secret: string, kinds: readonly Session["kind"][]): Asker | undefined {
    const session = this.sessions.find(id, secret);
    if (session === undefined || !kinds.includes(session.kind)) return undefined;
    return askerOf(session, this.team, () => this.sessions.find(id, secret) !== undefined);
  }
}
