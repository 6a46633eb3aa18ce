import * as oidc from "openid-client";
import * as z from "zod";
import { messageOf } from "../../base/errors.js";
import { createFetch, type OutboundSettings } from "../../base/outbound.js";
import type { Secret } from "../../base/secret.js";
import { type Identity, identitySchema } from "../../journal/identity.js";
import type { TeamSettings } from "../../spec/config/team.js";
import { PROVIDER_TIMEOUT_MS } from "../limits.js";
import { Refusal } from "../refusal.js";

const REDISCOVER_AFTER_MS = 10 * 60_000;

/** What ties the provider's answer to the browser that set out. */
export const checksSchema = z.object({ state: z.string(), nonce: z.string(), verifier: z.string() });
export type Checks = z.output<typeof checksSchema>;

export interface Person {
  readonly person: Identity;
  readonly groups: string[];
}

const groupsSchema = z.union([z.array(z.string()), z.string().transform((name) => [name])]).catch([]);

/** A name that people can choose for themselves could be another's, so without a verified address it is the subject. */
function nameOf({ sub, email, email_verified: isVerified }: oidc.UserInfoResponse): string {
  const isUsable = typeof email === "string" && /^\P{C}{1,200}$/u.test(email);
  return isUsable && String(isVerified) === "true" ? email : sub;
}

/** The team's OpenID Connect provider. It is asked only when someone logs in. */
export class Provider {
  #discovered: { readonly atMs: number; readonly config: Promise<oidc.Configuration> } | undefined;
  readonly #fetch: typeof fetch;

  constructor(
    private readonly team: TeamSettings,
    private readonly secret: Secret,
    outbound: OutboundSettings,
    private readonly log: (line: string) => void,
  ) {
    this.#fetch = createFetch(outbound, PROVIDER_TIMEOUT_MS);
  }

  async begin(redirectUri: string): Promise<{ url: string; checks: Checks }> {
    const config = await this.#discover().catch((error: unknown) => this.#fail(error, true));
    const checks = { state: oidc.randomState(), nonce: oidc.randomNonce(), verifier: oidc.randomPKCECodeVerifier() };
    const hasGroups = config.serverMetadata().scopes_supported?.includes("groups");
    const scopes = this.team.scopes ?? ["email", "profile", ...(hasGroups ? ["groups"] : [])];
    const url = oidc.buildAuthorizationUrl(config, {
      redirect_uri: redirectUri,
      scope: [...new Set(["openid", ...scopes])].join(" "),
      state: checks.state,
      nonce: checks.nonce,
      code_challenge: await oidc.calculatePKCECodeChallenge(checks.verifier),
      code_challenge_method: "S256",
    });
    return { url: url.href, checks };
  }

  /** `answer` is the address that the provider sent the browser back to. */
  finish(answer: URL, checks: Checks): Promise<Person> {
    return this.#identify(answer, checks).catch((error: unknown) => {
      const isDown =
        error instanceof TypeError || (error instanceof oidc.ClientError && /TIMEOUT|ABORT/.test(`${error.code}`));
      return this.#fail(error, isDown);
    });
  }

  async #identify(answer: URL, { state, nonce, verifier }: Checks): Promise<Person> {
    const { issuer, groupsClaim } = this.team;
    const config = await this.#discover();
    const expected = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier, idTokenExpected: true };
    const tokens = await oidc.authorizationCodeGrant(config, answer, expected);
    const signed = tokens.claims();
    if (signed === undefined) throw new Error("The provider sent no ID token");
    const asksMore = !(groupsClaim in signed && "email" in signed) && config.serverMetadata().userinfo_endpoint;
    const claims = {
      ...(asksMore ? await oidc.fetchUserInfo(config, tokens.access_token, signed.sub) : {}),
      ...signed,
    };
    const username = identitySchema.shape.username.safeParse(claims.preferred_username).data;
    return {
      person: identitySchema.parse({
        issuer,
        subject: signed.sub,
        name: nameOf(claims),
        ...(username && { username }),
      }),
      groups: groupsSchema.parse(claims[groupsClaim]),
    };
  }

  #discover(): Promise<oidc.Configuration> {
    if (this.#discovered && performance.now() - this.#discovered.atMs < REDISCOVER_AFTER_MS)
      return this.#discovered.config;
    const issuer = new URL(this.team.issuer);
    const authenticate: oidc.ClientAuth = (server, ...rest) => {
      const takesBasic = server.token_endpoint_auth_methods_supported?.includes("client_secret_basic") ?? true;
      return (takesBasic ? oidc.ClientSecretBasic : oidc.ClientSecretPost)(this.secret.reveal())(server, ...rest);
    };
    const config = oidc.discovery(issuer, this.team.clientId, undefined, authenticate, {
      [oidc.customFetch]: (url, options) => this.#fetch(url, options as RequestInit),
      // Without the first, the library trusts TLS in place of an ID token's signature.
      execute: [oidc.enableNonRepudiationChecks, ...(issuer.protocol === "http:" ? [oidc.allowInsecureRequests] : [])],
    });
    this.#discovered = { atMs: performance.now(), config };
    config.catch(() => (this.#discovered = undefined));
    return config;
  }

  /** Whoever is refused is a stranger, so the cause goes only to the log. */
  #fail(error: unknown, isDown: boolean): never {
    const cause = error instanceof Error && error.cause instanceof Error ? `: ${error.cause.message}` : "";
    const code = error instanceof Error && "error" in error ? ` (${String(error.error).slice(0, 100)})` : "";
    this.log(`A log-in with ${this.team.issuer} failed: ${messageOf(error)}${cause}${code}`);
    const remedy = "Try again. The server's log has the cause.";
    if (isDown) throw new Refusal(503, "serve_failed", "The identity provider does not answer.", remedy);
    throw new Refusal(401, "unauthorized", "The identity provider's answer was not accepted.", remedy);
  }
}
