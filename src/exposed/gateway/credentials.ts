import { Secret } from "../../base/secret.js";
import { coversHost, type HostPattern } from "../../policy/hosts.js";
import type { MirrorRoute, NetworkPolicy, NetworkRule } from "../../policy/network.js";
import { describeForeignCredential } from "../../policy/query-credentials.js";
import type { BrokeredSecret, SecretScope } from "../../secrets/broker.js";
import { Scrubber } from "../../secrets/scrubber.js";
import type { PhaseSecrets } from "./gateway.js";
import { type HeaderList, withHeader } from "./headers.js";
import { judge, methodsOf } from "./judge.js";
import { type Denial, deny, isDenial, parametersOf, type Request } from "./messages.js";
import { findForeignCredential, findPlaceholder } from "./placeholders.js";
import { swapInQuery } from "./query-keys.js";
import { askForScrubbableReply } from "./scrub-reply.js";
import { proxyAuthorization } from "./upstream/proxy.js";

export interface Credentialed {
  /** May hold real values. */
  readonly request: Request;
  /** The names of the secrets that it holds. */
  readonly used: readonly string[];
  /** Whether the host knows a real value, and so could send one back. */
  readonly needsScrubbing: boolean;
  /** Of the secret that it holds, if that has one. */
  readonly scope?: SecretScope | undefined;
}

/** Holds one phase's real credentials: the broker's, and the operator's own for package mirrors. */
export class Credentials {
  readonly scrubber: Scrubber;
  readonly #broker: PhaseSecrets | undefined;
  /** Outlasts the broker, so that a host stays guarded and scrubbed. */
  readonly #secrets: readonly BrokeredSecret[];
  readonly #loggedInMirrors: readonly HostPattern[];

  constructor(policy: NetworkPolicy, broker: PhaseSecrets | undefined) {
    this.#broker = broker;
    this.#secrets = broker?.issued ?? [];
    this.#loggedInMirrors = policy.allow.filter(({ mirror }) => mirror?.authorization).map(({ host }) => host);
    const ofMirrors = policy.allow.flatMap(({ mirror }) => (mirror ? credentialsOf(mirror) : []));
    this.scrubber = new Scrubber(ofMirrors, broker?.values);
  }

  /** Those that may be used on this host now. */
  liveFor(host: Request["host"]): BrokeredSecret[] {
    return (this.#broker?.secrets ?? []).filter(({ hosts }) => hosts.some((pattern) => coversHost(pattern, host)));
  }

  addCredentials(request: Request, rule: NetworkRule): Credentialed | Denial {
    const bound = this.#secrets.filter(({ hosts }) => hosts.some((pattern) => coversHost(pattern, request.host)));
    const { authorization, proxy } = rule.mirror ?? {};
    const isTls = request.protocol === "https";
    // Without TLS a proxy's error page, which may quote the request, arrives as the reply.
    const proxyMayEcho = !isTls && proxy !== undefined && proxyAuthorization(proxy) !== undefined;
    const knowsSecret = bound.length > 0 || this.#loggedInMirrors.some((pattern) => coversHost(pattern, request.host));
    if (!knowsSecret && !proxyMayEcho) return { request, used: [], needsScrubbing: false };

    const refusal = this.#guard(request, bound);
    if (refusal) return refusal;
    const swappable = isTls ? this.liveFor(request.host).filter(({ isAws }) => !isAws) : [];
    const swapped = new Set<BrokeredSecret>();
    let headers: HeaderList = request.headers.map(([name, value]) => {
      const presented = findPlaceholder(swappable, value);
      if (presented?.secret.header !== name || presented.secret.query !== undefined) return [name, value];
      swapped.add(presented.secret);
      return [name, presented.reveal()];
    });
    const query = swapInQuery(request.query, swappable, (secret) => swapped.add(secret));
    const misuse = [...swapped].map((secret) => judgeScope(secret, request, rule)).find(Boolean);
    if (misuse) return misuse;
    const used = new Set([...swapped].map(({ name }) => name));
    if (authorization && isTls) {
      headers = withHeader(headers, "authorization", authorization.reveal());
      used.add(`mirror credentials (${rule.origin})`);
    }
    return {
      request: { ...request, query, headers: askForScrubbableReply(headers) },
      used: [...used],
      needsScrubbing: true,
      scope: [...swapped].find(({ only }) => only)?.only,
    };
  }

  #guard(request: Request, bound: readonly BrokeredSecret[]): Denial | undefined {
    if (methodsOf(request).some((method) => method === "TRACE" || method === "TRACK")) {
      return deny(`TRACE is never allowed on ${request.host}, which would echo a secret`);
    }
    if (bound.length === 0) return undefined;
    const place = findForeignCredential(this.#secrets, bound, request.headers, parametersOf(request));
    return place === undefined ? undefined : deny(describeForeignCredential(place, request.host, bound));
  }
}

/** Judged as a network rule of its own, so that overrides and disguised paths count alike. No rule can widen it. */
function judgeScope({ name, only }: BrokeredSecret, request: Request, rule: NetworkRule): Denial | undefined {
  if (!only) return undefined;
  const { methods, paths, deniedHeaders = [] } = only;
  const scope = { allow: [{ ...rule, methods, paths, origin: name }], deny: [], key: name };
  if (isDenial(judge(scope, request))) return deny(`${name} is not for this ${request.method} of ${request.path}`);
  const given = [...request.headers, ...parametersOf(request)].map(([key]) => key.toLowerCase().replaceAll("_", "-"));
  const denied = deniedHeaders.find((header) => given.includes(header.toLowerCase()));
  return denied === undefined ? undefined : deny(`${name} may not be used together with ${denied}`);
}

/** The token of each header, and the password inside a Basic one. */
function credentialsOf({ authorization, proxy }: MirrorRoute): Secret[] {
  const headers = [authorization, proxy && proxyAuthorization(proxy)].flatMap((header) => header?.reveal() ?? []);
  return headers.flatMap((header) => {
    const token = header.replace(/^\S+ +/, "");
    if (!/^basic /i.test(header)) return [new Secret(token)];
    const [user = "", ...password] = Buffer.from(token, "base64").toString().split(":");
    return [new Secret(token), new Secret(password.join(":") || user)];
  });
}
