// The part of the fold in state.ts that gives a run's result.
import type { Progress } from "./checkpoint.js";
import type { CredentialFacts } from "./events/forge.js";
import { weakerOf } from "./events/index.js";
import type { JournalEvent } from "./format.js";
import { MAX_RESULT_ITEMS } from "./limits.js";
import type { RunFacts } from "./result.js";
import { tallyDenial, tallyTraffic } from "./tallies.js";

interface Before {
  readonly facts: RunFacts;
  readonly checkpointed: { readonly position: Progress };
  readonly flows: ReadonlyMap<string, number>;
  readonly savedIn?: string | undefined;
}

const UNKNOWN = "not recorded";
const TOKEN_ENDINGS = {
  "token.revoked": "revoked",
  "token.expired": "expired",
  "token.unrevoked": "unrevoked",
} as const;

const union = (one: readonly string[], other: readonly string[] = []) => [...new Set([...one, ...other])];

/** Those of these fields that have a value. */
const pick = <From, Key extends keyof From>(from: From, ...keys: Key[]) =>
  Object.fromEntries(keys.flatMap((key) => (from[key] === undefined ? [] : [[key, from[key]]]))) as Pick<From, Key>;

/** The base stands for no work. What was known of another commit goes with it. */
function moveTo(facts: RunFacts, commit: string): Partial<RunFacts> {
  const work = commit === facts.base ? null : commit;
  if (work === facts.commit) return {};
  return { commit: work, diff: undefined, commits: undefined, historyOnly: undefined, steeringFiles: [] };
}

function credentialsAfter(list: readonly CredentialFacts[], event: JournalEvent): CredentialFacts[] | undefined {
  const update = (name: string, change: Partial<CredentialFacts>) =>
    list.map((each) => (each.name === name ? { ...each, ...change } : each));
  switch (event.type) {
    case "token.minting":
    case "token.borrowed": {
      const { name, need, scope = UNKNOWN, lifetime = UNKNOWN, expiresAt = null } = event;
      const state = event.type === "token.minting" ? "live" : "kept";
      return [...list, { name, need, scope, lifetime, expiresAt, state }];
    }
    case "token.minted": {
      const { name, scope, expiresAt, lifetime = `until ${expiresAt ?? "it is revoked"}` } = event;
      return update(name, { scope, expiresAt, lifetime });
    }
    case "token.refused":
      return event.mayExist ? undefined : list.filter(({ name }) => name !== event.name);
    case "token.revoked":
    case "token.expired":
    case "token.unrevoked":
      return update(event.name, { state: TOKEN_ENDINGS[event.type] });
    default:
      return undefined;
  }
}

function changeBy({ facts, checkpointed, savedIn }: Before, event: JournalEvent): Partial<RunFacts> | undefined {
  switch (event.type) {
    case "run.pinned":
      return {
        ...pick(event, "base", "baseBranch", "workBranch", "image", "provisioner", "continues", "pullRequest"),
        ...(event.forge && { forge: { ...event.forge, credentials: facts.forge?.credentials ?? [] } }),
      };
    case "run.noted":
      return {
        warnings: union(facts.warnings, event.warnings),
        unenforced: union(facts.unenforced, event.unenforced),
        unobserved: union(facts.unobserved, event.unobserved),
      };
    case "run.timed":
      return { timings: [...facts.timings, pick(event, "stage", "durationMs")] };
    case "run.resumed": {
      const { attempt, approved } = checkpointed.position;
      const live = { endedAt: undefined, durationMs: undefined, message: undefined, error: undefined };
      const counted = { resumes: (facts.resumes ?? 0) + 1, approval: approved ? facts.approval : undefined };
      return {
        ...live,
        ...pick(event, "alsoAskedBy"),
        attempt,
        violations: [],
        ...(event.action === "resume" && counted),
      };
    }
    case "sandbox.created":
      return {
        isolation: weakerOf(facts.isolation, event.isolation),
        unenforced: union(facts.unenforced, event.unenforced),
      };
    // A call that is still open counts at its worst.
    case "model.reserved":
    case "model.usage":
      return { spend: event.committed };
    case "repo.pushed": {
      // A save has the uncommitted work too, so a later push from that sandbox does not replace it.
      const counts = event.verdict === "allow" && event.commit !== facts.base && savedIn !== event.sandboxId;
      return counts ? moveTo(facts, event.commit) : undefined;
    }
    case "repo.saved":
    case "repo.collected":
      return { ...moveTo(facts, event.commit), ...pick(event, "dropped", "kept", "ignored") };
    case "repo.examined":
      return { ...moveTo(facts, event.commit), ...pick(event, "diff", "steeringFiles", "commits", "historyOnly") };
    case "repo.mended": {
      const { commit, files } = event;
      const name = "the work before it was mended";
      const item = { kind: "refused", name, attempt: facts.attempt, commit, files, dropped: [] };
      return {
        kept: [...(facts.kept ?? []).filter((each) => each.commit !== commit), item].slice(-MAX_RESULT_ITEMS),
        dropped: [...event.dropped, ...facts.dropped].slice(0, MAX_RESULT_ITEMS),
      };
    }
    case "agent.wrote": {
      const { report = facts.report, memory = facts.memory, labels = facts.labels } = event;
      return { report: report ?? undefined, memory: memory ?? undefined, labels };
    }
    case "agent.closed":
      return { closingMessage: event.message };
    case "check.result":
      return pick(event, "violations");
    case "gate.result":
      return { gate: { passed: event.passed, steps: event.steps }, baseGate: undefined };
    case "base-gate.result":
      return { baseGate: pick(event, "passed", "files") };
    case "proof.result":
      return { proof: pick(event, "kind", "held") };
    case "evaluation.result":
      return { evaluation: pick(event, "passed", "findings", "artifacts") };
    case "approval.requested":
      return { approval: pick(event, "commit", "branch", "expiresAt", "paths", "causes") };
    case "approval.decided":
      return { approval: facts.approval && { ...facts.approval, decision: event.decision } };
    case "attempt.failed": {
      const failed = { attempt: facts.attempt, ...pick(event, "reason", "message", "commit") };
      return { failedAttempts: [...facts.failedAttempts, failed] };
    }
    case "attempt.began": {
      const proof = facts.proof?.kind === "fails-on-base" ? facts.proof : undefined;
      return {
        attempt: event.attempt,
        violations: [],
        gate: undefined,
        baseGate: undefined,
        evaluation: undefined,
        closingMessage: undefined,
        proof,
      };
    }
    case "repo.published":
      return pick(event, "branch");
    case "forge.proposed":
      return { pullRequest: pick(event, "number", "url") };
    case "forge.commented":
      return { outputs: { ...facts.outputs, comment: event.url } };
    case "forge.labelled":
      return { outputs: { ...facts.outputs, labels: event.labels } };
    default: {
      const credentials = facts.forge && credentialsAfter(facts.forge.credentials, event);
      return facts.forge && credentials && { forge: { ...facts.forge, credentials } };
    }
  }
}

export function factsAfter(before: Before, event: JournalEvent): RunFacts {
  const { facts } = before;
  if (event.source !== "controller") return tallyDenial(facts, event);
  if (event.type === "run.state" || event.type === "run.checkpoint") {
    // An older Mayfly's `gc` left out what was posted just before a crash.
    const outputs = facts.outputs && { outputs: { ...facts.outputs, ...event.facts.outputs } };
    return { ...event.facts, ...outputs };
  }
  const change = changeBy(before, event);
  return tallyTraffic(tallyDenial(change ? { ...facts, ...change } : facts, event), event, before.flows);
}
