// What `run`, `resume`, `exec` and `shell` share: a record is opened, the work is done, and its end is signed and exported.
import { existsSync, rmSync } from "node:fs";
import type { Selection } from "../../provisioners/select.js";
import { loadSigningKey } from "../attest/receipt/keys.js";
import { MayflyError } from "../base/errors.js";
import { journalPath, packedJournalPath } from "../journal/format.js";
import { type RunFacts, type RunResult, startingFacts } from "../journal/result.js";
import { createRunFolder, type RunKind } from "../journal/store.js";
import type { Operator } from "./operator.js";
import type { RunOptions } from "./options.js";
import { type Outcome, outcomeOfError } from "./outcome.js";
import { type Opening, RunRecord } from "./record.js";

export interface NewRun {
  readonly kind: RunKind;
  readonly id: string;
  readonly selection: Selection;
  readonly about: Pick<RunFacts, "name" | "repository"> & Partial<RunFacts>;
  recordInputs(run: RunRecord): void;
}

export function openingFor(home: string, options: RunOptions): Opening {
  const { signal, replica, spares } = options;
  return { home, key: loadSigningKey(home), listeners: options, signal, replica, spares };
}

export function startRun(home: string, options: RunOptions, { kind, id, selection, about, recordInputs }: NewRun) {
  const opening = openingFor(home, options);
  const folder = opening.replica?.folder ?? createRunFolder(home, kind, id);
  if ([journalPath, packedJournalPath].some((pathIn) => existsSync(pathIn(folder.dir)))) {
    throw new MayflyError("run_exists", `There is a run ${id} already.`, `See \`mayfly show ${id}\`.`);
  }
  const facts = startingFacts({ ...about, isolation: selection.isolation, provisioner: selection.provisioner.name });
  const run = RunRecord.start(folder, opening, facts, recordInputs);
  if (selection.explanation) run.progress(selection.explanation);
  return run;
}

export function pinImage(run: RunRecord, { name, digest }: NonNullable<RunFacts["image"]>): void {
  if (run.facts.image?.digest !== digest) run.record({ type: "run.pinned", image: { name, digest } });
}

interface Work {
  readonly signal: AbortSignal;
  work(): Promise<Outcome>;
  /** Whether this error means that the run should never have started. It is then thrown, and is no result. */
  isRefusal?(error: MayflyError): boolean;
}

async function finish(run: RunRecord, { work, isRefusal }: Work): Promise<RunResult> {
  try {
    await run.replica?.save();
    return run.finish(await work());
  } catch (error) {
    const result = run.finish(outcomeOfError(error, run.signal));
    if (!(error instanceof MayflyError && isRefusal?.(error))) return result;
    // It is kept only if it did something outside, like minting a token.
    if (!run.hadEffects) rmSync(run.folder.dir, { recursive: true });
    const { message, remedy } = result.error ?? error;
    throw new MayflyError(error.code, message, remedy);
  }
}

/** Gives nothing where there is nothing to export. */
export const loadExport = async ({ config }: Operator, { replica }: Pick<RunOptions, "replica">) =>
  (config.export ?? config.telemetry) && (await import("./export/outlets.js")).outletsOf(config, Boolean(replica));

/** Takes a live run to its end, however the work ends, and disposes of it. */
export async function completeRun(operator: Operator, run: RunRecord, work: Work): Promise<RunResult> {
  let exporter: Awaited<ReturnType<typeof loadExport>>;
  let result: RunResult;
  try {
    exporter = await loadExport(operator, run);
    exporter?.queueExport(operator, run.folder);
    result = await finish(run, work);
  } finally {
    run[Symbol.dispose]();
  }
  return exporter?.exportRun(operator, result, work.signal) ?? result;
}
