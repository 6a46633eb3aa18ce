import { findKeyInQuery } from "../../policy/query-credentials.js";
import type { BrokeredSecret } from "../../secrets/broker.js";

const CREDENTIAL_HEADER =
  /(^|-)(authorization|authentication|auth|cookie2?|password|secret|jwt|credentials?|apikey|(?<!(page|continuation|idempotency|[cx]srf)-)token|(api|access|account|admin|app|application|auth|client|functions|license|master|private|secret|subscription)-key)$/;
/** Browsers cannot set headers on a WebSocket, so some services take a key as a subprotocol. */
const CREDENTIAL_SUBPROTOCOL = /api.?key|token|bearer|authorization/i;
/** `VALUE`, `Bearer VALUE`, `Token token="VALUE"` or `session=VALUE`, with no room for a second credential. */
const SINGLE_CREDENTIAL = /^((?:[A-Za-z-]{1,20} +)?(?:[\w.-]{1,32}=)?"?)(\w+)("?)$/;
/** Some services take a key as the user name and ignore the password, or the reverse. */
const KEY_LIKE = /(?=[\w+/=-]*\d)[\w+/=-]{20}|[\w+/=-]{32}/;

export interface Presented {
  readonly secret: BrokeredSecret;
  /** The header's value with the real secret in the placeholder's place. */
  reveal(): string;
}

/** The secret whose placeholder is the one credential in this header value. */
export function findPlaceholder(secrets: readonly BrokeredSecret[], value: string): Presented | undefined {
  const named = (word?: string) => secrets.find(({ placeholder }) => placeholder === word);
  const [, before, word, after] = SINGLE_CREDENTIAL.exec(value) ?? [];
  const plain = named(word);
  if (plain) return { secret: plain, reveal: () => `${before}${plain.value.reveal()}${after}` };

  const encoded = /^basic +([A-Za-z0-9+/]+=*)$/i.exec(value)?.[1];
  const parts = Buffer.from(encoded ?? "", "base64")
    .toString("latin1")
    .split(":");
  const secret = named(parts[1]) ?? named(parts[0]);
  if (!secret || parts.length > 2) return undefined;
  if (parts.some((part) => part !== secret.placeholder && KEY_LIKE.test(part))) return undefined;
  const reveal = () => {
    const pair = parts.map((part) => (part === secret.placeholder ? secret.value.reveal() : part)).join(":");
    return `Basic ${Buffer.from(pair, "latin1").toString("base64")}`;
  };
  return { secret, reveal };
}

/**
 * Names the place where a request holds a credential that is none of this run's placeholders. With one, an agent could
 * upload to an account of its own on a host that was allowed for the operator's.
 */
export function findForeignCredential(
  secrets: readonly BrokeredSecret[],
  bound: readonly Pick<BrokeredSecret, "header" | "query">[],
  headers: readonly (readonly [name: string, value: string])[],
  query: URLSearchParams,
): string | undefined {
  const isForeign = (value: string) => value !== "" && findPlaceholder(secrets, value) === undefined;
  const declared = bound.map(({ header }) => dashed(header));
  for (const [name, value] of headers) {
    const carriesCredential =
      declared.includes(dashed(name)) ||
      CREDENTIAL_HEADER.test(dashed(name)) ||
      (name === "sec-websocket-protocol" && CREDENTIAL_SUBPROTOCOL.test(value));
    if (carriesCredential && isForeign(value)) return `the ${name} header`;
  }
  return findKeyInQuery(bound, query, isForeign);
}

/** CGI-style servers read `x_api_key` as `x-api-key`. */
const dashed = (name: string) => name.replaceAll("_", "-");
