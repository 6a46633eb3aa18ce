import type { Command } from "commander";
import { print, printLines } from "../output.js";
import { offerFor } from "./candidates.js";
import { FILES, SCRIPTS, type Shell } from "./scripts.js";

/** bash makes three words of `--flag=value`, and replaces only what follows the sign. */
const withoutEqualsSigns = (words: readonly string[]) =>
  [...words, ...(words.at(-1) === "=" ? [""] : [])].filter((word) => word !== "=");

/** With no words, prints the shell's script. That calls back with the command line, up to the word being typed. */
export async function completion(program: Command, shell: Shell, line: readonly string[]): Promise<void> {
  if (line.length === 0) return print(SCRIPTS[shell]);
  const words = shell === "bash" ? withoutEqualsSigns(line) : line;
  const offer = await offerFor(program, words.slice(1, -1), words.at(-1) ?? "");
  await printLines(offer === FILES ? [FILES] : offer.map(({ word, about }) => (about ? `${word}\t${about}` : word)));
}
