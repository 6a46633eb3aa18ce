import { open, stat } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Context } from "hono";
import { streamSSE } from "hono/streaming";
import { formatBytes } from "../base/units.js";
import { listSpans, type Span } from "../journal/log-spans.js";
import { LOG_NAMES, type LogName, logPath } from "../journal/logs.js";
import { isLive } from "../journal/result.js";
import type { PageEnv } from "./env.js";
import { MAX_LOG_BACKLOG_BYTES, MAX_LOG_STREAMS, MAX_TEAM_LOG_STREAMS } from "./limits.js";
import { Refusal, toRefusal } from "./refusal.js";

const POLL_MS = 400;
/** Reading the state costs more than reading the logs. */
const POLLS_FOR_A_STATE = 3;
/** A proxy or a client would take a long silence for a dead connection. */
const POLLS_FOR_A_HEARTBEAT = 50;

/** A CSI sequence, a string such as a title, or any other escape. Node's own stripper leaves most of a title. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are its subject
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|[\]PX^_][^\x07\x1b\n]*|[ -/]*[0-~]?)/g;
const UNPRINTABLE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;

/** A carriage return starts a line, so that no output can cover what came before it. */
const plainText = (output: string): string =>
  output.replace(ESCAPES, "").replace(/\r\n?/g, "\n").replace(UNPRINTABLE, "");

/** Reads what each of a run's logs has gained. */
class LogReader {
  readonly #places = new Map<LogName, { offset: number; size: number }>();

  async readOn(dir: string, { phase, end = Number.POSITIVE_INFINITY }: Span, isLast: boolean): Promise<string> {
    const path = logPath(dir, phase);
    const stats = await stat(path).catch(() => undefined);
    const before = this.#places.get(phase) ?? { offset: 0, size: 0 };
    const size = Math.min(stats?.size ?? 0, end);
    if (!stats?.isFile() || size <= before.offset) return "";
    const start = Math.max(before.offset, size - MAX_LOG_BACKLOG_BYTES);
    const file = await open(path);
    const { buffer, bytesRead } = await file
      .read({ buffer: Buffer.alloc(size - start), position: start })
      .finally(() => file.close());
    // A line that is still being written may end in half a character or escape, so it waits for a pause.
    const isPaused = isLast || size === end || size === before.size;
    const length = isPaused ? bytesRead : buffer.lastIndexOf("\n") + 1;
    this.#places.set(phase, { offset: start + length, size });
    const skipped = start > before.offset ? `[${formatBytes(start - before.offset)} skipped; see mayfly logs]\n` : "";
    return skipped + plainText(buffer.toString("utf8", 0, length));
  }
}

/** Server-sent events: `state` and `output` as they come, and then `end`. */
export class LogStreams {
  /** Whose each open stream is. */
  readonly #open: (string | undefined)[] = [];

  constructor(private readonly closing: AbortSignal) {}

  async respond(c: Context<PageEnv>, reference: string): Promise<Response> {
    const { actions, asker } = c.var;
    const person = asker.identity?.subject;
    let run = await actions.readRun(reference);
    // Nothing would read the stream of a HEAD, or ever close it.
    if (c.req.method === "HEAD") return c.body(null);
    const own = this.#open.filter((each) => each === person).length;
    if (own >= MAX_LOG_STREAMS || this.#open.length >= MAX_TEAM_LOG_STREAMS) {
      const count = own >= MAX_LOG_STREAMS ? own : this.#open.length;
      throw new Refusal(429, "limit_exceeded", `${count} logs are being followed.`, "Close some of them.");
    }
    this.#open.push(person);
    c.header("x-accel-buffering", "no");
    return streamSSE(c, async (stream) => {
      const send = (event: string, data: object) => stream.writeSSE({ event, data: JSON.stringify(data) });
      const reader = new LogReader();
      c.req.raw.signal.addEventListener("abort", () => stream.abort());
      try {
        let told = "";
        for (let poll = 1; !c.req.raw.signal.aborted && !this.closing.aborted && asker.isLoggedIn(); poll++) {
          // Known before reading, so that the last pass sees all that the run wrote.
          const { id, state, reason, dir } = run;
          if (state !== told) await send("state", { state });
          told = state;
          for (const span of [...(poll === 1 ? listSpans(run) : []), ...LOG_NAMES.map((phase) => ({ phase }))]) {
            const text = await reader.readOn(dir, span, !isLive(state));
            if (text !== "") await send("output", { phase: span.phase, text });
          }
          if (!isLive(state)) return await send("end", { state, reason });
          await sleep(POLL_MS);
          if (poll % POLLS_FOR_A_HEARTBEAT === 0) await stream.write(":\n\n");
          if (poll % POLLS_FOR_A_STATE === 0) run = await actions.readRun(id);
        }
      } catch (error) {
        await send("failure", toRefusal(error));
      } finally {
        this.#open.splice(this.#open.indexOf(person), 1);
      }
    });
  }
}
