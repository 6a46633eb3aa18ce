import { randomBytes } from "node:crypto";
import { join } from "node:path";
import * as z from "zod";
import { isoOf } from "../../base/clock.js";
import { isSame } from "../../base/is-same.js";
import { identitySchema } from "../../journal/identity.js";
import { writeWhole } from "../../journal/plain-file.js";
import { MAX_SERVICE_TOKENS, MAX_SESSIONS_OF_A_PERSON } from "../limits.js";
import { Refusal } from "../refusal.js";
import { readStateFile } from "../state-file.js";
import { newSecret, type Tokens } from "./tokens.js";

/** No token approves, as an approval is a person's. */
export const SERVICE_ROLES = ["view", "run"] as const;

export const sessionSchema = z.object({
  id: z.string(),
  kind: z.enum(["browser", "command", "service"]),
  /** Who logged in, or made the service's token. Absent where one person has the server. */
  person: identitySchema.optional(),
  groups: z.array(z.string()),
  service: z.object({ name: z.string(), role: z.enum(SERVICE_ROLES), repos: z.array(z.string()) }).optional(),
  createdAt: z.iso.datetime(),
  expiresAt: z.iso.datetime(),
});
export type Session = z.output<typeof sessionSchema>;

const storedSchema = z.object({ session: sessionSchema, signature: z.string() });
const fileSchema = z.object({ version: z.literal(1), sessions: z.array(storedSchema) });

/** Every log-in and service token that has not ended. Only a signature of each secret is kept. */
export class SessionStore {
  readonly #path: string;
  #stored: z.output<typeof storedSchema>[];

  constructor(
    home: string,
    private readonly tokens: Tokens,
  ) {
    this.#path = join(home, "serve", "sessions.json");
    this.#stored = readStateFile(this.#path, fileSchema, "ends every session and service token")?.sessions ?? [];
  }

  /** Oldest first. */
  list(): Session[] {
    return this.#stored.map(({ session }) => session).filter((session) => this.#lasts(session));
  }

  open(about: Omit<Session, "id" | "createdAt" | "expiresAt">, lifetimeMs: number) {
    const isService = about.kind === "service";
    const peers = this.list().filter(({ kind, person }) =>
      isService ? kind === "service" : kind !== "service" && person?.subject === about.person?.subject,
    );
    if (isService && peers.length >= MAX_SERVICE_TOKENS)
      throw new Refusal(429, "limit_exceeded", `There are ${MAX_SERVICE_TOKENS} service tokens.`, "End some of them.");
    const [id, secret, nowMs] = [randomBytes(12).toString("hex"), newSecret(), this.tokens.nowMs()];
    const session = { id, ...about, createdAt: isoOf(nowMs), expiresAt: isoOf(nowMs + lifetimeMs) };
    const oldest = !isService && peers.length >= MAX_SESSIONS_OF_A_PERSON ? peers[0] : undefined;
    const others = this.#stored.filter((each) => each.session !== oldest);
    this.#save([...others, { session, signature: this.#sign(id, secret) }]);
    return { session, secret };
  }

  find(id: string, secret: string): Session | undefined {
    const stored = this.#stored.find(({ session }) => session.id === id);
    const isGood = stored && isSame(this.#sign(id, secret), stored.signature) && this.#lasts(stored.session);
    return isGood ? stored.session : undefined;
  }

  end(ids: readonly string[]): void {
    this.#save(this.#stored.filter(({ session }) => !ids.includes(session.id)));
  }

  #lasts = ({ expiresAt }: Session) => Date.parse(expiresAt) > this.tokens.nowMs();
  #sign = (id: string, secret: string) => this.tokens.sign("session", `${id} ${secret}`);

  #save(stored: z.output<typeof storedSchema>[]): void {
    const sessions = stored.filter(({ session }) => this.#lasts(session));
    writeWhole(this.#path, JSON.stringify({ version: 1, sessions }));
    this.#stored = sessions;
  }
}
