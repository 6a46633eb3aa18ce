// What a rule may say of each protocol on top of HTTPS. src/exposed/gateway/protocols has the code that speaks them.
import { aws } from "./aws.js";
import type { Limits, RuleKind } from "./kind.js";
import { kubernetes } from "./kubernetes.js";
import { mcp } from "./mcp.js";

const KINDS = {
  aws,
  kubernetes,
  mcp,
};

export type HttpProtocol = keyof typeof KINDS;
export type KindKey = { [Name in HttpProtocol]: keyof (typeof KINDS)[Name]["keys"] }[HttpProtocol];
export type KindLimits = Limits<KindKey>;

export const RULE_KINDS = KINDS as unknown as Readonly<Record<HttpProtocol, RuleKind<KindKey>>>;
export const KIND_KEYS = [...new Set(Object.values(KINDS).flatMap(({ keys }) => Object.keys(keys)))] as KindKey[];

export const isHttpProtocol = (protocol: string): protocol is HttpProtocol => Object.hasOwn(KINDS, protocol);
export const kindOf = (protocol: string): RuleKind<KindKey> | undefined =>
  isHttpProtocol(protocol) ? RULE_KINDS[protocol] : undefined;
