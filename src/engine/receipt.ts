import type { Stage } from "../attest/receipt/schema.js";
import type { EventBody } from "../journal/format.js";
import type { RunFacts } from "../journal/result.js";
import type { RunFolder } from "../journal/store.js";
import { type ReceiptRef, storeReceipt } from "../repo/receipts.js";

/** The part of a `RunRecord` that a branch's receipt needs. */
interface SigningRun {
  readonly folder: RunFolder;
  readonly facts: RunFacts;
  record(event: EventBody): void;
  sign(stage: Stage): string;
}

/** Signs the run so far, once its gate has passed, and stores that to be published with the branch. */
export async function attachReceipt(
  { run, quarantine }: { readonly run: SigningRun; readonly quarantine: { readonly baseGitDir: string } },
  commit: string,
): Promise<ReceiptRef[]> {
  const { base, spend, unenforced, unobserved } = run.facts;
  run.record({ type: "receipt.attaching", base, commit, spend, unenforced, unobserved });
  return [
    await storeReceipt(quarantine.baseGitDir, { commit, runId: run.folder.id, envelope: run.sign("publishing") }),
  ];
}
