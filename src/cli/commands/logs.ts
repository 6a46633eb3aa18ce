import { createReadStream, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { findPlaces } from "../../core/places.js";
import { readResult } from "../../evidence/journal-reader.js";
import { LOG_NAMES, type LogName, logPath } from "../../evidence/logs.js";
import { isLive } from "../../evidence/result.js";
import { findRunFolder, type RunFolder } from "../../evidence/store.js";
import { createEscaper, toSafeJson } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { note, painterFor, print, printJson } from "../output.js";

const FOLLOW_POLL_MS = 200;

interface Flags extends CommonFlags {
  readonly follow?: boolean;
  readonly phase?: LogName;
}

async function* readLogs(run: RunFolder, { follow, phase: only }: Flags): AsyncGenerator<[LogName, Buffer]> {
  const offsets = new Map<LogName, number>();
  for (let isLast = false; !isLast; ) {
    // Asked before reading, so that the last pass sees all that the run wrote.
    isLast = !follow || !isLive(readResult(run).state);
    const begun = (only ? [only] : LOG_NAMES).filter((phase) => existsSync(logPath(run.dir, phase)));
    for (const phase of begun) {
      for await (const bytes of createReadStream(logPath(run.dir, phase), { start: offsets.get(phase) ?? 0 })) {
        offsets.set(phase, (offsets.get(phase) ?? 0) + bytes.length);
        yield [phase, bytes];
      }
    }
    if (!isLast) await sleep(FOLLOW_POLL_MS);
  }
}

async function printAsJson(run: RunFolder, flags: Flags): Promise<void> {
  const decoder = new TextDecoder();
  const logs: Partial<Record<LogName, string>> = {};
  for await (const [phase, bytes] of readLogs(run, flags)) {
    const text = decoder.decode(bytes, { stream: true });
    if (flags.follow) await print(`${toSafeJson({ phase, text })}\n`);
    else logs[phase] = (logs[phase] ?? "") + text;
  }
  if (!flags.follow) await printJson({ id: run.id, logs });
}

export async function logs(id: string, flags: Flags): Promise<void> {
  const run = findRunFolder(findPlaces().home, id);
  if (flags.json) return printAsJson(run, flags);
  const paint = painterFor(process.stdout);
  const escapeOutput = createEscaper();
  let current: LogName | undefined;
  let lineEnd = "";
  for await (const [phase, bytes] of readLogs(run, flags)) {
    if (phase !== current && !flags.phase) await print(`${lineEnd}${paint("bold", `== ${phase} ==`)}\n`);
    current = phase;
    lineEnd = bytes.at(-1) === 0x0a ? "" : "\n";
    await print(escapeOutput(bytes));
  }
  await print(lineEnd);
  if (current === undefined) note(`Run ${run.id} has printed nothing.`);
}
