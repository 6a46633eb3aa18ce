// Cuts a text into the passages that are indexed and shown. A change here needs a new INDEX_VERSION.
import { createHash } from "node:crypto";
import { MAX_HEADING_CHARACTERS, MAX_PASSAGE_CHARACTERS } from "./limits.js";

export const KINDS = [
  "doc",
  "prompt",
  "review",
  "comments",
  "plan",
  "notes",
  "report",
  "closing",
  "failure",
  "findings",
] as const;
export type Kind = (typeof KINDS)[number];

export interface Text {
  readonly kind: Kind;
  readonly title: string;
  readonly content: string;
}

export interface Passage {
  readonly kind: Kind;
  /** Counts from 1. */
  readonly line: number;
  /** The title, and the headings that it stands under. */
  readonly heading: string;
  readonly text: string;
}

export const HASH_BYTES = 16;

/** What a terminal acts on, and what a model would read but a person could not see. */
const UNSEEN = /(?!\n|\t|\u200c|\u200d)[\p{Cc}\p{Cf}\p{Cs}\u2028\u2029]|[\u{e0100}-\u{e01ef}]/gu;
const HEADING = /^ {0,3}(#{1,6})[ \t]+(\S.*)$/;
const FENCE = /^\s*(```|~~~)/;

export const withoutUnseen = (text: string): string => text.replace(UNSEEN, "");
export const asOneLine = (text: string): string => withoutUnseen(text).replace(/\s+/g, " ").trim();

export const wholeOf = ({ heading, text }: Passage): string => `${heading}\n${text}`;
export const hashOf = (passage: Passage): Buffer =>
  createHash("sha256").update(wholeOf(passage)).digest().subarray(0, HASH_BYTES);

/** What is embedded: the words, with no markup or link, and with identifiers in their parts. Models read these better. */
export const asProse = (text: string): string =>
  text
    .replace(/\]\([^)\s]{0,500}\)|```\w*/g, " ")
    .replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
    .replace(/[^\p{L}\p{M}\p{N}.,:?!'-]+/gu, " ")
    .trim();
export const proseOf = ({ heading, text }: Passage): string =>
  asProse(`${heading.replace(/\.md\b/, "").replaceAll(" > ", ". ")}. ${text}`);

/** Breaks at a space where there is one, so that no name is cut. */
function* piecesOf(line: string): Generator<string> {
  let start = 0;
  while (line.length - start > MAX_PASSAGE_CHARACTERS) {
    const window = line.slice(start, start + MAX_PASSAGE_CHARACTERS);
    const space = window.lastIndexOf(" ");
    const piece =
      space > MAX_PASSAGE_CHARACTERS / 2 ? window.slice(0, space + 1) : window.replace(/[\ud800-\udbff]$/, "");
    yield piece;
    start += piece.length;
  }
  yield line.slice(start);
}

/** A passage ends at a heading, at a blank line once it is half full, and wherever it would grow too long. */
export function cutIntoPassages({ kind, title, content }: Text): Passage[] {
  const passages: Passage[] = [];
  const headings: string[] = [];
  let open = { line: 0, text: "" };
  /** The last heading, while nothing stands under it. It may be all that is said of its subject. */
  let bare: { line: number; level: number; text: string } | undefined;
  let fence: string | undefined;
  const add = (line: number, text: string) => {
    const path = asOneLine([title, ...headings].filter(Boolean).join(" > "));
    passages.push({ kind, line, heading: withoutUnseen(path.slice(-MAX_HEADING_CHARACTERS)), text });
    bare = undefined;
  };
  const close = () => {
    if (open.text !== "") add(open.line, open.text.trimEnd());
    open = { line: 0, text: "" };
  };
  for (const [index, row] of withoutUnseen(content).split("\n").entries()) {
    const mark = FENCE.exec(row)?.[1];
    if (mark && (fence ?? mark) === mark) fence = fence ? undefined : mark;
    const [, hashes, words] = (!fence && row.length <= MAX_HEADING_CHARACTERS && HEADING.exec(row)) || [];
    if (hashes && words) {
      close();
      if (bare && hashes.length <= bare.level) add(bare.line, bare.text);
      headings.length = hashes.length - 1;
      headings.push(words);
      bare = { line: index + 1, level: hashes.length, text: row };
    } else if (row.trim() === "") {
      if (open.text.length > MAX_PASSAGE_CHARACTERS / 2 && !fence) close();
      else if (open.text !== "") open.text += "\n";
    } else {
      for (const piece of piecesOf(row)) {
        if (open.text.length + piece.length > MAX_PASSAGE_CHARACTERS) close();
        open = { line: open.line || index + 1, text: `${open.text}${piece}\n` };
      }
    }
  }
  close();
  if (bare) add(bare.line, bare.text);
  return passages;
}
