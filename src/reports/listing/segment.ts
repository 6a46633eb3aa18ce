// An index is a set of segments, which never change. Each holds some runs, in named sections: `runs`, `values` with a
// line for each run, and for each kind of term a line for each term, with the places of the runs that have it.
import { MAX_CACHED_TERMS_BYTES } from "./limits.js";

const NEWLINE = 0x0a;
/** Keeps a place's character clear of the tab and the newline. */
const FIRST_PLACE = 0x20;
const TERMS = "terms.";

export interface Term {
  readonly kind: string;
  readonly text: string;
  /** A word or two about it, with no tab or newline. */
  readonly tag?: string;
}

export interface StoredTerm {
  readonly text: string;
  readonly tag: string;
  /** A character for each run that has it. */
  readonly places: string;
}

export interface RunHead {
  readonly id: string;
  /** Differs whenever the journal does. */
  readonly stamp: number;
  readonly isFinal: boolean;
  readonly startedMs: number;
}

/** A run, and where an index has it. */
export interface Slot extends RunHead {
  readonly segment: Segment;
  readonly place: number;
}

export interface Sections {
  readonly names: readonly string[];
  read(name: string): Buffer;
}

type StoredHead = [id: string, stamp: number, isFinal: 0 | 1, startedMs: number, valueBytes: number];

const markOf = (place: number) => String.fromCharCode(FIRST_PLACE + place);
export const hasPlace = ({ places }: StoredTerm, place: number): boolean => places.includes(markOf(place));

export function forEachPlace({ places }: Pick<StoredTerm, "places">, visit: (place: number) => void): void {
  for (let at = 0; at < places.length; at++) visit(places.charCodeAt(at) - FIRST_PLACE);
}

function parseTerm(line: string): StoredTerm {
  const [text = "", tag = "", places = ""] = line.split("\t");
  return { text: text.includes("\\") ? JSON.parse(text) : text.slice(1, -1), tag, places };
}

/** `terms` goes from a section's name, and then a line's start, to its places. */
function assemble(heads: readonly RunHead[], values: readonly Buffer[], terms: Map<string, Map<string, string>>) {
  const stored = heads.map(
    ({ id, stamp, isFinal, startedMs }, at): StoredHead => [
      id,
      stamp,
      isFinal ? 1 : 0,
      startedMs,
      values[at]?.length ?? 0,
    ],
  );
  const sections = new Map<string, Buffer>([["values", Buffer.concat(values)]]);
  let termCount = 0;
  for (const [name, lines] of terms) {
    let text = "";
    for (const [start, places] of lines) {
      text += `${start}\t${places}\n`;
      termCount += places.length;
    }
    sections.set(name, Buffer.from(text));
  }
  sections.set("runs", Buffer.from(`${JSON.stringify([termCount, stored])}\n`));
  return new Segment({ names: [...sections.keys()], read: (name) => sections.get(name) ?? Buffer.alloc(0) });
}

function linesOf(terms: Map<string, Map<string, string>>, name: string): Map<string, string> {
  const lines = terms.get(name) ?? new Map<string, string>();
  terms.set(name, lines);
  return lines;
}

export class Segment {
  readonly slots: readonly Slot[];
  /** A term counts once for each run that has it. */
  readonly termCount: number;
  readonly #valueStarts = [0];
  readonly #cached = new Map<string, Buffer>();
  readonly #columns = new Map<string, (string | undefined)[]>();
  readonly #values: unknown[] = [];

  constructor(
    readonly sections: Sections,
    /** Absent while it is only in memory. */
    readonly path?: string,
  ) {
    const [termCount, heads]: [number, StoredHead[]] = JSON.parse(sections.read("runs").toString());
    this.termCount = termCount;
    let end = 0;
    this.slots = heads.map(([id, stamp, isFinal, startedMs, valueBytes], place) => {
      end += valueBytes;
      this.#valueStarts.push(end);
      return { id, stamp, isFinal: isFinal === 1, startedMs, segment: this, place };
    });
  }

  static ofRun(head: RunHead, value: unknown, given: Iterable<Term>): Segment {
    const terms = new Map<string, Map<string, string>>();
    for (const { kind, text, tag = "" } of given)
      linesOf(terms, TERMS + kind).set(`${JSON.stringify(text)}\t${tag}`, markOf(0));
    return assemble([head], [Buffer.from(`${JSON.stringify(value)}\n`)], terms);
  }

  /** One segment of these runs, and of nothing else from the segments that they were in. */
  static merge(slots: readonly Slot[]): Segment {
    const moves = new Map<Segment, string[]>();
    for (const [newPlace, { segment, place }] of slots.entries()) {
      const marks = moves.get(segment) ?? [];
      marks[place] = markOf(newPlace);
      moves.set(segment, marks);
    }
    const terms = new Map<string, Map<string, string>>();
    for (const [{ sections }, marks] of moves) {
      for (const name of sections.names.filter((each) => each.startsWith(TERMS))) {
        const lines = linesOf(terms, name);
        for (const line of sections.read(name).toString().split("\n")) {
          const lastTab = line.lastIndexOf("\t");
          const moved: string[] = [];
          forEachPlace({ places: line.slice(lastTab + 1) }, (place) => moved.push(marks[place] ?? ""));
          const [start, places] = [line.slice(0, lastTab), moved.join("")];
          if (places !== "") lines.set(start, (lines.get(start) ?? "") + places);
        }
      }
    }
    const values = slots.map(({ segment, place }) => segment.#valueBytes(place));
    return assemble(slots, values, terms);
  }

  valueAt(place: number): unknown {
    this.#values[place] ??= JSON.parse(this.#valueBytes(place).toString());
    return this.#values[place];
  }

  /** By place, for a kind of term of which a run has at most one. */
  column(kind: string): readonly (string | undefined)[] {
    const known = this.#columns.get(kind);
    if (known) return known;
    const column = Array<string | undefined>(this.slots.length);
    for (const term of this.terms(kind)) forEachPlace(term, (place) => (column[place] = term.text));
    this.#columns.set(kind, column);
    return column;
  }

  /** At least those terms that have `part` in them. The others are mostly passed over without being decoded. */
  *terms(kind: string, part = ""): Generator<StoredTerm> {
    const bytes = this.#read(TERMS + kind, MAX_CACHED_TERMS_BYTES);
    const wanted = Buffer.from(JSON.stringify(part).slice(1, -1));
    for (let from = 0; from < bytes.length; ) {
      const found = part === "" ? from : bytes.indexOf(wanted, from);
      if (found < 0) return;
      const [start, end] = [
        found === from ? from : bytes.lastIndexOf(NEWLINE, found) + 1,
        bytes.indexOf(NEWLINE, found),
      ];
      yield parseTerm(bytes.toString("utf8", start, end));
      from = end + 1;
    }
  }

  #valueBytes(place: number): Buffer {
    return this.#read("values", Number.POSITIVE_INFINITY).subarray(
      this.#valueStarts[place],
      this.#valueStarts[place + 1],
    );
  }

  #read(name: string, maxCachedBytes: number): Buffer {
    const bytes = this.#cached.get(name) ?? this.sections.read(name);
    if (bytes.length <= maxCachedBytes) this.#cached.set(name, bytes);
    return bytes;
  }
}
