import fc from "fast-check";
import { expect, test } from "vitest";
import { TerminalFilter } from "../../src/cli/terminal-filter.js";

const filter = (text: string) => new TerminalFilter().push(Buffer.from(text));

test.for([
  "plain é 漢 🙂\t\b\r\n",
  "\x1b[1;38;2;1;2;3mred\x1b[m\x1b[4:3m",
  "\x1b[H\x1b[2J\x1b[10;20H\x1b[3A\x1b[K\x1b[1;24r\x1b7\x1b8\x1bM",
  "\x1b[?1049h\x1b[?25l\x1b[?2004h\x1b[5 q\x1b(0q\x1b(B",
])("drawing passes: %j", (text) => expect(filter(text)).toBe(text));

test.for([
  ["the clipboard", "\x1b]52;c;aGk=\x07"],
  ["a title", "\x1b]0;title\x1b\\"],
  ["a tmux title", "\x1bktitle\x1b\\"],
  ["a link", "\x1b]8;;https://example.com\x1b\\"],
  ["a DCS", "\x1bP$qm\x1b\\"],
  ["an APC", "\x1b_Gi=1\x1b\\"],
  ["queries", "\x1b[6n\x1b[c\x1b[>c\x1b[21t\x1b[?u\x1b[>q\x1b[?25$p\x1b[?4m\x1b[?1;1S\x1bZ\x05"],
  ["modes that report", "\x1b[?1004h\x1b[?2048h\x1b[>1u\x1b[>4;2m"],
  ["the window and printer", "\x1b[8;1;1t\x1b[?3h\x1b[5i"],
  ["the scrollback", "\x1b[3J\x1b[03J\x1bc"],
  ["8-bit controls", "\x9b\x9d\x90"],
  ["an endless sequence", `\x1b[${"1".repeat(500)}m`],
])("%s: dropped", ([, text]) => expect(filter(`a${text}b`)).toBe("ab"));

test("what is dropped cannot join its neighbours into a sequence", () => {
  expect(filter("\x1b\x1b[6n]52;c;aGk=\x07")).toBe("]52;c;aGk=\x07");
  expect(filter("\x1b[6\x00n")).toBe("n");
});

test("how the output is cut up makes no difference", () => {
  const piece = fc.constantFrom(..."\x1b\x1b[[]?;1256hlmnP\\\x07\r\né");
  const property = fc.property(fc.string({ unit: piece, maxLength: 60 }), (text) => {
    const bytewise = new TerminalFilter();
    expect([...Buffer.from(text)].map((byte) => bytewise.push(Buffer.of(byte))).join("")).toBe(filter(text));
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
