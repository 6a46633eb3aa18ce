// JSON that every parser reads alike. Its bytes can then go to the server as they came, which keeps large numbers exact.
import { isUtf8 } from "node:buffer";
import { parseJson } from "../../../../base/json.js";
import { type Denial, deny } from "../../messages.js";
import { MAX_JSON_DEPTH, MAX_JSON_VALUES } from "./limits.js";

function endOfString(text: string, opening: number): number {
  let at = opening + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at;
}

/** Runs before the parser, so that it bounds the parser's work. What it says of text that is no JSON does not matter. */
function findFault(text: string): string | undefined {
  /** The keys so far of each open object, and nothing for a list. */
  const open: (Set<unknown> | undefined)[] = [];
  let values = 0;
  let isKey = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at];
    if (character === '"') {
      const end = endOfString(text, at);
      const keys = isKey ? open.at(-1) : undefined;
      if (keys && keys.size === keys.add(parseJson(text.slice(at, end + 1))).size) return "a key twice in one object";
      [at, isKey] = [end, false];
    } else if (character === "}" || character === "]") {
      open.pop();
    } else if (character === "{" || character === "[" || character === ",") {
      if (character !== ",") open.push(character === "{" ? new Set() : undefined);
      if (open.length > MAX_JSON_DEPTH) return `more than ${MAX_JSON_DEPTH} levels`;
      if (++values > MAX_JSON_VALUES) return `more than ${MAX_JSON_VALUES} values`;
      isKey = true;
    }
  }
  return undefined;
}

export function parseStrictly(bytes: Buffer): { readonly value: unknown } | Denial {
  const text = isUtf8(bytes) ? bytes.toString() : "";
  const fault = findFault(text);
  if (fault) return deny(`an MCP message may not have ${fault}`, 400);
  const value = parseJson(text);
  return value === undefined ? deny("an MCP message must be JSON, in UTF-8", 400) : { value };
}
