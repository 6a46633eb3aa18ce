import { hash } from "node:crypto";
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CHAIN_START, journalPath } from "../../../src/journal/format.js";
import { type Reason, startingFacts, stateAfter } from "../../../src/journal/result.js";
import type { RunFolder } from "../../../src/journal/store.js";
import { listSegments } from "../../../src/reports/listing/index-file.js";

export const DEAD_CONTROLLER = "1-1-00000000";
const TASKS = ["fix-tests", "triage", "ci-sweeper", "dependencies", "changelog", "clean-up", "babysitter"];
const AGENTS = ["claude-code", "codex", "command"];
const STAGES = [
  "fetch",
  "filter",
  "image",
  "boot",
  "setup",
  "agent",
  "collect",
  "check",
  "gate-boot",
  "gate",
  "publish",
];
const REASONS: Reason[] = [
  ...Array<Reason>(12).fill("published"),
  ...(["reported", "no_changes", "no_changes", "gate_failed", "gate_failed", "agent_failed"] as const),
  ...(["policy_violation", "budget_exhausted", "rejected", "cancelled", "verified"] as const),
];

export interface StoredRun {
  readonly id?: string;
  /** Default: now. */
  readonly startedMs?: number;
  readonly workMs?: number;
  /** Null makes it `executing`. Default: `published`. */
  readonly reason?: Reason | null;
  readonly controller?: string;
  readonly facts?: Record<string, any>;
  /** Come before the last state. */
  readonly events?: Record<string, any>[];
  readonly task?: string;
  /** Only its journal. */
  readonly isBare?: boolean;
  readonly kind?: "runs" | "execs";
}

function chain(id: string, events: Record<string, any>[], timeMs: number, earlier: string[] = []): string {
  let prev = earlier.length > 0 ? hash("sha256", earlier.at(-1)!) : CHAIN_START;
  const common = { time: new Date(timeMs).toISOString(), runId: id, source: "controller", phase: "controller" };
  const lines = events.map((event, index) => {
    const line = JSON.stringify({ seq: earlier.length + index + 1, ...common, ...event, prev });
    prev = hash("sha256", line);
    return `${line}\n`;
  });
  return lines.join("");
}

const stateEvent = (reason: Reason | null, facts: object, controller = DEAD_CONTROLLER) => ({
  type: "run.state",
  state: reason ? stateAfter(reason) : "executing",
  reason,
  controller,
  facts,
});

/** A run's folder with a chained journal, a task and a prompt, but no receipt, logs or commits. */
export function storeRun(home: string, run: StoredRun = {}): RunFolder {
  const { startedMs = Date.now(), workMs = 1000, reason = "published" } = run;
  const id =
    run.id ??
    Math.round(startedMs).toString(36).padStart(9, "0") + Math.random().toString(36).slice(2, 8).padEnd(6, "0");
  const dir = join(home, run.kind ?? "runs", id);
  const first = {
    ...startingFacts({
      name: "fix-tests",
      repository: "https://example.com/acme/app.git",
      provisioner: "runc",
      isolation: "container",
    }),
    agent: "command",
    startedAt: new Date(startedMs).toISOString(),
  };
  const last = {
    ...first,
    budgets: { time: { limit: 1_800_000, used: workMs } },
    ...(reason && { endedAt: new Date(startedMs + workMs).toISOString() }),
    ...run.facts,
  };
  const events = [
    { type: "run.started", version: 1, mayfly: "0.1.0", user: "operator", uid: 1000, machine: "example" },
    stateEvent(null, first),
    ...(run.events ?? []),
    stateEvent(reason, last, run.controller),
  ];
  mkdirSync(dir, { recursive: true });
  writeFileSync(journalPath(dir), chain(id, events, startedMs + workMs));
  if (run.isBare) return { id, dir };
  writeFileSync(join(dir, "task.yaml"), run.task ?? "version: 1\nagent: { run: ./fix.sh }\ngate: npm test\n");
  writeFileSync(join(dir, "prompt.txt"), "Make the tests pass.");
  return { id, dir };
}

/** Adds a state to a stored run's journal, with the facts of the last. */
export function appendState({ id, dir }: RunFolder, reason: Reason | null, controller?: string): void {
  const lines = readFileSync(journalPath(dir), "utf8").trim().split("\n");
  const { facts } = JSON.parse(lines.at(-1)!);
  appendFileSync(journalPath(dir), chain(id, [stateEvent(reason, facts, controller)], Date.now(), lines));
}

export function usualRun(serial: number, startedMs: number): StoredRun {
  const name = TASKS[serial % TASKS.length]!;
  const reason = REASONS[serial % REASONS.length]!;
  const workMs = 10_000 + ((serial * 7919) % 1500) * 1000;
  const [base, commit] = ["base", "commit"].map((salt) => hash("sha1", `${salt}${serial}`));
  const spend = { tokens: workMs, usd: workMs / 1e6 };
  const branch = `mayfly/${name}/${serial}`;
  const budget = (limit: number, used: number) => ({ limit, used });
  const passed = stateAfter(reason) === "completed";
  const host = "api.example.com";
  const facts = {
    ...{ name, base, commit, spend, baseBranch: "main", workBranch: branch },
    agent: AGENTS[serial % AGENTS.length],
    ...(serial % TASKS.length > 0 && { loop: name, trigger: { kind: "schedule" } }),
    ...(reason === "published" && {
      branch,
      pullRequest: { number: serial, url: `https://example.com/pull/${serial}` },
    }),
    attempt: serial % 5 === 0 ? 2 : 1,
    image: { name: "base", digest: hash("sha256", "base") },
    budgets: {
      time: budget(1_800_000, workMs),
      usd: budget(5, spend.usd),
      attempts: budget(3, 1),
      diffLines: budget(1000, 42),
      diffFiles: budget(50, 3),
    },
    diff: { files: 3, lines: 42, bytes: 2100 },
    gate: {
      passed,
      steps: ["npm run lint", "npm test"].map((command) => ({ command, exitCode: passed ? 0 : 1, durationMs: 4200 })),
    },
    message: passed
      ? `The gate passed, and the change is on the branch ${branch}`
      : "The gate failed: npm test exited 1.",
    denials: serial % 4 === 0 ? [{ what: "ads.example.com", reason: "no rule allows ads.example.com", count: 3 }] : [],
    violations: reason === "policy_violation" ? [{ path: "CODEOWNERS", commit, reason: "It is protected." }] : [],
    reached: [{ host, requests: 40, bytesUp: 812_000, bytesDown: 96_000 }],
    timings: STAGES.map((stage) => ({ stage, durationMs: Math.round(workMs / STAGES.length) })),
  };
  const request = { type: "net.http", phase: "agent", verdict: "allow", host, method: "POST", urlPath: "/v1/messages" };
  const events = Array(40).fill({ ...request, status: 200, bytesUp: 20_300, bytesDown: 2400 });
  return { startedMs, workMs, reason, facts, events };
}

/** Ended runs of seven tasks, six of them loops, five minutes apart up to `untilMs`. Oldest first. */
export function storeRuns(home: string, count: number, untilMs = Date.now() - 3_600_000): RunFolder[] {
  return Array.from({ length: count }, (_, serial) =>
    storeRun(home, usualRun(serial, untilMs - (count - 1 - serial) * 300_000)),
  );
}

export const readIndexFiles = (home: string, name: string): string =>
  listSegments(home, name)
    .map((path) => readFileSync(path, "utf8"))
    .join("");
