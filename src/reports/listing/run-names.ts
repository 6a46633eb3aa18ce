import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { isRunId, type RunFolder } from "../../journal/store.js";
import { FOLDER_TIME_SLACK_MS } from "./limits.js";

/** Where a fleet's run that has not been copied has its first event and its last state. */
export const FLEET_SUMMARIES = join("fleet", "summaries");
export const LISTED_FOLDERS = ["runs", FLEET_SUMMARIES];

/** Enough to read a listed run's result from. */
export function listedFolder(home: string, id: string): RunFolder {
  const dir = join(home, "runs", id);
  return { id, dir: existsSync(dir) ? dir : join(home, FLEET_SUMMARIES, id) };
}

/** The ids of the runs in some folders of a home. A folder is read again only when it has changed. */
export class RunNames {
  readonly #folders: string[];
  #stamp: string | undefined;
  #ids: readonly string[] = [];
  /** For the runs that are not in the first folder. */
  #elsewhere = new Map<string, string>();

  /** Of two folders that have a run, the earlier counts. */
  constructor(home: string, folders: readonly string[]) {
    this.#folders = folders.map((folder) => join(home, folder));
  }

  /** Newest first. It is the same array for as long as nothing has changed. */
  read(): readonly string[] {
    const times = this.#folders.map((folder) => statSync(folder, { throwIfNoEntry: false })?.ctimeMs ?? 0);
    if (times.join() === this.#stamp) return this.#ids;
    this.#stamp = Date.now() - Math.max(...times) > FOLDER_TIME_SLACK_MS ? times.join() : undefined;
    const [first = [], ...others] = this.#folders.map((folder) =>
      existsSync(folder) ? readdirSync(folder).filter(isRunId) : [],
    );
    const inFirst = new Set(others.some(({ length }) => length > 0) ? first : []);
    this.#elsewhere = new Map();
    for (const [at, ids] of others.entries())
      for (const id of ids)
        if (!inFirst.has(id) && !this.#elsewhere.has(id)) this.#elsewhere.set(id, this.#folders[at + 1] ?? "");
    this.#ids = first
      .concat([...this.#elsewhere.keys()])
      .sort()
      .reverse();
    return this.#ids;
  }

  folderOf(id: string): RunFolder {
    return { id, dir: `${this.#elsewhere.get(id) ?? this.#folders[0]}/${id}` };
  }
}
