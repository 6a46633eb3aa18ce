import { stateEventSchema } from "../../journal/facts-schema.js";
import type { RunResult, State } from "../../journal/result.js";
import type { RunFolder } from "../../journal/store.js";
import type { Period } from "../audit/period.js";
import type { Hits } from "../search/find.js";
import type { Search } from "../search/questions.js";
import { RunIndex, type Snapshot } from "./run-index.js";
import { LISTED_FOLDERS } from "./run-names.js";
import type { Slot } from "./segment.js";
import { countStates, inStates, type Selection, summaryOf, termsOfSummary, testNames, testRuns } from "./select.js";
import { type RunSummary, summariseRun } from "./summary.js";

export type { MayView } from "./select.js";
export type { RunSummary };

const { state: stateWord, reason: reasonWord } = stateEventSchema.shape;

/** What a query's `states` may hold. */
export const STATE_WORDS: readonly string[] = ["live", ...stateWord.options, ...reasonWord.unwrap().options];

export interface RunQuery extends Selection, Search {
  readonly offset?: number | undefined;
  /** Default: all. */
  readonly limit?: number | undefined;
}

export interface RunPage {
  /** Newest first. In a search, each says what it touched. */
  readonly runs: readonly (RunSummary & Partial<Hits>)[];
  /** How many match, on all pages. */
  readonly total: number;
  /** Of those that match all but `states`, so that a page can show them beside its choice of state. */
  readonly counts: Readonly<Record<State, number>>;
  /** One sentence for each run whose journal cannot be read. */
  readonly unreadable: readonly string[];
  /** In a search, one sentence for each reason why runs that are not listed may have touched it all the same. */
  readonly gaps?: readonly string[];
}

/** A search needs each run's whole journal, where a listing needs only its last state. */
export const isSearch = (query: Search): boolean =>
  [query.text, query.host, query.file, query.package, query.secret].some((part) => part !== undefined);

const problemsOf = ({ unreadable }: Snapshot) => unreadable.map(({ problem }) => problem);

function pageOf(
  snapshot: Snapshot,
  about: readonly Slot[],
  query: RunQuery,
  describe: (slots: Slot[]) => RunPage["runs"],
) {
  const { offset = 0, limit = Number.POSITIVE_INFINITY, mayView = () => true } = query;
  const matching = inStates(about, query.states);
  return {
    runs: describe(matching.slice(offset, offset + limit)),
    total: matching.length,
    counts: countStates(about),
    unreadable: mayView(undefined) ? problemsOf(snapshot) : [],
  };
}

/** A home's runs. Keep one for the life of a process: each call then reads only the journals that changed or are live. */
export class RunListing {
  readonly #summaries: RunIndex;
  #uses: RunIndex | undefined;

  constructor(private readonly home: string) {
    const derive = (result: RunResult) => {
      const value = summariseRun(result);
      return { value, terms: termsOfSummary(value) };
    };
    this.#summaries = new RunIndex(home, "summaries", derive, LISTED_FOLDERS);
  }

  /** Newest first, and never older than the call. */
  list(query: RunQuery = {}): Promise<RunPage> {
    if (isSearch(query)) return this.#search(query);
    return this.#summaries.read((snapshot) =>
      pageOf(snapshot, snapshot.slots.filter(testRuns(query)), query, (slots) => slots.map(summaryOf)),
    );
  }

  /** Oldest first: each run and `exec` that may hold an event about all of these, and each that cannot be ruled out. */
  async candidates(query: Selection & Search & Period & { readonly path?: string | undefined }) {
    const { index, Finder, questionsOf } = await this.#openSearch();
    const questions = questionsOf(query);
    const { sinceMs = 0, untilMs = Number.POSITIVE_INFINITY, ...selection } = query;
    return index.read((snapshot) => {
      const finder = new Finder(snapshot.slots, questions);
      const isAbout = testRuns(selection);
      const mayMatch = (slot: Slot) => isAbout(slot) && (finder.finds(slot) || finder.isPartial(slot));
      const isInTime = ({ startedMs }: Slot) => startedMs >= sinceMs && startedMs <= untilMs;
      const runs: RunFolder[] = [
        ...snapshot.slots.filter(mayMatch).map(({ id }) => snapshot.folderOf(id)),
        ...snapshot.unreadable,
      ];
      const ruledOut = snapshot.slots.filter((slot) => !mayMatch(slot) && isInTime(slot)).length;
      return { runs: runs.sort((a, b) => (a.id < b.id ? -1 : 1)), ruledOut };
    });
  }

  async #search(query: RunQuery): Promise<RunPage> {
    const { index, Finder, questionsOf, isExec } = await this.#openSearch();
    const questions = questionsOf(query);
    const { text } = query;
    return index.read((snapshot) => {
      const finder = new Finder(snapshot.slots, questions, text === undefined ? undefined : testNames(text));
      const isAbout = testRuns(query);
      const searched = snapshot.slots.filter((slot) => isAbout(slot) && !isExec(slot));
      const found = searched.filter((slot) => finder.finds(slot));
      const describe = (slots: Slot[]) => slots.map((slot) => ({ ...summaryOf(slot), ...finder.hitsOf(slot) }));
      return { ...pageOf(snapshot, found, query, describe), gaps: finder.gapsAmong(inStates(searched, query.states)) };
    });
  }

  async #openSearch() {
    const [{ deriveUses, isExec }, { Finder }, { questionsOf }] = await Promise.all([
      import("../search/derive.js"),
      import("../search/find.js"),
      import("../search/questions.js"),
    ]);
    this.#uses ??= new RunIndex(this.home, "uses", deriveUses, ["runs", "execs"]);
    return { index: this.#uses, Finder, questionsOf, isExec };
  }
}

/**
 * Every run's whole result, as the text that `render` makes of it, which is what takes the time. These are many times
 * as large as summaries, and so have an index of their own. All callers must render alike.
 */
export const listResults = (home: string, render: (result: RunResult) => string) =>
  new RunIndex(home, "results", (result) => ({ value: render(result) })).read((snapshot) => ({
    runs: snapshot.slots.map(({ id, segment, place }) => ({ id, text: segment.valueAt(place) as string })),
    unreadable: problemsOf(snapshot),
  }));
