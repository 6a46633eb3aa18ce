import { borrowing, streamGit } from "../../repo/git.js";
import { standInsIn } from "../../repo/packs.js";
import type { Store } from "./store.js";

export const DIFF = ["diff-tree", "-r", "--patch", "--find-renames", "-l400", "--no-ext-diff", "--no-textconv"];
const [NEWLINE, PLUS, MINUS, AT, LETTER_D] = [0x0a, 0x2b, 0x2d, 0x40, 0x64];

/** Counts what is added and removed. Every file is taken as text, so that no NUL or attribute hides a line. */
export async function measureDiff(
  { gitDir, lineage, withheld }: Store,
  base: string,
  commit: string,
  signal: AbortSignal,
) {
  // A person may have changed a hidden file on the branch.
  const git = lineage && withheld.size > 0 ? { gitDir, env: borrowing(standInsIn(gitDir)) } : { gitDir };
  const size = { lines: 0, bytes: 0 };
  let [inHunk, counting, atLineStart] = [false, false, true];
  for await (const chunk of streamGit(git, [...DIFF, "--text", "--unified=0", base, commit], { signal })) {
    for (let at = 0; at < chunk.length; ) {
      if (atLineStart) {
        const first = chunk[at];
        if (first === AT || first === LETTER_D) inHunk = first === AT;
        counting = inHunk && (first === PLUS || first === MINUS);
        if (counting) {
          size.lines++;
          at++;
        }
      }
      const newline = chunk.indexOf(NEWLINE, at);
      atLineStart = newline >= 0;
      const end = atLineStart ? newline + 1 : chunk.length;
      if (counting) size.bytes += end - at;
      at = end;
    }
  }
  return size;
}
