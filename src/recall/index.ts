// What one asker can recall: the docs and the earlier runs that it may read, and a search over them.
import { messageOf } from "../base/errors.js";
import { type Hiding, listDocs } from "./docs.js";
import type { Collection, Document } from "./document.js";
import { type Asker, listEarlierRuns, type Past } from "./earlier-runs.js";
import { indexFolder, nameFor } from "./folders.js";
import { type Answer, Searcher, type SearcherOptions } from "./searcher.js";
import { listStruck } from "./strikes.js";

const FLEET_AWAY = "Earlier runs are left out, as the fleet's store cannot be read.";
const NO_PAST: Past = { documents: [], notes: [FLEET_AWAY] };

/** What a fleet's machines have in common. */
export interface SharedPast {
  /** Copies a repository's runs into this machine's home, and gives their ids. */
  gather(repository: string, signal: AbortSignal): Promise<ReadonlySet<string>>;
  listStruck(): Promise<readonly string[]>;
}

export interface RecallOptions extends Asker, Omit<SearcherOptions, "folder" | "name"> {
  readonly hiding: Hiding;
  readonly shared: SharedPast | undefined;
  /** Ends every search. */
  readonly signal: AbortSignal;
}

/** Nothing is read or indexed before the first search. Takes one search at a time. */
export class Recall {
  readonly #searcher: Searcher;
  #docs: Collection | undefined;
  #past: Past | undefined;
  #current: { readonly past: Past; readonly struck: string; readonly collection: Collection } | undefined;

  constructor(private readonly options: RecallOptions) {
    const { home, repository, reach } = options;
    this.#searcher = new Searcher({ ...options, folder: indexFolder(home, repository), name: nameFor(reach) });
  }

  async search(query: string, count: number): Promise<Answer> {
    return this.#searcher.search(await this.#collect(), query, count, this.options.signal);
  }

  /** Strikes are read for each search, so that one holds for a run that is under way. */
  async #collect(): Promise<Collection> {
    const { home, source, hiding, mask, shared, signal } = this.options;
    if (!this.#docs) {
      const { documents, notes } = await listDocs(source, hiding, signal);
      const masked = (document: Document): Document => ({
        ...document,
        read: async () =>
          Promise.all((await document.read()).map(async (text) => ({ ...text, content: await mask(text.content) }))),
      });
      this.#docs = { documents: documents.map(masked), notes };
    }
    const struckInFleet = shared ? await this.#askFleet(() => shared.listStruck()) : [];
    if (struckInFleet) this.#past ??= await this.#listPast();
    const past = (struckInFleet && this.#past) || NO_PAST;
    const struck = new Set([...listStruck(home), ...(struckInFleet ?? [])]);
    const spelt = [...struck].join();
    if (this.#current?.past !== past || this.#current.struck !== spelt) {
      const documents = [
        ...past.documents.filter(({ family }) => !family.some((id) => struck.has(id))),
        ...this.#docs.documents,
      ];
      this.#current = { past, struck: spelt, collection: { documents, notes: [...this.#docs.notes, ...past.notes] } };
    }
    return this.#current.collection;
  }

  async #listPast(): Promise<Past | undefined> {
    const { options } = this;
    const { shared, repository, signal } = options;
    if (!shared) return listEarlierRuns(options, signal);
    const ids = await this.#askFleet(() => shared.gather(repository, signal));
    if (!ids) return undefined;
    // Only some machines still have a run from before the shared past, and so could judge its follow-ups.
    const isWanted: Asker["isWanted"] = (run) => run.family.every((id) => ids.has(id)) && options.isWanted(run);
    return listEarlierRuns({ ...options, isWanted }, signal);
  }

  #askFleet<Value>(ask: () => Promise<Value>): Promise<Value | undefined> {
    return ask().catch((error: unknown) => {
      this.options.signal.throwIfAborted();
      this.options.warn(`Recall left out earlier runs. ${messageOf(error)}`);
      return undefined;
    });
  }
}
