// Turns text into the terms that the keyword index holds. A change here needs a new INDEX_VERSION.

/** Words, and what punctuation joins into one name, such as `budget.usd`, `no-verify` or `src/a.ts`. */
const COMPOUND = /[\p{L}\p{M}\p{N}_]+(?:(?:[-./#]|::?)[\p{L}\p{M}\p{N}_]+){0,12}/gu;
const JOINT = /[-./#:]+/;
const INSIDE_IDENTIFIER = /_+|(?<=[\p{Ll}\p{N}])(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}{2})/u;
const PLAIN_WORD = /^[A-Za-z][a-z]*$/;
/** These scripts put no spaces between words. */
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}ー]+/gu;
const MAX_TERM_CHARACTERS = 128;

const STOP_WORDS: ReadonlySet<string> = new Set(
  `a an and are as at be been but by can could did do does for from had has have how i if in into is it its me my of on or
  our should so than that the their them then there these they this to us was we were what when where which who why will
  with would you your`.split(/\s+/),
);

export interface Terms {
  /** Identifiers, whole. Each ends in `_`, which keeps the stemmer from it. */
  readonly names: string[];
  /** Words, and the parts of identifiers. */
  readonly words: string[];
}

function pairsOf(run: string): string {
  const characters = [...run];
  return characters.length === 1
    ? run
    : characters
        .slice(1)
        .map((each, index) => characters[index] + each)
        .join(" ");
}

export function termsOf(text: string): Terms {
  const terms: Terms = { names: [], words: [] };
  const addName = (name: string) => terms.names.push(`${name.toLowerCase().slice(0, MAX_TERM_CHARACTERS)}_`);
  const addWord = (word: string) => terms.words.push(word.toLowerCase().slice(0, MAX_TERM_CHARACTERS));
  const spaced = text.normalize("NFKC").replace(UNSPACED, (run) => ` ${pairsOf(run)} `);
  for (const [compound] of spaced.matchAll(COMPOUND)) {
    if (PLAIN_WORD.test(compound)) {
      addWord(compound);
      continue;
    }
    const identifiers = compound.split(JOINT);
    if (identifiers.length > 1) addName(identifiers.join("_"));
    // So that `client.close` is found in `this.client.close()`.
    if (identifiers.length > 2) addName(identifiers.slice(-2).join("_"));
    for (const identifier of identifiers) {
      const parts = identifier.split(INSIDE_IDENTIFIER);
      if (parts.length > 1) addName(identifier);
      // So that `websocket` finds `WebSocket`.
      if (parts.length > 1 && !identifier.includes("_")) addWord(identifier);
      for (const part of parts) if (part !== "") addWord(part);
    }
  }
  return terms;
}

/** Stop words are left out, unless there is nothing else. */
export function termsOfQuery(query: string): Terms {
  const { names, words } = termsOf(query);
  const telling = words.filter((word) => !STOP_WORDS.has(word));
  return { names: [...new Set(names)], words: [...new Set(telling.length > 0 ? telling : words)] };
}
