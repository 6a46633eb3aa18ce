// YAML that is valid, but does not say what its author meant.
import { type Document, isPair, isScalar, isSeq, type Node, type Pair, type Scalar, visit } from "yaml";
import { reachProblem } from "../policy/globs.js";
import { formatKey } from "./key-path.js";

const COMMAND_KEY =
  /^(gate|setup|(agent|planner|evaluator)\.run|services\.[^.]+\.(run|ready)|images\.custom\.[^.]+\.run)$/;
const TEXT_KEY = /^((agent|planner|evaluator)\.prompt|labels|(services\.[^.]+\.)?env\..+)$/;
const RESTRICTION_KEY = /^(ceiling\.)?files\.(hide|protect)$/;
const USUAL_PROGRAM =
  /^(np[mx]|node|yarn|pnpm|bunx?|make|cargo|go|python3?|pytest|pip3?|uv|mvn|git|cd|echo|export|grep|sh|bash|\.\/\S+\.sh)( |$)/;

/** Programs that write YAML fold it at 80 columns. */
const FULL_LINE = 78;

export interface Misreading {
  readonly offset: number;
  readonly problem: string;
}

const quoted = (text: string) => (text.includes("'") ? JSON.stringify(text) : `'${text}'`);
const hasOpenQuote = (text: string) => /["']/.test(text.replace(/\\.|"[^"]*"|'[^']*'/g, ""));

/**
 * Lines that YAML joins with a space, where the later one reads as a command of its own. A break where the line was
 * full is how programs write a long command, and in a block a line that is indented further keeps its breaks.
 */
function joinsCommands(written: string, column: number, isBlock: boolean): boolean {
  const lines = written.split("\n");
  const depthOf = (line: string) => line.length - line.trimStart().length;
  const firstWord = (line = "") => line.trim().split(" ", 1).join();
  return lines.slice(1).some((line, index) => {
    const before = (lines[index] ?? "").trimEnd();
    if (line.trim() === "" || before === "") return false;
    if (isBlock && Math.max(depthOf(line), depthOf(before)) > depthOf(lines[0] ?? "")) return false;
    if (before.endsWith("\\")) return true;
    if ((index === 0 ? column : 0) + before.length + 1 + firstWord(line).length >= FULL_LINE) return false;
    const isContinued = /([&|;({]|\b(then|do|else))$/.test(before);
    const startsAnew = firstWord(line) === firstWord(lines[0]) || USUAL_PROGRAM.test(line.trim());
    return firstWord(line) === "-" || (!isContinued && startsAnew);
  });
}

function misreadScalar(node: Scalar, key: string, source: string, isUnusedAnchor: boolean): string | undefined {
  const [start = 0, end = start] = node.range ?? [];
  const written = source.slice(start, end);
  const lineEnd = source.indexOf("\n", end);
  const rest = source.slice(end, lineEnd < 0 ? undefined : lineEnd).trimEnd();
  const isCommand = COMMAND_KEY.test(key);
  const isPlain = node.type === "PLAIN";
  if (node.tag === "!") return `starts with !, which YAML drops. Write it in quotes: ${quoted(`! ${written}`)}`;
  if (RESTRICTION_KEY.test(key)) return reachProblem(String(node.value));
  if (!isCommand && !TEXT_KEY.test(key)) return undefined;

  if (isPlain && isUnusedAnchor) {
    return `starts with &, so YAML drops its first word. Write it in quotes: ${quoted(`&${node.anchor} ${written}`)}`;
  }
  // To a shell, too, a # outside quotes starts a comment.
  const isCut = isCommand ? /^\s*#/.test(rest) && hasOpenQuote(written) : /^\s*#([^\s#]|\s\d+\b)/.test(rest);
  if (isPlain && isCut) {
    const whole = `${written}${rest}`.trim();
    return `is cut short at its #, which starts a comment in YAML. Write it in quotes: ${quoted(whole)}`;
  }
  if (!isCommand) return undefined;
  if (node.type === "QUOTE_DOUBLE" && /(?<!\\)(\\\\)*\\[abfv0NLP_]/.test(written)) {
    return `has a backslash that YAML turns into another character. Write it in single quotes: ${quoted(written.slice(1, -1))}`;
  }
  const folded = isPlain ? written : node.type === "BLOCK_FOLDED" ? written.slice(written.indexOf("\n") + 1) : "";
  const column = isPlain ? start - source.lastIndexOf("\n", start) - 1 : 0;
  return joinsCommands(folded, column, !isPlain)
    ? 'has lines that YAML joins into one command. Start each with "- " at the same depth, or put | before them'
    : undefined;
}

const keyOf = (path: readonly (Document | Node | Pair)[]) =>
  formatKey(path.filter(isPair).map(({ key }) => String(isScalar(key) ? key.value : key)));

export function findMisreadings(document: Document, source: string): Misreading[] {
  const found: Misreading[] = [];
  const aliases = new Set<string>();
  visit(document, { Alias: (_, alias) => void aliases.add(alias.source) });
  visit(document, {
    Value(place, node, path) {
      const [key, [offset = 0, end]] = [keyOf(path), node.range ?? []];
      const written = source.slice(offset, end);
      let problem: string | undefined;
      const isOtherNumber = isScalar(node) && typeof node.value === "number" && `${node.value}` !== written;
      if (place === "key") problem = isOtherNumber ? `is how YAML reads ${written}. Write "${written}"` : undefined;
      else if (isScalar(node)) problem = misreadScalar(node, key, source, !!node.anchor && !aliases.has(node.anchor));
      else if (isSeq(node) && COMMAND_KEY.test(key) && /^\[ +(-[a-z]|!) /.test(written)) {
        const negation = /! +$/.exec(source.slice(Math.max(0, offset - 20), offset))?.[0] ?? "";
        problem = `is a list to YAML, not a test. Write it in quotes: ${quoted(negation + written)}`;
      }
      if (problem) found.push({ offset, problem: `${key} ${problem.slice(0, 2000)}` });
    },
  });
  return found;
}
