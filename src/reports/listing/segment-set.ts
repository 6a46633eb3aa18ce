import { listSegments, openSegment, removeSegment, saveSegment, UnusableSegment } from "./index-file.js";
import {
  MAX_SEGMENT_RUNS,
  MAX_SEGMENT_TERMS,
  MAX_SMALL_SEGMENTS,
  MIN_UNSAVED_RUNS,
  MIN_UNSAVED_TERMS,
} from "./limits.js";
import { Segment, type Slot } from "./segment.js";

/** From 0, to 1 for a full segment. */
const fullness = (runs: number, terms: number) => Math.max(runs / MAX_SEGMENT_RUNS, terms / MAX_SEGMENT_TERMS);
const fullnessOf = ({ slots, termCount }: Segment) => fullness(slots.length, termCount);

/** One index's segments, on disk and in memory, and which of them has each run. */
export class SegmentSet {
  readonly slots = new Map<string, Slot>();
  /** Grows whenever slots have moved other than by `add` or `forget`. */
  moves = 0;
  readonly #saved = new Map<string, Segment>();
  /** Not to be opened again, even if they cannot be removed. */
  readonly #unusable = new Set<string>();
  /** Each has one run. */
  readonly #unsaved: Segment[] = [];
  #unsavedTerms = 0;
  /** They still hold a run that has been removed. */
  readonly #outdated = new Set<Segment>();

  constructor(
    private readonly home: string,
    private readonly name: string,
  ) {}

  /** Takes in what other processes have written and removed. */
  reload(): void {
    const paths = listSegments(this.home, this.name).filter((path) => !this.#unusable.has(path));
    const gone = [...this.#saved.keys()].filter((path) => !paths.includes(path));
    const added = paths.filter((path) => !this.#saved.has(path));
    for (const path of gone) this.#drop(path);
    for (const path of added) {
      try {
        this.#adopt(openSegment(this.home, path));
        this.moves++;
      } catch (error) {
        if (!(error instanceof UnusableSegment)) throw error;
        this.discard(path);
      }
    }
  }

  discard(path: string): void {
    this.#drop(path);
    this.#unusable.add(path);
    removeSegment(path);
  }

  add(segment: Segment): void {
    this.#adopt(segment);
    this.#unsaved.push(segment);
    this.#unsavedTerms += segment.termCount;
    if (fullness(this.#unsaved.length, this.#unsavedTerms) >= 1) this.#merge(this.#takeUnsaved());
  }

  forget(id: string): void {
    const slot = this.slots.get(id);
    if (slot?.segment.path) this.#outdated.add(slot.segment);
    this.slots.delete(id);
  }

  /** Saves what is worth saving, and keeps the segments few. */
  tidy(): void {
    if (this.#unsaved.length >= MIN_UNSAVED_RUNS || this.#unsavedTerms >= MIN_UNSAVED_TERMS)
      this.#merge(this.#takeUnsaved());
    for (const segment of this.#saved.values()) {
      const isSuperseded = !segment.slots.some((slot) => this.slots.get(slot.id) === slot);
      if (isSuperseded || this.#outdated.has(segment)) this.#merge([segment]);
    }
    const small = [...this.#saved.values()].filter((segment) => fullnessOf(segment) < 0.5);
    if (small.length <= MAX_SMALL_SEGMENTS) return;
    let total = 0;
    const fitting = small.filter((segment) => {
      total += fullnessOf(segment);
      return total <= 1;
    });
    this.#merge(fitting);
  }

  #takeUnsaved(): Segment[] {
    this.#unsavedTerms = 0;
    return this.#unsaved.splice(0);
  }

  #adopt(segment: Segment): void {
    if (segment.path) this.#saved.set(segment.path, segment);
    for (const slot of segment.slots) this.slots.set(slot.id, slot);
  }

  #drop(path: string): void {
    const segment = this.#saved.get(path);
    if (segment === undefined) return;
    this.moves++;
    for (const slot of segment.slots) if (this.slots.get(slot.id) === slot) this.slots.delete(slot.id);
    this.#saved.delete(path);
    this.#outdated.delete(segment);
  }

  #merge(segments: readonly Segment[]): void {
    const current = segments.flatMap(({ slots }) => slots.filter((slot) => this.slots.get(slot.id) === slot));
    if (current.length > 0) {
      this.moves++;
      const merged = Segment.merge(current);
      const path = saveSegment(this.home, this.name, merged);
      // From its file, so that its terms need not stay in memory.
      this.#adopt(path ? openSegment(this.home, path) : merged);
    }
    for (const { path } of segments) if (path) this.discard(path);
  }
}
