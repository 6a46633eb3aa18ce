import { setTimeout as sleep } from "node:timers/promises";
import { MayflyError, messageOf } from "../../base/errors.js";
import type { RunListeners } from "../../engine/options.js";
import type { JournalEvent } from "../../journal/format.js";
import type { LoggedPhase } from "../../journal/logs.js";
import { isLive, type RunResult } from "../../journal/result.js";
import * as replies from "../../server/api-replies.js";
import { note } from "../output.js";
import { type Client, resultSchema, runPath, ServerError, Unreachable } from "./client.js";

const PAUSE_MS = { usual: 100, unfollowed: 2000 };
/** Long enough for a restart of the server. */
const PATIENCE_MS = 120_000;

const progressSchema = replies.progress.extend({ result: resultSchema.optional() });

/** Ctrl-C stops the run, as it does one of this machine. A terminal that closes leaves it going. */
function stopOnInterrupt(client: Client, id: string): void {
  for (const name of ["SIGINT", "SIGTERM"] as const) {
    process.once(name, () => {
      note("Stopping the run.");
      client.send(runPath(id, "/stop"), { body: {} }).catch((error: unknown) => note(messageOf(error)));
    });
  }
}

/** Tells the listeners what the server's own were told, and gives the result. */
export async function followRun(client: Client, id: string, listeners: RunListeners): Promise<RunResult> {
  stopOnInterrupt(client, id);
  for (let after = 0, heardAt = performance.now(); ; ) {
    const progress = await client.ask(runPath(id, "/progress"), progressSchema, { query: { after } }).catch((error) => {
      if (error instanceof Unreachable && performance.now() - heardAt < PATIENCE_MS) return undefined;
      if (!(error instanceof MayflyError) || error.code === "unknown_run") throw error;
      throw new ServerError({ ...error.toJSON(), remedy: `Run ${id} may still go on. ${error.remedy}` });
    });
    for (const notice of progress?.notices ?? []) {
      if ("progress" in notice) listeners.onProgress?.(notice.progress);
      else if ("stage" in notice) listeners.onStage?.(notice.stage as Parameters<Required<RunListeners>["onStage"]>[0]);
      else if ("event" in notice) listeners.onEvent?.(notice.event as unknown as JournalEvent);
      else listeners.onOutput?.(notice.phase as LoggedPhase, Buffer.from(notice.output));
    }
    if (progress?.error) throw new ServerError(progress.error);
    if (progress?.result && !isLive(progress.result.state)) return progress.result;
    if (progress) [after, heardAt] = [progress.next, performance.now()];
    await sleep(progress && !progress.result ? PAUSE_MS.usual : PAUSE_MS.unfollowed);
  }
}
