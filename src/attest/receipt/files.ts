import { createHash } from "node:crypto";
import { opendirSync } from "node:fs";
import { join } from "node:path";
import { chunksOf, type PlainFile, UnfitFile } from "../../journal/plain-file.js";
import { MAX_EVIDENCE_ENTRIES } from "./limits.js";

export const receiptPath = (dir: string): string => join(dir, "receipt.json");
/** A copy of the one that travels with the branch. */
export const branchReceiptPath = (dir: string): string => join(dir, "branch-receipt.json");
export const receiptDraftPath = (dir: string): string => join(dir, ".receipt-draft");

const CHECKED_APART: ReadonlySet<string> = new Set(["journal.jsonl", "journal.packed", "receipt.json"]);
/** Not evidence. The commit's id already vouches for what matters in the repository. */
const WORKING_FILES: ReadonlySet<string> = new Set([
  "repo.git",
  "scratch",
  "cancel",
  "orders",
  ".lock",
  ".reserve",
  ".receipt-draft",
]);

/** The names of all that a receipt must cover in a run's folder. It follows no link, and lists one as a file. */
export function listEvidence(dir: string): string[] {
  const names: string[] = [];
  const folders = [""];
  for (const prefix of folders) {
    const folder = opendirSync(join(dir, prefix));
    using _folder = { [Symbol.dispose]: () => folder.closeSync() };
    for (let entry = folder.readSync(); entry; entry = folder.readSync()) {
      const name = prefix + entry.name;
      if (CHECKED_APART.has(name) || WORKING_FILES.has(name)) continue;
      // Mayfly writes no such folder, and its name could not be opened again from text.
      const canEnter = entry.isDirectory() && /^[ -~]{1,1024}$/.test(name);
      if (canEnter) folders.push(`${name}/`);
      else names.push(name);
      if (names.length + folders.length > MAX_EVIDENCE_ENTRIES) {
        throw new UnfitFile(`has more than ${MAX_EVIDENCE_ENTRIES} files and folders`);
      }
    }
  }
  return names.sort();
}

export function hashFile(file: PlainFile): string {
  const hash = createHash("sha256");
  for (const chunk of chunksOf(file)) hash.update(chunk);
  return hash.digest("hex");
}
