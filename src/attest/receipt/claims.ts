import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { weakerOf } from "../../journal/events/index.js";
import { sha256 } from "../../journal/format.js";
import { identitySchema } from "../../journal/identity.js";
import { stablePolicyHash } from "./policy-hash.js";
import type { Claims } from "./schema.js";
import { cacheEntrySchema, continuesSchema, grantSchema, toolSchema } from "./statement.js";

const LOST = "The controller was lost, so its last events may be missing, and gc signed the record as it found it.";

const words = z.array(z.string()).default([]);
const tools = z.array(toolSchema).optional();
const decision = z.object({ verdict: z.string(), identity: identitySchema.optional() });
const changing = {
  commit: z.string().nullable(),
  spend: z.object({ tokens: z.number(), usd: z.number() }),
  unenforced: words,
  unobserved: words,
};

/** Only what a receipt needs, so that later versions can add to these events and still check older receipts. */
const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("run.started"), runId: z.string(), mayfly: z.string() }),
  z.object({
    type: z.literal("run.granted"),
    taskSha256: z.string().optional(),
    promptSha256: z.string().optional(),
    grant: z.unknown(),
  }),
  z.object({
    type: z.literal("run.state"),
    state: z.string(),
    reason: z.string().nullable(),
    facts: z.object({
      name: z.string(),
      startedBy: identitySchema.optional(),
      alsoAskedBy: z.array(identitySchema).optional(),
      startedAt: z.string(),
      endedAt: z.string().nullable().default(null),
      base: z.string().nullable(),
      continues: continuesSchema.optional(),
      image: z.object({ name: z.string(), digest: z.string() }).nullable().default(null),
      ...changing,
    }),
  }),
  z.object({ type: z.literal("receipt.attaching"), base: z.string().nullish(), ...changing }),
  cacheEntrySchema.extend({ type: z.literal("setup.restored") }),
  z.object({ type: z.literal("sandbox.created"), isolation: z.string(), unenforced: words, tools }),
  grantSchema.extend({ type: z.literal("net.granted"), identity: identitySchema.optional() }),
  z.object({ type: z.literal("trace.began"), observer: z.string() }),
  z.object({ type: z.literal("base-gate.result"), passed: z.boolean(), files: words }),
  z.object({ type: z.literal("approval.decided"), decision }),
  z.object({
    type: z.literal("gate.result"),
    commit: z.string(),
    passed: z.boolean(),
    steps: z.array(z.object({ command: z.string(), exitCode: z.number() })),
  }),
]);
const CLAIMED_TYPES: ReadonlySet<string> = new Set(eventSchema.options.map(({ shape }) => shape.type.value));
const namedPolicies = z.object({ policies: z.array(z.string()) });

export const NO_CLAIMS: Claims = {
  runId: "",
  mayfly: "",
  name: "",
  state: "",
  reason: null,
  startedAt: "",
  endedAt: null,
  base: null,
  commit: null,
  continues: undefined,
  taskSha256: null,
  promptSha256: null,
  policy: null,
  image: null,
  tools: undefined,
  setupCache: undefined,
  isolation: null,
  observers: undefined,
  grants: undefined,
  gate: null,
  baseGate: undefined,
  ...{ startedBy: undefined, alsoAskedBy: undefined, approvedBy: undefined },
  spend: { tokens: 0, usd: 0 },
  unenforced: [],
  unobserved: [],
};

const union = (one: readonly string[], other: readonly string[]) => [...new Set([...one, ...other])];

/** A receipt's claims are this fold over the journal, for the signer and the verifier alike. */
export function claimsAfter(claims: Claims, stored: { readonly type: string; readonly source?: unknown }): Claims {
  if (stored.source !== "controller" || !CLAIMED_TYPES.has(stored.type)) return claims;
  const event = eventSchema.safeParse(stored).data;
  switch (event?.type) {
    case "run.started":
      return { ...claims, runId: event.runId, mayfly: event.mayfly };
    case "run.granted": {
      const { taskSha256 = null, promptSha256 = null, grant = null } = event;
      const names = namedPolicies.safeParse(grant).data?.policies ?? [];
      // A run that was resumed under another policy had neither alone, so it must match no hash that CI has pinned.
      const hashes = new Set(
        [claims.policy?.stableSha256, stablePolicyHash(grant)].filter((each) => each !== undefined),
      );
      const stableSha256 = hashes.size === 1 ? [...hashes].join() : sha256([...hashes].join());
      const policy = { names, sha256: sha256(JSON.stringify(grant)), stableSha256 };
      return { ...claims, taskSha256, promptSha256, policy };
    }
    case "run.state": {
      const { state, reason, facts } = event;
      const unobserved = union(facts.unobserved, reason === "controller_lost" ? [LOST] : []);
      return { ...claims, ...facts, state, reason, unobserved, unenforced: union(claims.unenforced, facts.unenforced) };
    }
    case "receipt.attaching": {
      const { commit, spend, unobserved, unenforced } = event;
      const base = event.base ?? claims.base;
      return { ...claims, base, commit, spend, unobserved, unenforced: union(claims.unenforced, unenforced) };
    }
    case "sandbox.created": {
      const isolation = weakerOf(claims.isolation ?? event.isolation, event.isolation);
      const added = event.tools?.filter((tool) => !claims.tools?.some((known) => isDeepStrictEqual(known, tool)));
      const tools = added ? [...(claims.tools ?? []), ...added] : claims.tools;
      return { ...claims, isolation, tools, unenforced: union(claims.unenforced, event.unenforced) };
    }
    case "net.granted": {
      // A receipt is public, so a local user's name and machine stay in the journal.
      const { rule, list, identity } = event;
      const grants = [...(claims.grants ?? []), { rule, list, ...(identity && { by: identity.name }) }];
      // It must no longer match a hash that CI has pinned, even for a verifier that knows nothing of grants.
      const hash = sha256(JSON.stringify([claims.policy?.stableSha256, grants]));
      return { ...claims, grants, policy: claims.policy && { ...claims.policy, sha256: hash, stableSha256: hash } };
    }
    case "trace.began":
      return { ...claims, observers: union(claims.observers ?? [], [event.observer]) };
    case "setup.restored": {
      const { type: _, ...entry } = event;
      const others = (claims.setupCache ?? []).filter((each) => !isDeepStrictEqual(each, entry));
      return { ...claims, setupCache: [...others, entry] };
    }
    case "gate.result": {
      const { type: _, ...gate } = event;
      return { ...claims, gate, baseGate: undefined, approvedBy: undefined };
    }
    case "base-gate.result":
      return { ...claims, baseGate: { passed: event.passed, files: event.files, approved: false } };
    case "approval.decided": {
      const approved = event.decision.verdict === "approved";
      const baseGate = claims.baseGate && { ...claims.baseGate, approved };
      return { ...claims, baseGate, approvedBy: approved ? event.decision.identity : undefined };
    }
    default:
      return claims;
  }
}
