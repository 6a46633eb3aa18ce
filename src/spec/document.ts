import { readFileSync, statSync } from "node:fs";
import {
  type Document,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseDocument,
  type Scalar,
  visit,
  type YAMLError,
} from "yaml";
import type * as z from "zod";
import { type ErrorCode, errnoOf, MayflyError, messageOf } from "../base/errors.js";
import { formatKey, type KeyPath } from "./key-path.js";
import { findMisreadings } from "./misreadings.js";

export const MAX_FILE_BYTES = 512 * 1024;
const MAX_NESTING = 64;
const MAX_PROBLEMS_SHOWN = 10;
const YAML_OPTIONS = { prettyErrors: false, merge: true, logLevel: "error", uniqueKeys: false } as const;

/** A checked file, which can still say where each of its values was written. */
export interface Located<Value> {
  readonly value: Value;
  /** Such as `mayfly.yaml:12`. */
  originOf(...path: KeyPath): string;
}

export interface DocumentKind {
  readonly code: ErrorCode;
  readonly remedy: string;
  /** A run's or a loop's own copy, which must open as it once did. */
  readonly isRecorded?: boolean | undefined;
}

/** Refuses devices and pipes, which a repository's symlink could lead to, and which never end. */
export function readSmallFile(path: string, code: ErrorCode, remedy: string): Buffer {
  let problem: string;
  try {
    const stats = statSync(path);
    if (stats.isFile() && stats.size <= MAX_FILE_BYTES) return readFileSync(path);
    problem = stats.isFile() ? `is larger than the limit of ${MAX_FILE_BYTES / 1024} KiB` : "is not a plain file";
  } catch (error) {
    problem = errnoOf(error) === "ENOENT" ? "does not exist" : `cannot be read: ${messageOf(error)}`;
  }
  throw new MayflyError(code, `${path} ${problem}.`, remedy);
}

function lineOf(document: Document, lines: LineCounter, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    const pair = isMap(node) ? node.items.find((item) => isScalar(item.key) && `${item.key.value}` === key) : undefined;
    node = isSeq(node) && typeof key === "number" ? node.items[key] : pair?.value;
    const marker = pair?.key ?? node;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
  }
  return lines.linePos(offset).line;
}

/** What pasting from a web page or a chat leaves behind, which the parser's own words would not name. */
const PASTE_FAULTS = [
  [/^\s*```/, "This line is a Markdown fence; remove it and the closing one."],
  [/[\u00a0\u2000-\u200b\u202f\u3000]/, "This line has a no-break or other special space; type a plain one."],
  [/[“”‘’]/, "This line has curly quotes; use straight ones."],
] as const;

function syntaxAdvice(error: YAMLError, line: string): string {
  if (error.code === "MULTIPLE_DOCS") return "The file holds more than one YAML document; remove the second ---.";
  const marker = /(?:^\s*-|:)\s+([*@])/.exec(line)?.[1];
  const unfit = error.code === "BLOCK_AS_IMPLICIT_KEY" ? 'holds ": "' : marker && `starts with ${marker}`;
  const hint = unfit ? ` A value that ${unfit} needs quotes around it.` : "";
  return PASTE_FAULTS.find(([fault]) => fault.test(line))?.[1] ?? `${error.message}.${hint}`;
}

/** Cheap, and before the parser, whose recursion a deep file would exhaust. */
function nestsTooDeeply(source: string): boolean {
  let depth = 0;
  for (const [bracket] of source.matchAll(/[[\]{}]/g)) {
    depth = Math.max(0, depth + (bracket === "[" || bracket === "{" ? 1 : -1));
    if (depth > MAX_NESTING) return true;
  }
  return new RegExp(`^ *(?:[-?] +){${MAX_NESTING}}`, "m").test(source);
}

/** The parser's own check takes quadratic time. */
function findRepeatedKey(document: Document): Scalar | undefined {
  let repeated: Scalar | undefined;
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<string>();
      const keys = items.map(({ key }) => key).filter(isScalar);
      repeated ??= keys.find(({ value }) => seen.size === seen.add(String(value)).size);
    },
  });
  return repeated;
}

export type OpenDocument = ReturnType<typeof openDocument>;

/** Reads YAML, and so JSON too. Every problem names the file, the line and the key. */
export function openDocument(name: string, bytes: Buffer, { code, remedy, isRecorded }: DocumentKind) {
  const refuse = <Problem>(problems: Problem[], word: (problem: Problem) => string = String) => {
    const more = problems.length - MAX_PROBLEMS_SHOWN;
    const shown = [...problems.slice(0, MAX_PROBLEMS_SHOWN).map(word), ...(more > 0 ? [`and ${more} more`] : [])];
    return new MayflyError(code, shown.join("\n"), remedy);
  };
  const source = new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
  if (/[\0\ufffd]/.test(source)) throw new MayflyError(code, `${name} is not UTF-8 text.`, "Save it as UTF-8.");
  if (nestsTooDeeply(source)) throw refuse([`${name} nests more than ${MAX_NESTING} levels deep.`]);

  const lines = new LineCounter();
  const document = parseDocument(source, { ...YAML_OPTIONS, lineCounter: lines });
  // A warning is an unknown tag, which is how `!pattern` would vanish from a list.
  const [syntaxError] = [...document.errors, ...document.warnings];
  if (syntaxError) {
    const { line } = lines.linePos(syntaxError.pos[0]);
    throw refuse([`${name}:${line}: ${syntaxAdvice(syntaxError, source.split("\n")[line - 1] ?? "")}`]);
  }
  if (document.contents === null) throw refuse([`${name} is empty.`]);
  const repeated = findRepeatedKey(document);
  if (repeated) {
    const { line } = lines.linePos(repeated.range?.[0] ?? 0);
    throw refuse([`${name}:${line}: ${formatKey([String(repeated.value)])} is given twice.`]);
  }

  const misreadings = isRecorded ? [] : findMisreadings(document, source);
  if (misreadings.length > 0) {
    throw refuse(misreadings.map(({ offset, problem }) => `${name}:${lines.linePos(offset).line}: ${problem}`));
  }

  const withValue = <Result>(use: (value: unknown) => Result) => {
    try {
      return use(document.toJS({ maxAliasCount: 100 }));
    } catch (error) {
      const alias = /Unresolved alias.*: (.*)/.exec(messageOf(error))?.[1];
      if (alias === undefined) throw refuse([`${name}: ${messageOf(error)}`]);
      const { line } = lines.linePos(source.indexOf(`*${alias}`));
      throw refuse([`${name}:${line}: A value that starts with * needs quotes: write "*${alias}".`]);
    }
  };
  return {
    document,
    refuse,
    originOf: (...path: KeyPath) => `${name}:${lineOf(document, lines, path)}`,
    listKeys: () => withValue((value) => Object.keys(Object(value))),
    check: <Schema extends z.ZodType>(schema: Schema) =>
      withValue((value) => schema.safeParse(value, { reportInput: true, jitless: true })),
  };
}

/** `parseOrExplain`, which is loaded only for a file that does not fit the schema as it stands. */
export async function parseOpened<Schema extends z.ZodType>(
  opened: OpenDocument,
  schema: Schema,
): Promise<Located<z.output<Schema>>> {
  const result = opened.check(schema);
  if (result.success) return { value: result.data, originOf: opened.originOf };
  return (await import("./issues.js")).parseOrExplain(opened, schema);
}
