import * as z from "zod";
import { parseMilliseconds } from "../../base/units.js";
import { ROLES } from "../../spec/config/team.js";
import { bareName } from "../../spec/fields.js";
import { SERVICE_TOKEN_LIFETIME_MS } from "../limits.js";
import { checked, Refusal } from "../refusal.js";
import { type Asker, forbidden, mayDelegate } from "./asker.js";
import { bearerTokenOf } from "./authenticator.js";
import { SERVICE_ROLES, type Session, type SessionStore } from "./session-store.js";

export const serviceTokenSchema = z.strictObject({
  name: bareName,
  role: z.enum(SERVICE_ROLES),
  repos: z.array(z.string().min(1).max(500)).min(1).max(100),
  expires: z
    .string()
    .refine((text) => {
      const lifetimeMs = parseMilliseconds(text) ?? 0;
      return lifetimeMs > 0 && lifetimeMs <= SERVICE_TOKEN_LIFETIME_MS.most;
    }, "must be a time of up to 365d, such as 12h or 30d")
    .optional(),
});

export const endingSchema = z.strictObject({
  session: z.string().min(1).describe("A session's id, or a person's name, for all their sessions and service tokens."),
});

/** What one asker may do with sessions and service tokens. */
export class SessionActions {
  constructor(
    private readonly asker: Asker,
    private readonly store: SessionStore,
    private readonly log: (line: string) => void,
  ) {}

  describeSelf() {
    const { identity, session } = this.asker;
    const roles = Object.fromEntries(ROLES.map((role) => [role, this.asker.repositories(role)]));
    return { identity: identity ?? null, roles, session: session ?? null };
  }

  /** A person's own, or everyone's for one who administers every repository. A service sees only itself. */
  list(): Session[] {
    const { session: own } = this.asker;
    if (this.asker.mayEverywhere("administer")) return this.store.list();
    const isOwn = ({ id, person }: Session) =>
      own?.kind === "service"
        ? id === own.id
        : person?.issuer === own?.person?.issuer && person?.subject === own?.person?.subject;
    return this.store.list().filter(isOwn);
  }

  end(body: unknown): Session[] {
    const { session: wanted } = checked(endingSchema, body);
    const ended = this.list().filter(({ id, person }) => id === wanted || person?.name === wanted);
    if (ended.length === 0)
      throw new Refusal(404, "not_found", "There is no such session.", "List them with `mayfly sessions ls`.");
    this.store.end(ended.map(({ id }) => id));
    this.log(`${this.#name} ended these sessions: ${ended.map(({ id }) => id).join(", ")}.`);
    return ended;
  }

  logOut(): void {
    if (this.asker.session) this.store.end([this.asker.session.id]);
  }

  makeServiceToken(body: unknown): { token: string; session: Session } {
    const { expires, ...service } = checked(serviceTokenSchema, body);
    const beyond = service.repos.find((pattern) => !mayDelegate(this.asker, pattern));
    if (beyond !== undefined) throw forbidden(this.asker, "administer", beyond);
    const { person, groups = [] } = this.asker.session ?? {};
    const lifetimeMs = parseMilliseconds(expires ?? "") ?? SERVICE_TOKEN_LIFETIME_MS.usual;
    const opened = this.store.open({ kind: "service", person, groups, service }, lifetimeMs);
    this.log(`${this.#name} made the service token ${service.name}, ${opened.session.id}.`);
    return { token: bearerTokenOf(opened), session: opened.session };
  }

  get #name(): string {
    return this.asker.identity?.name ?? "The owner";
  }
}
