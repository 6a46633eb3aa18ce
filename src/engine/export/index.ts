import { existsSync } from "node:fs";
import { receiptPath } from "../../attest/receipt/files.js";
import { messageOf } from "../../base/errors.js";
import type { RunResult } from "../../journal/result.js";
import type { RunFolder } from "../../journal/store.js";
import type { ExportSettings } from "../../spec/config/evidence.js";
import { CANCELLED_EXPORT_TIMEOUT_MS, EXPORT_BACKOFF_MS, MAX_BACKLOG_PER_RUN } from "./limits.js";
import { listPending, markPending, type PendingExport, type ShipOptions, ship } from "./queue.js";

/** The part of an `Operator` that exporting needs. */
interface Exporter {
  readonly places: { readonly home: string };
  readonly config: { pathOf(key: string): string; readonly export?: ExportSettings | undefined };
}

export interface Exports {
  readonly exported: readonly string[];
  /** One sentence for each run that is still pending. */
  readonly warnings: readonly string[];
}

/** Called when a run starts, so that it is exported even if its controller dies. */
export function queueExport({ places, config }: Exporter, { id }: RunFolder): void {
  if (config.export) markPending(places.home, id, config.pathOf("evidence"));
}

const stillPending = (id: string, why: string) =>
  `Run ${id} is not exported yet; the next run and \`mayfly gc\` try again. ${why}`;

const tryToShip = (run: RunFolder, options: ShipOptions): Promise<string | undefined> =>
  ship(run, options).then(
    (why) => why && stillPending(run.id, why),
    (error: unknown) => stillPending(run.id, messageOf(error)),
  );

/** One config's evidence must not go to where another sends its own. */
const isOurs = ({ config }: Exporter, run: PendingExport) =>
  run.config === config.pathOf("evidence") || !existsSync(run.config);

/** Exports a run that has ended, then some that earlier runs left. A failure is a warning on the result. */
export async function exportRun(exporter: Exporter, result: RunResult, signal?: AbortSignal): Promise<RunResult> {
  const { home } = exporter.places;
  const settings = exporter.config.export;
  if (settings === undefined) return result;
  const warned = (warning?: string) => (warning ? { ...result, warnings: [...result.warnings, warning] } : result);
  if (!existsSync(receiptPath(result.dir))) return warned(stillPending(result.id, "It has no receipt."));
  if (signal?.aborted) {
    const timeoutMs = Math.min(settings.timeoutMs, CANCELLED_EXPORT_TIMEOUT_MS);
    return warned(await tryToShip(result, { home, settings: { ...settings, timeoutMs }, backoffMs: [] }));
  }
  let warning = await tryToShip(result, { home, settings, backoffMs: EXPORT_BACKOFF_MS, signal });
  // After one failure the destination is likely down, and more tries would only hold up this run's result.
  const backlog = listPending(home).filter((run) => isOurs(exporter, run));
  for (const run of backlog.slice(0, MAX_BACKLOG_PER_RUN)) {
    warning ??= await tryToShip(run, { home, settings, backoffMs: [], signal });
  }
  return warned(warning);
}

/** Tries each pending run once. */
export async function exportPending(exporter: Exporter, signal: AbortSignal): Promise<Exports> {
  const { home } = exporter.places;
  const settings = exporter.config.export;
  const exported: string[] = [];
  const warnings: string[] = [];
  for (const run of listPending(home)) {
    const warning =
      settings && isOurs(exporter, run)
        ? await tryToShip(run, { home, settings, backoffMs: [], signal })
        : `Run ${run.id} is not exported yet. It waits for the evidence.export of ${run.config}; pass that as --config.`;
    if (warning) warnings.push(warning);
    else exported.push(run.id);
  }
  return { exported, warnings };
}
