import { join } from "node:path";
import { countOf, formatBytes, formatDuration, formatUsd } from "../../base/units.js";
import { MAX_RESULT_ITEMS } from "../../journal/limits.js";
import type { Denial, RunResult } from "../../journal/result.js";
import { durationOf } from "../../journal/result.js";
import { describeKept } from "../../reports/audit/values.js";
import { indented, type Paint } from "../output.js";
import { block } from "./layout.js";

const MAX_ITEMS_SHOWN = 8;

function someOf<Item>(
  items: readonly Item[],
  describe: (item: Item) => (string | undefined)[],
): (string | undefined)[] {
  const more = items.length - MAX_ITEMS_SHOWN;
  return [...items.slice(0, MAX_ITEMS_SHOWN).flatMap(describe), more > 0 ? `and ${more} more` : undefined];
}

const toAllow = (suggestion?: string) => suggestion && `  to allow it, ${suggestion}`;

export const describeDenials = (denials: readonly Denial[]) =>
  someOf(denials, ({ what, reason, suggestion, count }) => [
    `${reason.includes(what) ? reason : `${what}: ${reason}`}${count > 1 ? ` (${count} times)` : ""}`,
    toAllow(suggestion),
  ]);

function nextCommands({ id, state, reason, commit, denials, kept, violations }: RunResult): (string | false)[] {
  const allow = denials.some((each) => each.reason === `no rule allows ${each.what}`) && `mayfly allow ${id} HOST`;
  if (reason === null) return [`mayfly logs ${id} -f`, `mayfly kill ${id}`, allow];
  if (reason === "approval_required") {
    return [
      `mayfly show ${id}`,
      `mayfly approve ${id} --commit ${commit?.slice(0, 12)}`,
      `mayfly reject ${id} --reason TEXT`,
    ];
  }
  const wentWrong = state === "failed" && reason !== "policy_violation";
  return [
    state === "blocked" && allow,
    state === "blocked" && `mayfly resume ${id}${reason === "budget_exhausted" ? " --budget KEY=VALUE" : ""}`,
    (wentWrong || (reason === "budget_exhausted" && commit === null)) && `mayfly logs ${id}`,
    violations.some(({ suggestion }) => suggestion?.includes("scan.waive")) && `mayfly resume ${id}, after a waiver`,
    commit !== null && `mayfly diff ${id}`,
    commit !== null && `mayfly continue ${id} --prompt TEXT`,
    (kept ?? []).some((item) => item.commit !== null) && `mayfly diff ${id} --kept`,
    denials.length > 0 ? `mayfly audit ${id} --denied` : `mayfly report ${id}`,
  ];
}

function hintsFor({ state, reason, message = "", denials }: RunResult): (string | false)[] {
  const isScript = (reason === "gate_failed" || reason === "setup_failed") && /[;|…]|The service /.test(message);
  const wantsImageFile = denials.some(
    (each) => each.reason === "permission denied" && /^\/(etc|opt|root|srv|usr)\//.test(each.what),
  );
  return [
    isScript && "Every failure in a command counts, in a pipe too. Put `|| true` after one that may fail.",
    state === "failed" &&
      wantsImageFile &&
      "An image's files keep their modes. To open one to the agent, `chmod a+rX` it in the image's `run`.",
  ];
}

const BUDGET_UNITS: Readonly<Record<string, (amount: number) => string>> = {
  time: formatDuration,
  upload: formatBytes,
  diffBytes: formatBytes,
  usd: formatUsd,
};

const describeBudgets = ({ budgets }: RunResult) =>
  Object.entries(budgets).map(([key, { limit, used }]) => {
    const format = BUDGET_UNITS[key] ?? String;
    return limit !== null && `${key}: ${format(Math.max(0, limit - used))} left of ${format(limit)}`;
  });

