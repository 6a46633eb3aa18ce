import { counted } from "../audit/values.js";
import { forEachPlace, hasPlace, type Segment, type Slot, type StoredTerm } from "../listing/segment.js";
import { hasMark, makerOf } from "./derive.js";
import { MAX_HITS_OF_A_RUN, MAX_NAMED_RUNS } from "./limits.js";
import type { Question } from "./questions.js";
import type { Use, UseKind } from "./uses.js";

export interface Hit extends Use {
  /** The run whose set-up did it, where this run restored that set-up from the cache. */
  readonly cachedBy?: string;
}

export interface Hits {
  /** The first few. Their text may come from a sandbox. */
  readonly hits: readonly Hit[];
  readonly hitCount: number;
}

type Match = StoredTerm & { readonly kind: UseKind };

/** Where a run's set-up made an entry of the cache. */
interface Maker {
  readonly slot: Slot;
  readonly phase: string;
}

const tagOf = ({ tag }: Match) => tag.split(",") as [how: string, setupPhase: string];

/** One question's answer in one segment. */
class Answer {
  readonly matches: Match[] = [];
  /** By place, for the whole run under "" and for each of its set-up phases. */
  readonly #found = new Map<string, Uint8Array>();

  constructor(
    private readonly segment: Segment,
    { matchers }: Question,
  ) {
    for (const { kind, part, matches } of matchers) {
      for (const term of segment.terms(kind, part)) {
        if (!matches(term.text)) continue;
        const match = { ...term, kind };
        this.matches.push(match);
        for (const phase of new Set(["", tagOf(match)[1]])) this.mark(term, phase);
      }
    }
  }

  mark(term: StoredTerm, phase = ""): void {
    const found = this.#found.get(phase) ?? new Uint8Array(this.segment.slots.length);
    this.#found.set(phase, found);
    forEachPlace(term, (place) => (found[place] = 1));
  }

  has(place: number, phase = ""): boolean {
    return this.#found.get(phase)?.[place] === 1;
  }
}

/** Answers some questions from the index of uses. A run that restored a set-up counts as having done what that did. */
export class Finder {
  /** For each segment, in the order of the questions. */
  readonly #answers = new Map<Segment, Answer[]>();
  readonly #makers = new Map<string, Maker>();
  readonly #restored = new Map<Segment, StoredTerm[]>();
  /** By place, the runs that restored a set-up whose journal is not all in the index. */
  readonly #lostSetups = new Map<Segment, Set<number>>();

  constructor(
    slots: readonly Slot[],
    private readonly questions: readonly Question[],
    private readonly hasName: (slot: Slot) => boolean = () => false,
  ) {
    for (const { segment } of slots) {
      if (this.#answers.has(segment)) continue;
      this.#answers.set(
        segment,
        questions.map((question) => new Answer(segment, question)),
      );
      this.#restored.set(segment, [...segment.terms("restored")]);
      for (const term of segment.terms("cached"))
        forEachPlace(term, (place) =>
          this.#makers.set(term.text, { slot: segment.slots[place] as Slot, phase: term.tag }),
        );
    }
    for (const [segment, restored] of this.#restored) {
      const lost = new Set<number>();
      this.#lostSetups.set(segment, lost);
      for (const term of restored) {
        const maker = this.#makers.get(term.text);
        if (maker === undefined || hasMark(maker.slot, "partial")) forEachPlace(term, (place) => lost.add(place));
        for (const [at, answer] of this.#answersOf(segment).entries())
          if (maker && this.#answersOf(maker.slot.segment)[at]?.has(maker.slot.place, maker.phase)) answer.mark(term);
      }
    }
  }

  finds(slot: Slot): boolean {
    return this.#answersOf(slot.segment).every(
      (answer, at) => answer.has(slot.place) || (this.questions[at]?.isLoose === true && this.hasName(slot)),
    );
  }

  /** Whether it may have touched more than the index says. */
  isPartial(slot: Slot): boolean {
    return hasMark(slot, "partial") || this.#hasLostSetup(slot);
  }

  hitsOf(slot: Slot): Hits {
    const hits = new Map<string, Hit>();
    const collect = ({ segment, place }: Slot, cached?: { phase: string; by: string }) => {
      for (const match of this.#answersOf(segment).flatMap(({ matches }) => matches)) {
        const [{ kind, text }, [how, phase]] = [match, tagOf(match)];
        const key = `${kind} ${how} ${text}`;
        if (hits.has(key) || (cached && cached.phase !== phase) || !hasPlace(match, place)) continue;
        hits.set(key, { kind, text, how, ...(cached && { cachedBy: cached.by }) });
      }
    };
    collect(slot);
    for (const term of this.#restored.get(slot.segment) ?? []) {
      const maker = hasPlace(term, slot.place) && this.#makers.get(term.text);
      if (maker) collect(maker.slot, { phase: maker.phase, by: makerOf(term.text) });
    }
    // A look-up comes before each request, and says nothing more.
    const isImplied = ({ how, text }: Hit) =>
      how === "looked up" && (hits.has(`host reached ${text}`) || hits.has(`host denied ${text}`));
    const telling = [...hits.values()].filter((hit) => !isImplied(hit));
    return { hits: telling.slice(0, MAX_HITS_OF_A_RUN), hitCount: telling.length };
  }

  /** Why some of these, though not found, cannot be ruled out. */
  gapsAmong(slots: readonly Slot[]): string[] {
    const asksForFiles = this.questions.some(({ matchers, isLoose }) => !isLoose && matchers[0]?.kind === "file");
    const causes: [string, (slot: Slot) => boolean][] = [
      ["the journal is damaged, or too large to index whole", (slot) => hasMark(slot, "partial")],
      ["the run that made the cached set-up is gone or damaged", (slot) => this.#hasLostSetup(slot)],
      ["the agent was not traced", (slot) => asksForFiles && hasMark(slot, "untraced")],
    ];
    return causes.flatMap(([cause, applies]) => {
      const doubtful = slots.filter((slot) => applies(slot) && !this.finds(slot));
      const named = doubtful.slice(0, MAX_NAMED_RUNS).map(({ id }) => id);
      const more = doubtful.length > named.length ? " and others" : "";
      return named.length > 0
        ? [`${counted(doubtful.length, "run")} cannot be ruled out, as ${cause}: ${named.join(", ")}${more}.`]
        : [];
    });
  }

  #hasLostSetup({ segment, place }: Slot): boolean {
    return this.#lostSetups.get(segment)?.has(place) === true;
  }

  #answersOf(segment: Segment): readonly Answer[] {
    return this.#answers.get(segment) ?? [];
  }
}
