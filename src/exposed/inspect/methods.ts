// All that the supervisor can ask of the inspector.

import type { Duplex } from "node:stream";
import type { RunScript } from "../../repo/agent-work.js";
import { loadCredentialRules } from "../../repo/credential-rules.js";
import { findInText } from "../../repo/detector.js";
import type { LentScan } from "../../repo/scanning.js";
import { pathText, splitAtNul } from "../../repo/trees.js";
import { WaitingGits } from "../../repo/waiting-gits.js";
import { carryOver, copyWork } from "./carry.js";
import { checkCommits } from "./check.js";
import { Collector } from "./collect.js";
import { findGateEdits } from "./gate-files/index.js";
import { packTrees, packWork } from "./hand-over.js";
import { checkInherited } from "./inherited.js";
import { maskPaths, maskText } from "./masks.js";
import { Origin, type RecordPush } from "./origin.js";
import { reissueCommits } from "./reissue.js";
import { leaveOut } from "./replay.js";
import { commitFiles, squashCommits } from "./rewrite.js";
import { moveBranch, openStore, type Store, type StoreOptions } from "./store.js";
import { listPaths, packDiffContext, readLog, writeDiff } from "./stored.js";
import { type SetupChanges, surveySetup } from "./survey.js";

const gits = new WaitingGits();
let opened: Promise<Store> | undefined;
let origin: Promise<Origin> | undefined;
/** Of the agent's sandbox, which is one at a time. */
let setupChanges: SetupChanges | undefined;
let collecting: { readonly id: string; readonly collector: Collector } | undefined;

const withStore =
  <Values extends unknown[], Answer>(method: (store: Store, ...values: Values) => Promise<Answer>) =>
  async (...values: Values): Promise<Answer> =>
    method(await (opened ?? Promise.reject(new TypeError("The quarantine is not open"))), ...values);

const startOrigin = withStore(async (store, tip: string) => {
  await moveBranch(store, tip);
  return new Origin(store, tip);
});

export const methods = {
  /** For one that waits for its run. */
  async prepare(waitingGits: number, _signal: AbortSignal): Promise<void> {
    await loadCredentialRules();
    while (gits.size < waitingGits) gits.add();
  },
  async open(options: StoreOptions, signal: AbortSignal): Promise<void> {
    opened = openStore(options, signal);
    await opened;
  },
  async openOrigin(tip: string, _signal: AbortSignal): Promise<void> {
    origin = startOrigin(tip);
    await origin;
    // While the agent works, so that the check need not wait for it. A failure shows there.
    loadCredentialRules().catch(() => {});
  },
  async serveOrigin(connection: Duplex, record: RecordPush, signal: AbortSignal): Promise<void> {
    await (await origin)?.serve(connection, record, signal);
  },
  async noteSetup(runScript: RunScript, _signal: AbortSignal): Promise<void> {
    setupChanges = await surveySetup(runScript);
  },
  collect: withStore(
    (
      store,
      { id, message, hadSetup }: { id: string; message: string; hadSetup: boolean },
      runScript: RunScript,
      signal: AbortSignal,
    ) => {
      if (collecting?.id !== id)
        collecting = {
          id,
          collector: new Collector(store, { message, setupChanges: hadSetup ? setupChanges : undefined }),
        };
      return collecting.collector.collect(runScript, signal);
    },
  ),
  check: withStore(checkCommits),
  checkInherited: withStore(checkInherited),
  leaveOut: withStore(leaveOut),
  copyWork,
  carryOver: withStore(carryOver),
  squash: withStore(squashCommits),
  reissue: withStore(reissueCommits),
  commitFiles: withStore(commitFiles),
  findGateEdits: withStore(findGateEdits),
  pack: withStore(packWork),
  packTrees: withStore(packTrees),
  readPaths: async (listing: Buffer, _signal: AbortSignal) => [...new Set(splitAtNul(listing))].sort().map(pathText),
  maskPaths: (paths: readonly string[], scan: LentScan, _signal: AbortSignal) => maskPaths(paths, scan),
  maskText: (text: string, scan: LentScan, _signal: AbortSignal) => maskText(text, scan),
  scanText: (text: string, place: string, scan: LentScan, _signal: AbortSignal) => findInText(text, place, scan),
  writeDiff,
  readLog,
  listPaths,
  packDiffContext,
};

/** A signal that a method does not use still lets the supervisor tell that it hangs. */
export type Methods = typeof methods;
