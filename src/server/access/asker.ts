import type { Identity } from "../../journal/identity.js";
import { matchesRepository } from "../../policy/repositories.js";
import { ROLES, type Role, type Roles, type TeamSettings } from "../../spec/config/team.js";
import { Refusal } from "../refusal.js";
import type { Session } from "./session-store.js";

export type { Role };

const EVERYWHERE = "**";

/** Who sent a request. Every role includes `view`, and `administer` includes them all. */
export interface Asker {
  /** Absent where one person has the server, who may do everything. */
  readonly identity: Identity | undefined;
  /** Absent for the server's own token. */
  readonly session: Session | undefined;
  /** What has no repository is only for those who have the role everywhere. */
  may(role: Role, repository: string | null | undefined): boolean;
  mayAnywhere(role: Role): boolean;
  mayEverywhere(role: Role): boolean;
  repositories(role: Role): string[];
  /** False once the session has ended, for a reply that goes on. */
  isLoggedIn(): boolean;
}

const patternsFor = (roles: Roles, role: Role): string[] =>
  (role === "view" ? ROLES : [role, "administer" as const]).flatMap((each) => roles[each] ?? []);

const covers = (patterns: readonly string[], repository: string | null | undefined) =>
  patterns.some(
    (each) => each === EVERYWHERE || (typeof repository === "string" && matchesRepository(each, repository)),
  );

export const grantsRole = (roles: Roles, role: Role, repository: string): boolean =>
  covers(patternsFor(roles, role), repository);

function askerWith(granted: readonly Roles[], rest: Pick<Asker, "identity" | "session" | "isLoggedIn">): Asker {
  const byRole = new Map(ROLES.map((role) => [role, [...new Set(granted.flatMap((each) => patternsFor(each, role)))]]));
  const repositories = (role: Role) => byRole.get(role) ?? [];
  return {
    ...rest,
    repositories,
    may: (role, repository) => covers(repositories(role), repository),
    mayAnywhere: (role) => repositories(role).length > 0,
    mayEverywhere: (role) => covers(repositories(role), null),
  };
}

export const ownerAsker = (session?: Session, isLoggedIn = () => true): Asker =>
  askerWith([{ administer: [EVERYWHERE] }], { identity: undefined, session, isLoggedIn });

/** Roles come from the config as it is now. Gives nothing for a session from before the way to log in was changed. */
export function askerOf(session: Session, team: TeamSettings | undefined, isLoggedIn: () => boolean) {
  const { id, person, groups, service } = session;
  if (person?.issuer !== team?.issuer) return undefined;
  const own =
    team === undefined
      ? ownerAsker(session, isLoggedIn)
      : askerWith(
          groups.flatMap((name) => team.groups.get(name)?.roles ?? []),
          { identity: person, session, isLoggedIn },
        );
  if (service === undefined) return own;
  const owner = person && { issuer: person.issuer, subject: person.subject };
  const identity = owner && { issuer: "mayfly:token", subject: id, name: `service:${service.name}`, owner };
  const repos = service.repos.filter((pattern) => mayDelegate(own, pattern));
  return askerWith([{ [service.role]: repos }], { identity, session, isLoggedIn });
}

/** Whether all that the pattern matches is surely theirs to administer. */
export const mayDelegate = (asker: Asker, pattern: string): boolean =>
  asker.mayEverywhere("administer") ||
  asker.repositories("administer").includes(pattern) ||
  (!pattern.includes("*") && asker.may("administer", pattern));

export function forbidden({ identity }: Asker, role: Role, where: string): Refusal {
  const message = `${identity?.name ?? "This token"} lacks the role "${role}" for ${where}.`;
  return new Refusal(403, "forbidden", message, "Ask whoever keeps the server, whose config gives roles to groups.");
}

export function requireRole(asker: Asker, role: Role, repository: string | null | undefined): void {
  if (!asker.may(role, repository)) throw forbidden(asker, role, repository ?? "every repository");
}

export const requireEverywhere = (asker: Asker, role: Role): void => requireRole(asker, role, null);
