import { createWriteStream, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { MayflyError } from "../../base/errors.js";
import type { RunFolder } from "../../journal/store.js";
import * as replies from "../../server/api-replies.js";
import { type Client, runPath } from "./client.js";

/** No part is empty, is only dots or names a drive, so no name leads out of the run's folder. */
const PLAIN_NAME = /^[^./\\:][^/\\:]*(\/(?!\.\.?(\/|$))[^/\\:]+)*$/;

export const isJournal = (name: string): boolean => name.startsWith("journal.");

/** A home for one command, so that it reads copies of the server's runs as it would this machine's own. */
export class Copies implements Disposable {
  readonly #home = mkdtempSync(join(tmpdir(), "mayfly-"));

  constructor(private readonly client: Client) {
    process.env.MAYFLY_HOME = this.#home;
  }

  folderOf = (id: string): RunFolder => ({ id, dir: join(this.#home, "runs", id) });

  /** Gives the run's whole id. */
  async add(reference: string, isWanted: (name: string) => boolean): Promise<string> {
    const { id, files } = await this.client.ask(runPath(reference, "/evidence"), replies.evidence);
    for (const { name } of files.filter((file) => isWanted(file.name))) {
      if (!PLAIN_NAME.test(name))
        throw new MayflyError("record_changed", `Run ${id} has a file named ${name}.`, "Look at it on the server.");
      const path = join(this.folderOf(id).dir, name);
      mkdirSync(dirname(path), { recursive: true });
      await pipeline(this.client.stream(runPath(id, "/evidence/file"), { name }), createWriteStream(path));
    }
    return id;
  }

  [Symbol.dispose](): void {
    rmSync(this.#home, { recursive: true, force: true });
  }
}
