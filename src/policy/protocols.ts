// What a rule may say of each protocol that is not HTTP. src/exposed/gateway/protocols has the code that speaks them.

export interface StreamTraits {
  /** Without one, a rule must name its port. */
  readonly defaultPort?: number;
  /** Whether a rule may name a `database`. */
  readonly hasDatabases?: boolean;
  /** Whether a rule may have `access`. */
  readonly hasAccess?: boolean;
  /** The gateway logs in for the sandbox, so a rule needs a secret that has a user. */
  readonly needsLogin?: boolean;
  /** The gateway passes its bytes on unread, so a client meets the host's own certificate. */
  readonly isOpaque: boolean;
}

const TRAITS = {
  tcp: { isOpaque: true },
  postgres: { defaultPort: 5432, hasDatabases: true, hasAccess: true, needsLogin: true, isOpaque: false },
} satisfies Record<string, StreamTraits>;

/** These carry no host name, so the sandbox reaches each such host at an address of its own. */
export type StreamProtocol = keyof typeof TRAITS;
export const STREAM_PROTOCOLS: Readonly<Record<StreamProtocol, StreamTraits>> = TRAITS;
