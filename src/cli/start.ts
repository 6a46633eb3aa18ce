#!/usr/bin/env node
// Runs the command's bundle, which scripts/build.js puts beside this file, through the code cache.
import { findPlaces } from "../core/places.js";
import { compileCached } from "./code-cache.js";

/** Soon enough that V8 has not yet dropped the code of the start as unused. */
const SAVE_AFTER_MS = 10_000;

const { createRequire } = process.getBuiltinModule("node:module");
const { join } = process.getBuiltinModule("node:path");

/** The command, near enough: a wrong guess costs only time. */
function useOf(words: readonly string[]): string {
  const ownWords = words.includes("--") ? words.slice(0, words.indexOf("--")) : words;
  if (ownWords.some((word) => ["-h", "--help", "help"].includes(word))) return "help";
  return ownWords.find((word) => /^[a-z]+$/.test(word)) ?? "help";
}

const bundle = join(import.meta.dirname, "command.cjs");
const { script, save } = compileCached(bundle, useOf(process.argv.slice(2)), findPlaces().cache);
if (save) {
  setTimeout(save, SAVE_AFTER_MS).unref();
  // A command that was refused has run too little to be worth keeping.
  process.once("exit", (code) => code === 0 && save());
}
script.runInThisContext()(createRequire(bundle), import.meta.dirname, import.meta.url);