/** The few lines that end a run: what happened, what was refused and what would allow it, and what to type next. */
export function summarise(result: RunResult, paint: Paint, detailed = false): string[] {
  const { state, reason, diff, gate, baseGate, error, evaluation, approval, trigger } = result;
  const decision = approval?.decision;
  const isOnServer = /^https?:/.test(result.dir);
  const commits = result.commits?.length ?? 0;
  const colour = state === "completed" ? "green" : state === "failed" ? "red" : "yellow";
  const took = result.endedAt && formatDuration(durationOf(result) ?? 0);
  const facts = [`${result.name} ${result.id}`, `${result.isolation} (${result.provisioner})`, took];
  const details = [
    ...block(paint, "started", [result.startedAt]),
    ...block(paint, "loop", [result.loop]),
    ...block(paint, "trigger", [
      trigger && [trigger.kind, trigger.actor && `by ${trigger.actor}`, trigger.url].filter(Boolean).join(" "),
    ]),
    ...block(paint, "repository", [result.repository]),
    ...block(paint, "base", [result.base]),
    ...block(paint, "commit", [result.commit]),
    ...block(paint, "stages", [
      result.timings.map((each) => `${each.stage} ${formatDuration(each.durationMs)}`).join(", ") || null,
    ]),
    ...block(paint, "budget", describeBudgets(result)),
    ...block(paint, isOnServer ? "page" : "folder", [result.dir]),
  ];
  return [
    `${paint(colour, paint("bold", reason ?? state))}${result.message ? `: ${indented(result.message)}` : ""}`,
    ...block(paint, "review at", [result.pullRequest?.url]),
    ...block(paint, "report", [result.report && !isOnServer && join(result.dir, result.report.file)]),
    ...block(paint, "comment", [result.outputs?.comment]),
    ...block(paint, "labels", [result.outputs?.labels?.join(", ")]),
    ...block(paint, "remedy", [error?.remedy]),
    ...block(paint, "hint", hintsFor(result)),
    ...block(paint, "run", [facts.filter(Boolean).join(", ")]),
    ...(detailed ? details : []),
    ...block(
      paint,
      "attempts",
      result.attempt > 1 ? result.failedAttempts.map((each) => `${each.attempt}: ${each.message}`) : [],
    ),
    ...block(paint, "follow-up", [
      result.continues &&
        `round ${result.continues.round}, after run ${result.continues.run}; the change is the whole branch's`,
    ]),
    ...block(paint, "change", [
      diff &&
        diff.files > 0 &&
        `${countOf(diff.files, "file")}, ${countOf(diff.lines, "line")}${commits > 1 ? `, in ${commits}${commits < MAX_RESULT_ITEMS ? "" : " or more"} commits` : ""}`,
    ]),
    ...block(paint, "agent says", result.closingMessage?.split("\n").filter((line) => line.trim() !== "") ?? []),
    ...block(paint, "gate", [gate?.passed && `passed ${countOf(gate.steps.length, "command")} in a fresh sandbox`]),
    ...block(paint, "base gate", [
      baseGate &&
        `${baseGate.passed ? "also passed" : "failed"} with the base's ${someOf(baseGate.files, (path) => [path])
          .filter(Boolean)
          .join(", ")}`,
    ]),
    ...block(
      paint,
      "history",
      someOf(result.historyOnly ?? [], ({ path, commit }) => [
        `${path} in ${commit.slice(0, 12)} has lines that the diff does not show`,
      ]),
    ),
    ...block(paint, "proof", [result.proof?.held && `the gate can fail: ${result.proof.kind}`]),
    ...block(paint, "evaluator", [
      evaluation?.passed && "passed the change",
      ...someOf(evaluation?.findings ?? [], (each) => [each]),
      ...someOf(evaluation?.artifacts ?? [], ({ name, file }) => [`${name} is kept as ${file}`]),
    ]),
    ...block(paint, "approval", [
      decision
        ? `${decision.verdict} by ${decision.by} at ${decision.at}${decision.why ? `: ${decision.why}` : ""}`
        : approval && `asked for ${approval.commit}, until ${approval.expiresAt}`,
    ]),
    ...block(
      paint,
      "review",
      someOf(result.steeringFiles, (path) => [`${path} changed, and steers the gate`]),
    ),
    ...block(
      paint,
      "refused",
      someOf(result.violations, (each) => [
        `${each.path ? `${each.path}: ` : ""}${each.reason}`,
        toAllow(each.suggestion),
      ]),
    ),
    ...block(
      paint,
      "dropped",
      someOf(result.dropped, (each) => [`${each.path}: ${each.reason}`]),
    ),
    ...block(
      paint,
      "kept",
      someOf(result.kept ?? [], (item) => [
        describeKept(item),
        ...item.dropped.map((each) => `  without ${each.path}: ${each.reason}`),
      ]),
    ),
    ...block(
      paint,
      "ignored",
      someOf(result.ignored ?? [], (path) => [`${path} is ignored by git, and is not in the commit`]),
    ),
    ...block(paint, "denied", describeDenials(result.denials)),
    ...block(paint, "spend", [
      result.spend.tokens > 0 && `${result.spend.tokens} tokens, $${result.spend.usd.toFixed(4)}`,
    ]),
    ...block(
      paint,
      "tokens",
      (result.forge?.credentials ?? []).map(
        ({ need, scope, lifetime, state }) =>
          `${need}: ${state}; ${scope}${state === "revoked" ? "" : `; ${lifetime}`}`,
      ),
    ),
    ...block(paint, "warning", result.warnings),
    ...block(paint, "unenforced", result.unenforced),
    ...block(paint, "next", nextCommands(result)),
  ];
}
