import type { HeldRequest } from "../../engine/grants/index.js";
import { escapeLine } from "../escape.js";
import type { Paint } from "../output.js";

/** The margin keeps the sandbox's text from passing for ours. Nothing is cut, and a carriage return is spelt out. */
export const describeHeld = ({ request, summary, text, origin, expiresAt }: HeldRequest, paint: Paint): string[] => [
  `${paint("yellow", "held")} ${request}: ${escapeLine(summary)}`,
  ...text.split("\n").map((line) => paint("yellow", "  > ") + line.split("\t").map(escapeLine).join("\t")),
  paint(
    "dim",
    `  ${escapeLine(origin)} asks a person. With no answer by ${expiresAt.slice(11, 19)} UTC, it is denied.`,
  ),
];
