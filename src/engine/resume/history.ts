import { readFileSync } from "node:fs";
import { join } from "node:path";
import * as z from "zod";
import { isSignedBy } from "../../attest/checkpoint.js";
import type { PublicKey } from "../../attest/receipt/keys.js";
import { listOwnKeys } from "../../attest/receipt/public-keys.js";
import type { Receipt } from "../../attest/receipt/schema.js";
import { checkFolder } from "../../attest/verify/folder.js";
import { MayflyError } from "../../base/errors.js";
import type { Progress } from "../../journal/checkpoint.js";
import type { EventBody } from "../../journal/format.js";
import { readJournalBatches, readLastState, unreadable } from "../../journal/reader.js";
import { Recovery } from "../../journal/recovery.js";
import type { RunState } from "../../journal/state.js";
import type { RunFolder } from "../../journal/store.js";
import type { Layer } from "../../spec/layer.js";

const withLayer = z
  .object({
    layer: z
      .object({
        name: z.string(),
        package: z.string(),
        version: z.string(),
        integrity: z.string(),
        programs: z.record(z.string(), z.string()),
      })
      .optional(),
  })
  .optional();
const layersSchema = z
  .object({ sandbox: withLayer, planner: withLayer, evaluator: withLayer })
  .transform((roles) => Object.values(roles).flatMap((role) => role?.layer ?? []));

/** What a paused run's record says, once that record is known to be the one that Mayfly wrote. */
export interface History {
  readonly state: RunState;
  readonly receipt: Receipt | null;
  /** That of the last checkpoint. */
  readonly position: Progress;
  readonly invocation: NonNullable<Extract<EventBody, { type: "run.granted" }>["invocation"]>;
  readonly taskBytes: Buffer;
  readonly prompt: string;
  /** The budgets that earlier resumes raised. */
  readonly raises: Readonly<Record<string, number>>;
  /** The agents' packages that it was granted. */
  readonly layers: readonly Layer[];
}

const changed = ({ id }: RunFolder, problem: string) =>
  new MayflyError(
    "record_changed",
    `The record of run ${id} is not as Mayfly left it. ${problem}`,
    `Look at it with \`mayfly verify ${id}\`, and start a new run.`,
  );

export async function readHistory(
  run: RunFolder,
  home: string,
  keys: readonly PublicKey[] = listOwnKeys(home),
): Promise<History> {
  const { problems, receipt } = await checkFolder(run.dir, keys);
  const [problem] = problems;
  if (problem) throw changed(run, problem.message);

  const { facts: lastFacts } = readLastState(run);
  const recovery = new Recovery(lastFacts);
  let invocation: History["invocation"] | undefined;
  const raises: Record<string, number> = {};
  let unsignedRaises = {};
  let layers: Layer[] = [];
  let unsignedGrant: unknown;
  let signedBase: string | null | undefined;
  for await (const events of readJournalBatches(run.dir, () => {})) {
    for (const stored of events) {
      if (stored.source !== "controller") continue;
      const event = recovery.take(stored);
      if (event?.type === "run.granted") {
        invocation ??= event.invocation;
        unsignedGrant = event.grant;
      }
      if (event?.type === "run.resumed") unsignedRaises = event.raises;
      if (stored.type !== "run.checkpoint") continue;
      const { prev, progress, facts, signature } = stored;
      if (!isSignedBy({ prev, progress, facts }, String(signature), keys)) {
        throw changed(run, `The checkpoint at event ${stored.seq} does not bear this machine's signature.`);
      }
      if (event?.type !== "run.checkpoint") throw unreadable(run, "has a checkpoint that this Mayfly cannot read");
      signedBase = event.facts.base;
      Object.assign(raises, unsignedRaises);
      layers = layersSchema.safeParse(unsignedGrant).data ?? [];
    }
  }
  if (signedBase && signedBase !== lastFacts.base) throw changed(run, "Its base is not the signed one.");
  const { state } = recovery;
  if (!state.seen.has("run.checkpoint") || invocation === undefined) {
    throw new MayflyError("wrong_state", `Run ${run.id} stopped before its first checkpoint.`, "Start a new run.");
  }
  const stored = (name: string) => readFileSync(join(run.dir, name));
  return {
    state,
    receipt,
    position: state.checkpointed.position,
    invocation,
    taskBytes: stored("task.yaml"),
    prompt: stored("prompt.txt").toString(),
    raises,
    layers,
  };
}
