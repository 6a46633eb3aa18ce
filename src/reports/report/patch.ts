import { isUtf8 } from "node:buffer";
import { messageOf } from "../../base/errors.js";
import type { RunResult } from "../../journal/result.js";
import { clip } from "../audit/values.js";
import { DIFF_LIMITS, type DiffLimits, MAX_PATCH_BYTES } from "./limits.js";

export interface DiffLine {
  readonly kind: "added" | "removed" | "context" | "hunk";
  /** In the old file for a removed line, else in the new one. */
  readonly number?: number;
  readonly text: string;
}

export interface DiffFile {
  name: string;
  /** Such as `new file mode 100755`. */
  readonly notes: string[];
  readonly lines: DiffLine[];
  added: number;
  removed: number;
  cutLines: number;
}

export interface Diff {
  readonly files: readonly DiffFile[];
  /** The patch goes on after the last of these files' lines. */
  readonly isCut: boolean;
}

const FILE_START = "diff --git ";

const QUOTED = /"(?:[^"\\]|\\.)*"/gs;
const ESCAPES: Readonly<Record<string, string>> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** Git quotes an unusual name, and writes each byte past ASCII in octal. One that is not UTF-8 stays so. */
function unquote(quoted: string): string {
  const byteOf = (_: string, code: string) =>
    code.length > 1 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code);
  const bytes = Buffer.from(
    Buffer.from(quoted.slice(1, -1))
      .toString("latin1")
      .replace(/\\([0-3][0-7]{2}|.)/gs, byteOf),
    "latin1",
  );
  return isUtf8(bytes) ? bytes.toString() : quoted.slice(1, -1);
}

/** A name with a quote in it is always quoted, so every quote in a header is git's. */
const withPlainNames = (header: string) => header.replace(QUOTED, unquote);

function readHeader(file: DiffFile, header: string): void {
  // Git puts a tab after a name that has a space.
  const text = withPlainNames(header.replace(/\t$/, ""));
  const [, name] = /^(?:\+\+\+ b\/|--- a\/|rename to )(.*)$/s.exec(text) ?? [];
  if (name !== undefined) file.name = name;
  else if (!/^(index|similarity|---|\+\+\+) /.test(text) && text !== "") file.notes.push(text);
}

/** Git starts each line of a file's contents with a sign, so no contents can pass for a header. */
export function parsePatch(patch: string, isCut: boolean, limits = DIFF_LIMITS): Diff {
  const files: DiffFile[] = [];
  let keptLines = 0;
  let at: { before: number; after: number } | undefined;
  for (const [text] of patch.matchAll(/[^\n]+/g)) {
    if (text.startsWith(FILE_START)) {
      if (files.length >= limits.files) return { files, isCut: true };
      const name = withPlainNames(text.slice(FILE_START.length)).replace(/^a\/(.*) b\/\1$/s, "$1");
      files.push({ name, notes: [], lines: [], added: 0, removed: 0, cutLines: 0 });
      at = undefined;
      continue;
    }
    const file = files.at(-1);
    if (file === undefined) continue;
    const [, before, after] = /^@@ -(\d+)\S* \+(\d+)/.exec(text) ?? [];
    if (before !== undefined) at = { before: Number(before), after: Number(after) };
    if (at === undefined) {
      readHeader(file, text);
      continue;
    }
    const contents = clip(text.slice(1), limits.charactersInALine);
    let line: DiffLine = { kind: "hunk", text: clip(text, limits.charactersInALine) };
    if (text[0] === "+") line = { kind: "added", number: at.after++, text: contents };
    if (text[0] === "-") line = { kind: "removed", number: at.before++, text: contents };
    if (text[0] === " ") {
      line = { kind: "context", number: at.after++, text: contents };
      at.before++;
    }
    if (line.kind === "added" || line.kind === "removed") file[line.kind]++;
    if (file.lines.length < limits.linesInAFile && keptLines++ < limits.lines) file.lines.push(line);
    else file.cutLines++;
  }
  return { files, isCut };
}

export type PatchSource = (commits: { base: string; commit: string }) => AsyncIterable<Buffer>;

export async function readDiff(
  result: Pick<RunResult, "base" | "commit"> | undefined,
  patchOf: PatchSource,
  limits?: DiffLimits,
): Promise<Diff | { readonly error: string } | undefined> {
  if (!result?.base || !result.commit) return undefined;
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of patchOf({ base: result.base, commit: result.commit })) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > MAX_PATCH_BYTES) break;
    }
  } catch (error) {
    return { error: messageOf(error) };
  }
  return parsePatch(Buffer.concat(chunks).toString(), bytes > MAX_PATCH_BYTES, limits);
}
