import { formatBytes, formatDuration } from "../../base/units.js";
import type { Subject } from "../../forges/forge.js";
import { inertBlock, inertLine, inertList } from "../../forges/inert-text.js";
import { kindOf } from "../../forges/kinds.js";
import { MAX_COMMENT_CHARS, MAX_PROMPT_CHARS, MAX_TITLE_CHARS } from "../../forges/limits.js";
import type { RunFacts } from "../../journal/result.js";

const PROOFS: Readonly<Record<string, string>> = {
  "fails-on-base": "The same gate fails on the base.",
  "fails-without-fix": "The same gate fails with the changes to the tests alone.",
};

/** The last line of all that Mayfly writes on a forge, by which it knows its own words. */
export const markerOf = (id: string): string => `Mayfly run \`${id}\`. See it all with \`mayfly show ${id}\`.`;

/** A person's quotation of the marker starts with `>`, and so does not count. */
export const hasMarker = (text: string): boolean => /^Mayfly run `\w+`\. See it all with /m.test(text);

/** `text` has been redacted. */
export const describeComment = (id: string, text: string): string =>
  `${inertBlock(text, MAX_COMMENT_CHARS)}\n\n${markerOf(id)}`;

/** No closing keyword may come before it. */
export const referTo = ({ type, number }: Subject, forgeType: string): string =>
  `${(type === "pull_request" && kindOf({ type: forgeType }).api?.pullSign) || "#"}${number}`;

export interface Described {
  /** The issue or pull request that started the run, from `referTo`. */
  readonly reference?: string | undefined;
  readonly id: string;
  readonly prompt: string;
  readonly facts: RunFacts;
  /** Of the new commits, oldest first. */
  readonly subjects: readonly string[];
  /** Applied before text is cut or broken up, after which a secret could not be found. */
  redact(text: string): string;
}

/** Only fixed words and numbers stand outside a code block. */
export function describeRun({ id, prompt, facts, subjects, redact, reference }: Described): {
  title: string;
  body: string;
} {
  const { gate, diff, spend, reached = [], denials, dropped, failedAttempts = [], proof, evaluation } = facts;
  const asked = redact(prompt).trim();
  const section = (heading: string, items: readonly string[], otherwise?: string) => {
    if (items.length === 0) return otherwise ? [`### ${heading}`, otherwise] : [];
    return [`### ${heading}`, inertList(items.map(redact))];
  };
  const decision = facts.approval?.decision;
  const size = diff ? ` Files changed: ${diff.files}. Lines changed: ${diff.lines}.` : "";
  const parts = [
    `An agent made this change in a sandbox (${facts.isolation}), and the gate passed on \`${facts.commit}\` in a fresh one.${size}`,
    ...(facts.continues
      ? [`It is follow-up ${facts.continues.round}, and those figures are of the whole branch.`]
      : []),
    ...(reference ? [`Started by ${reference}.`] : []),
    "### Asked",
    asked ? inertBlock(asked, MAX_PROMPT_CHARS) : "The task has no prompt.",
    ...(facts.closingMessage ? ["### The agent says", inertBlock(redact(facts.closingMessage), MAX_PROMPT_CHARS)] : []),
    ...section("Commits", subjects),
    ...section(
      "Only in history, and not in the diff",
      (facts.historyOnly ?? []).map(({ path, commit }) => `${path} in ${commit.slice(0, 12)}`),
    ),
    ...section(
      "Gate",
      (gate?.steps ?? []).map((step) => `exit ${step.exitCode} in ${formatDuration(step.durationMs)}: ${step.command}`),
    ),
    ...section(
      "The gate fails with the base's versions of these",
      facts.baseGate?.passed === false ? facts.baseGate.files : [],
    ),
    ...(proof?.held ? ["### Proof", PROOFS[proof.kind] ?? "The gate showed that it can fail."] : []),
    ...section(
      "Evaluator",
      evaluation?.passed
        ? [
            "passed the change",
            ...evaluation.findings,
            ...evaluation.artifacts.map(({ name, file }) => `${name} is kept in the run's folder as ${file}`),
          ]
        : [],
    ),
    ...section(
      "Approval",
      decision
        ? [`${decision.verdict} by ${decision.by} at ${decision.at}${decision.why ? `: ${decision.why}` : ""}`]
        : [],
    ),
    ...section(
      "Attempts that failed",
      failedAttempts.map(({ attempt, message }) => `${attempt}: ${message}`),
    ),
    ...section("Changed files that steer the gate", facts.steeringFiles, "None."),
    ...section(
      "Reached",
      reached.map(
        ({ host, requests, bytesUp, bytesDown }) =>
          `${requests} × ${host}: ${formatBytes(bytesUp)} up, ${formatBytes(bytesDown)} down`,
      ),
      "No host.",
    ),
    ...section(
      "Denied",
      [
        ...denials.map(({ what, reason, count }) => `${count} × ${what}: ${reason}`),
        ...dropped.map(({ path, reason }) => `change to ${path}: ${reason}`),
      ],
      "Nothing.",
    ),
    "### Spend",
    `${spend.tokens.toLocaleString("en-US")} tokens, ${spend.usd.toFixed(2)} USD.`,
    ...section("Warnings", facts.warnings),
    ...section("Not enforced", facts.unenforced),
    markerOf(id),
  ];
  const [firstLine = ""] = asked.split("\n");
  return {
    title: inertLine(firstLine.trim() || `Run the task ${facts.name}`, MAX_TITLE_CHARS),
    body: `${parts.join("\n\n")}\n`,
  };
}

/** `mask` takes time, so a first pass only learns which texts the description quotes. */
export async function describeMasked(described: Described, mask: (text: string) => Promise<string>) {
  const masked = new Map<string, string>();
  describeRun({ ...described, redact: (text) => masked.set(text, described.redact(text)).get(text) ?? "" });
  for (const [text, redacted] of masked) masked.set(text, await mask(redacted));
  return describeRun({ ...described, redact: (text) => masked.get(text) ?? "" });
}
