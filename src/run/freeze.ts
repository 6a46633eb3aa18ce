import { messageOf } from "../core/errors.js";
import { type Effect, listEffects } from "../evidence/effects.js";
import { setFrozen } from "../evidence/freeze.js";
import { whoAmI } from "../evidence/journal.js";
import { readResult } from "../evidence/journal-reader.js";
import { isLive } from "../evidence/result.js";
import { listRunFolders, type RunFolder } from "../evidence/store.js";
import { collectGarbage } from "./gc.js";
import { waitUntilStopped } from "./kill.js";
import { loadOperator } from "./operator.js";
import type { PlaceOptions } from "./options.js";

export interface Frozen {
  readonly stopped: readonly string[];
  /** Of the stopped runs, and of those that ended within the period asked for. */
  readonly effects: readonly Effect[];
  /** What could not be stopped, revoked or read. */
  readonly problems: readonly string[];
}

interface FreezeOptions extends PlaceOptions {
  readonly home: string;
  readonly reason: string | undefined;
  readonly sinceMs: number;
}

/** Stops every live run and lets none start. One part that fails does not keep the others from being done. */
export async function freeze(options: FreezeOptions): Promise<Frozen> {
  const { home, reason, sinceMs } = options;
  const problems: string[] = [];
  const attempt = async <Value>(work: () => Value | Promise<Value>) => {
    try {
      return await work();
    } catch (error) {
      problems.push(messageOf(error));
      return undefined;
    }
  };
  const readAll = async () => {
    const folders = listRunFolders(home, ["runs", "execs"]);
    return (await Promise.all(folders.map((run) => attempt(() => readResult(run))))).filter((run) => run !== undefined);
  };
  const liveIds = async () => (await readAll()).filter(({ state }) => isLive(state));

  // Read on both sides of the marker, which every controller watches, so that a quick one is still named.
  const before = await liveIds();
  setFrozen(home, `${whoAmI().user} froze it at ${new Date().toISOString()}${reason ? `: ${reason}` : "."}`);
  const live = new Map<string, RunFolder>([...before, ...(await liveIds())].map((run) => [run.id, run]));
  await Promise.all([...live.values()].map((run) => attempt(() => waitUntilStopped(run))));
  const collected = await attempt(() => collectGarbage(loadOperator(options), new AbortController().signal));
  const unrevoked = collected?.credentials.filter(({ outcome }) => outcome.type === "token.unrevoked") ?? [];
  problems.push(...unrevoked.map(({ message }) => message), ...(collected?.warnings ?? []));

  const effects: Effect[] = [];
  for (const run of await readAll()) {
    const isRecent = run.endedAt === undefined || Date.now() - Date.parse(run.endedAt) <= sinceMs;
    if (isRecent || live.has(run.id)) effects.push(...((await attempt(() => listEffects(run))) ?? []));
  }
  return { stopped: [...live.keys()], effects, problems: [...new Set(problems)] };
}
