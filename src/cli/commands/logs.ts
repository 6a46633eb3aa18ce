import { createReadStream, existsSync } from "node:fs";
import { listSpans, type Span } from "../../journal/log-spans.js";
import { LOG_NAMES, type LogName, logPath } from "../../journal/logs.js";
import type { RunFolder } from "../../journal/store.js";
import { findRun } from "../../library/internal/find-run.js";
import { watchRun } from "../../library/internal/watch.js";
import { createEscaper, toSafeJson } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { note, painterFor, print, printJson } from "../output.js";
import { optionsOf } from "../runner.js";

interface Flags extends CommonFlags {
  readonly follow?: boolean;
  readonly phase?: LogName;
}

type Pieces = AsyncGenerator<[LogName, Buffer]>;

async function* readLogs(
  run: RunFolder,
  changes: AsyncIterable<unknown> | unknown[],
  only: LogName | undefined,
): Pieces {
  const offsets = new Map<LogName, number>();
  async function* readOn({ phase, end = Number.POSITIVE_INFINITY }: Span): Pieces {
    const [path, start] = [logPath(run.dir, phase), offsets.get(phase) ?? 0];
    if (start >= end || !existsSync(path)) return;
    for await (const bytes of createReadStream(path, { start, end: end - 1 })) {
      offsets.set(phase, (offsets.get(phase) ?? 0) + bytes.length);
      yield [phase, bytes];
    }
  }
  for (const span of only ? [] : listSpans(run)) yield* readOn(span);
  for await (const _ of changes) {
    for (const phase of only ? [only] : LOG_NAMES) yield* readOn({ phase });
  }
}

async function printAsJson(id: string, pieces: Pieces, flags: Flags): Promise<void> {
  const decoder = new TextDecoder();
  const logs: Partial<Record<LogName, string>> = {};
  for await (const [phase, bytes] of pieces) {
    const text = decoder.decode(bytes, { stream: true });
    if (flags.follow) await print(`${toSafeJson({ phase, text })}\n`);
    else logs[phase] = (logs[phase] ?? "") + text;
  }
  if (!flags.follow) await printJson({ id, logs });
}

export async function logs(id: string, flags: Flags): Promise<void> {
  const { run, changes } = flags.follow
    ? await watchRun(id, optionsOf(flags))
    : { run: await findRun(id, optionsOf(flags)), changes: [undefined] };
  await printLogs(run.id, readLogs(run, changes, flags.phase), flags);
}

export async function printLogs(id: string, pieces: Pieces, flags: Flags): Promise<void> {
  if (flags.json) return printAsJson(id, pieces, flags);
  const paint = painterFor(process.stdout);
  const escapeOutput = createEscaper();
  let current: LogName | undefined;
  let lineEnd = "";
  for await (const [phase, bytes] of pieces) {
    if (phase !== current && !flags.phase) await print(`${lineEnd}${paint("bold", `== ${phase} ==`)}\n`);
    current = phase;
    lineEnd = bytes.at(-1) === 0x0a ? "" : "\n";
    await print(escapeOutput(bytes));
  }
  await print(escapeOutput() + lineEnd);
  if (current === undefined) note(`Run ${id} has printed nothing.`);
}
