// What is worth finding in an earlier run's folder.
import { join } from "node:path";
import { withoutColours } from "../base/colours.js";
import { errnoOf, MayflyError } from "../base/errors.js";
import { typedEvent } from "../journal/events/known.js";
import { readKeptText } from "../journal/kept-text.js";
import { logPath } from "../journal/logs.js";
import { chunksOf, openPlainFile, UnfitFile } from "../journal/plain-file.js";
import type { RunResult } from "../journal/result.js";
import { eventsOfTypes } from "./journal-lines.js";
import { MAX_FAILURE_CHARACTERS, MAX_RUN_CHARACTERS, MAX_RUN_TEXT_CHARACTERS } from "./limits.js";
import type { Kind, Text } from "./passages.js";

const TYPES = ["run.handover", "attempt.failed", "evaluation.result", "approval.decided"];
const MAX_SUBJECT_CHARACTERS = 120;

/** A file that is gone or was changed takes nothing else with it. */
export function unlessUnreadable<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof MayflyError || error instanceof UnfitFile || errnoOf(error) === "ENOENT") return undefined;
    throw error;
  }
}

function readPart(path: string, part: "start" | "end"): string {
  const read = () => {
    using file = openPlainFile(path);
    const [chunk] = chunksOf(file, part === "end" ? Math.max(0, file.bytes - MAX_RUN_TEXT_CHARACTERS) : 0);
    return chunk?.toString();
  };
  return unlessUnreadable(read) ?? "";
}

/** From the start of a line, and without colours. */
function endOf(output: string): string {
  const plain = withoutColours(output);
  return plain.length > MAX_FAILURE_CHARACTERS ? plain.slice(-MAX_FAILURE_CHARACTERS).replace(/^.*\n(?=.)/, "") : plain;
}

/** `mask` sees each text before it is cut short, so that half a credential is not missed. */
export async function readRunTexts(run: RunResult, mask: (text: string) => Promise<string>): Promise<Text[]> {
  const { dir } = run;
  const kept = (name: string, sha256: string | undefined) =>
    (sha256 && unlessUnreadable(() => readKeptText(dir, { file: `${name}-${sha256.slice(0, 16)}.txt`, sha256 }))) || "";
  const latest = new Map<string, string>();
  const [reviews, findings]: [string[], string[]] = [[], []];
  const failures: { reason: string; message: string; output?: string }[] = [];
  for (const stored of eventsOfTypes(dir, TYPES)) {
    const event = stored && typedEvent(stored);
    if (event?.type === "attempt.failed") failures.push({ reason: event.reason, message: event.message });
    if (event?.type === "evaluation.result") findings.push(...event.findings.map((each) => `- ${each}`));
    if (event?.type === "approval.decided" && event.decision.why)
      reviews.push(`A reviewer ${event.decision.verdict} the change: ${event.decision.why}`);
    if (event?.type !== "run.handover") continue;
    latest.set(event.name, event.sha256);
    const failure = failures.at(-1);
    if (event.name === "feedback" && failure)
      failure.output = kept("feedback", event.sha256).replace(failure.message, "");
  }
  // The last attempt leaves no feedback, as none follows it.
  const last = failures.at(-1);
  if (last?.reason === "gate_failed") last.output ??= readPart(logPath(dir, "gate"), "end");

  const prompt = await mask(readPart(join(dir, "prompt.txt"), "start"));
  // A reason such as "too risky" is found by what the task was.
  const subject = prompt.trim().replace(/\n.*/s, "").slice(0, MAX_SUBJECT_CHARACTERS) || run.name;
  const texts: Text[] = [];
  let room = MAX_RUN_CHARACTERS;
  const add = (kind: Kind, whole: string) => {
    const content = whole.trim().slice(0, Math.min(room, MAX_RUN_TEXT_CHARACTERS));
    if (content === "" || texts.some((text) => text.content === content)) return;
    room -= content.length;
    texts.push({ kind, title: kind === "prompt" ? run.name : subject, content });
  };
  const addMasked = async (kind: Kind, text: string | undefined) => text && add(kind, await mask(text));
  await addMasked("review", reviews.join("\n\n"));
  await addMasked("comments", kept("comments", latest.get("comments")));
  add("prompt", prompt);
  await addMasked("findings", [...new Set(findings)].join("\n"));
  for (const name of ["notes", "plan"] as const) await addMasked(name, kept(name, latest.get(name)));
  await addMasked("report", kept("report", run.report?.sha256));
  await addMasked("closing", run.closingMessage);
  for (const { reason, message, output = "" } of failures.toReversed()) {
    if (reason === "rejected" || reason === "policy_violation" || room === 0) continue;
    add("failure", `${await mask(message)}\n${endOf(await mask(output)).trim()}`);
  }
  return texts;
}
