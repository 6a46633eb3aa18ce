// The contents of new LFS files. The quarantine keeps each as a blob, so that the scan and the caps treat it as any file.
import { createHash } from "node:crypto";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { RunScript } from "../../repo/agent-work.js";
import { runGit } from "../../repo/git.js";
import { findPointers, objectPath } from "../../repo/lfs/pointers.js";
import { meter, OverCap } from "../../repo/limits.js";
import { isObjectId } from "../../repo/objects.js";
import { shellScript } from "../../repo/scripts.js";
import { blobsIn, type Change, joinWithNul } from "../../repo/trees.js";
import type { Store } from "./store.js";
import { askWorkspace } from "./survey.js";

/** Among the objects, which a resumed run keeps. It is named after the pointer's blob. */
const noteOf = ({ gitDir }: Store, pointer: string) => join(gitDir, "objects/lfs", pointer);

export interface LfsFile {
  readonly oid: string;
  readonly blob: string;
}

/** By the blob of its pointer, those of these changes whose contents have arrived. */
export async function findLfsFiles(store: Store, changes: readonly Change[]): Promise<Map<string, LfsFile>> {
  const noted = new Set(await readdir(dirname(noteOf(store, "any"))).catch(() => []));
  const files = new Map<string, LfsFile>();
  for (const id of blobsIn(changes).filter((each) => noted.has(each))) {
    const [oid = "", blob = ""] = (await readFile(noteOf(store, id), "utf8")).split(" ");
    if (isObjectId(blob)) files.set(id, { oid, blob });
  }
  return files;
}

/** Brings out one sandbox's. What is too large, or is not there, stays behind, and the check then refuses its pointer. */
export class LfsFetcher {
  readonly #count;

  constructor(private readonly store: Store) {
    this.#count = meter("bytes of new LFS files", store.limits.receivedBytes);
  }

  async fetch(runScript: RunScript, changes: readonly Change[], signal: AbortSignal): Promise<void> {
    const { store } = this;
    const { gitDir, limits } = store;
    const inBase = new Set(blobsIn(store.givenListing.changes));
    const arrived = await findLfsFiles(store, changes);
    const unknown = blobsIn(changes).filter((id) => !inBase.has(id) && !arrived.has(id));
    for (const [id, { oid, size }] of await findPointers({ gitDir }, unknown, signal)) {
      const path = changes.findLast(({ after }) => after?.id === id)?.path ?? "";
      const script = shellScript("print-lfs-file.sh", objectPath(oid));
      try {
        if (size > limits.packBytes) continue;
        this.#count(size);
        const content = await askWorkspace(runScript, script, joinWithNul([path]), size + 1);
        if (content.length !== size || createHash("sha256").update(content).digest("hex") !== oid) continue;
        const blob = await runGit({ gitDir }, ["hash-object", "-w", "--stdin"], { input: content, signal });
        await mkdir(dirname(noteOf(store, id)), { recursive: true });
        await writeFile(noteOf(store, id), `${oid} ${blob}`);
      } catch (error) {
        if (!(error instanceof OverCap)) throw error;
      }
    }
  }
}
