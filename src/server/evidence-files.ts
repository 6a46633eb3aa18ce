// A run's evidence as files, so that a client can copy it, and then audit or verify it offline.
import { lstatSync } from "node:fs";
import { basename, join } from "node:path";
import { listEvidence, receiptPath } from "../attest/receipt/files.js";
import { journalPath, packedJournalPath } from "../journal/format.js";
import { chunksOf, openPlainFile } from "../journal/plain-file.js";
import { Refusal } from "./refusal.js";

export function listEvidenceFiles(dir: string): { name: string; bytes: number }[] {
  const apart = [journalPath, packedJournalPath, receiptPath].map((pathIn) => basename(pathIn(dir)));
  return [...apart, ...listEvidence(dir)].flatMap((name) => {
    const stats = lstatSync(join(dir, name), { throwIfNoEntry: false });
    return stats?.isFile() ? [{ name, bytes: stats.size }] : [];
  });
}

/** Only a name from the list opens anything. */
export function findEvidenceFile(dir: string, wanted: string): () => Generator<Buffer> {
  if (!listEvidenceFiles(dir).some(({ name }) => name === wanted))
    throw new Refusal(404, "not_found", "The run has no such file.", "Take a name from the list of its evidence.");
  return function* () {
    using file = openPlainFile(join(dir, wanted));
    yield* chunksOf(file);
  };
}
