// Asks the person who is watching a run about a denied host or a held request.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { toolEnvironment } from "../base/tool-environment.js";
import type { Question } from "../engine/grants/live.js";
import type { RunListeners } from "../engine/options.js";
import { escapeLine } from "./escape.js";
import { painterFor } from "./output.js";
import { describeHeld } from "./views/held.js";

/** Keys pressed this soon were meant for something else. A sandbox can withdraw one question to put another in its place. */
const IGNORE_KEYS_MS = { usually: 400, afterWithdrawal: 2000 };
/** Of a sandbox's output while a question is open. The log has the rest. */
const MAX_DEFERRED_BYTES = 1024 * 1024;
const MAX_DEFERRED_CALLS = 10_000;
const [CTRL_C, CTRL_D] = [3, 4];

/** A background job that read its terminal would be suspended, and its run with it. */
function isInForeground(): boolean {
  try {
    if (process.platform === "win32") return true;
    if (process.platform !== "linux")
      return execFileSync("/bin/ps", ["-o", "stat=", "-p", `${process.pid}`], { env: toolEnvironment() }).includes("+");
    const [, , group, , , foregroundGroup] = readFileSync("/proc/self/stat", "utf8")
      .replace(/^.*\) /s, "")
      .split(" ");
    return group === foregroundGroup;
  } catch {
    return false;
  }
}

const interrupt = () => void process.kill(process.pid, "SIGINT");

/** False if nobody is there to type. */
async function ignoreKeys(ms: number, signal: AbortSignal): Promise<boolean> {
  const { stdin } = process;
  let isThere = !stdin.readableEnded;
  const onKeys = (keys: Buffer) => {
    if (keys.includes(CTRL_C)) interrupt();
    // An end of input from before the terminal was raw arrives as a zero.
    if (keys.includes(CTRL_D) || keys.includes(0)) isThere = false;
  };
  stdin.setRawMode(true).on("data", onKeys).resume();
  await sleep(ms, undefined, { signal }).catch(() => {});
  stdin.off("data", onKeys).pause().setRawMode(false);
  return isThere && !signal.aborted;
}

function readYesOrNo(prompt: string, signal: AbortSignal): Promise<boolean | undefined> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr, signal });
  return new Promise<boolean | undefined>((resolve) => {
    terminal.once("close", () => resolve(undefined));
    terminal.on("SIGINT", interrupt).on("SIGCONT", () => terminal.prompt());
    terminal.question(prompt, (answer) => resolve(/^y(es)?$/i.test(answer.trim())));
  }).finally(() => terminal.close());
}

function wordsFor(question: Question): { lines: string[]; prompt: string } {
  const paint = painterFor(process.stderr);
  if (question.kind === "request")
    return { lines: describeHeld(question, paint), prompt: `Send ${escapeLine(question.summary)}? [y/N] ` };
  const { rule, list, secrets } = question;
  const lines = [
    `${paint("yellow", "asks")} The ${list === "allow" ? "agent" : list} wants ${escapeLine(rule)}, which no rule allows.`,
    ...secrets.map((name) => `  It could then use the secret ${name} there.`),
  ];
  return { lines, prompt: "Allow it for this run? [y/N] " };
}

/** Adds the questions to a live view, which waits while one is open, so that no output can hide or imitate it. */
export function withQuestions(view: RunListeners): RunListeners {
  let deferred: (() => void)[] | undefined;
  let deferredBytes = 0;
  let turn: Promise<unknown> = Promise.resolve();
  let ignoreMs = IGNORE_KEYS_MS.usually;
  const show = (call: () => void, isDroppable = false) => {
    if (!deferred) call();
    else if (!isDroppable || (deferredBytes <= MAX_DEFERRED_BYTES && deferred.length < MAX_DEFERRED_CALLS))
      deferred.push(call);
  };

  const ask = async (question: Question, signal: AbortSignal) => {
    if (signal.aborted || !isInForeground()) return undefined;
    const { lines, prompt } = wordsFor(question);
    // It ends whatever line the view has begun.
    view.onProgress?.("");
    [deferred, deferredBytes] = [[], 0];
    try {
      process.stderr.write(`${lines.join("\n")}\n`);
      const answer = (await ignoreKeys(ignoreMs, signal)) ? await readYesOrNo(prompt, signal) : undefined;
      ignoreMs = IGNORE_KEYS_MS[answer === undefined ? "afterWithdrawal" : "usually"];
      if (answer === undefined) process.stderr.write("\nThat question is closed here.\n");
      return answer;
    } finally {
      const calls = deferred;
      deferred = undefined;
      for (const call of calls) call();
    }
  };

  return {
    onProgress: (message) => show(() => view.onProgress?.(message)),
    onStage: (stage) => show(() => view.onStage?.(stage)),
    onEvent: (event) => show(() => view.onEvent?.(event), true),
    onOutput(phase, bytes) {
      deferredBytes += bytes.length;
      show(() => view.onOutput?.(phase, bytes), true);
    },
    onQuestion(question, signal) {
      // A terminal that has gone is nobody.
      const answer = turn.then(() => ask(question, signal)).catch(() => undefined);
      turn = answer;
      return answer;
    },
  };
}
