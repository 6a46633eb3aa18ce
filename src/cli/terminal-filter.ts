const ESC = "\x1b";
const MAX_SEQUENCE_LENGTH = 128;

/** Bell, backspace, tab, line feed, carriage return, and the two that choose a character set. */
const SAFE_CONTROLS = "\x07\b\t\n\r\x0e\x0f";
/** Saving and moving the cursor, tab stops, the keypad, and line drawing. */
const SAFE_ESCAPE = /^(?:[78DEHM=>]|[()][0B])$/;
/** Moving, erasing and scrolling; colours; the cursor's shape; insert mode. `3J` would erase the scrollback. */
const SAFE_CSI = /^\[(?:\d*[@A-GIKLMPSTXZ`abdeg]|[012]?J|\d*(?:;\d*)?[Hfr]|[su]|[\d;:]*m|\d? q|4[hl])$/;
const PRIVATE_MODES = /^\[\?([\d;]+)([hl])$/;
const ALTERNATE_SCREENS = ["47", "1047", "1049"];
/** Cursor keys, the mouse, bracketed paste and batched drawing: all off in a terminal at rest. */
const OFF_AT_REST = ["1", "1000", "1002", "1003", "1006", "2004", "2026"];
/** With wrapping, and the cursor's blinking and showing. */
const SAFE_MODES = [...ALTERNATE_SCREENS, ...OFF_AT_REST, "7", "12", "25"];
/** What starts an OSC, DCS, SOS, PM or APC string, or a title for `screen` and `tmux`. */
const STRING_STARTS = "]PX^_k";
const STRING_ENDS = "\x07\x18\x1a\x9c";

/** Lets a sandbox draw on a terminal and nothing more. A sequence passes only when it is whole and on a list. */
export class TerminalFilter {
  readonly #decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  /** What has followed an escape so far. */
  #sequence: string | undefined;
  #isInString = false;
  #previous = "";
  #alternateScreen: string | undefined;

  push(bytes: Uint8Array): string {
    let shown = "";
    for (const character of this.#decoder.decode(bytes, { stream: true })) {
      shown += this.#take(character);
      this.#previous = character;
    }
    return shown;
  }

  /** Undoes whatever can have passed. Resetting the margins moves the cursor, so that is saved around it. */
  reset(): string {
    const screen = this.#alternateScreen ? `${ESC}[?${this.#alternateScreen}l` : "";
    const modes = OFF_AT_REST.map((mode) => `[?${mode}l`);
    const sequences = ["7", "[r", "8", ...modes, "[?7h", "[?12l", "[?25h", "[4l", "[0 q", ">", "(B", ")B", "[0m"];
    return `${screen}${sequences.map((each) => ESC + each).join("")}\x0f`;
  }

  #take(character: string): string {
    if (character === ESC) {
      this.#sequence = "";
      this.#isInString = false;
      return "";
    }
    if (this.#isInString) {
      this.#isInString = !STRING_ENDS.includes(character);
      return "";
    }
    if (this.#sequence !== undefined && character >= " " && character <= "~") return this.#extend(character);
    this.#sequence = undefined;
    // Node's raw mode turns a line feed into a new line, where a full-screen program means only "down".
    if (character === "\n" && this.#previous !== "\r") return `${ESC}D`;
    return /\p{Cc}/u.test(character) && !SAFE_CONTROLS.includes(character) ? "" : character;
  }

  #extend(character: string): string {
    const sequence = this.#sequence + character;
    const isUnfinished = sequence.startsWith("[") ? sequence === "[" || character < "@" : character < "0";
    this.#sequence = isUnfinished ? sequence.slice(0, MAX_SEQUENCE_LENGTH) : undefined;
    if (isUnfinished || sequence.length > MAX_SEQUENCE_LENGTH) return "";
    this.#isInString = sequence.length === 1 && STRING_STARTS.includes(sequence);
    if (SAFE_ESCAPE.test(sequence) || SAFE_CSI.test(sequence)) return ESC + sequence;

    const [, asked = "", action] = PRIVATE_MODES.exec(sequence) ?? [];
    const modes = asked.split(";").filter((mode) => SAFE_MODES.includes(mode));
    const screen = modes.find((mode) => ALTERNATE_SCREENS.includes(mode));
    if (screen) this.#alternateScreen = action === "h" ? screen : undefined;
    return modes.map((mode) => `${ESC}[?${mode}${action}`).join("");
  }
}
