#!/usr/bin/env node
// Runs the command's scripts, which scripts/build.js puts beside this file, through the code cache.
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

const use = useOf(process.argv.slice(2));
const { cache } = findPlaces();
const requireFromNode = createRequire(import.meta.url);
const modules = new Map<string, { exports: unknown }>();
const saves: (() => void)[] = [];

function load(name: string): unknown {
  if (!/^\.\/[\w-]+\.cjs$/.test(name)) return requireFromNode(name);
  const loaded = modules.get(name);
  if (loaded) return loaded.exports;
  const { script, save } = compileCached(join(import.meta.dirname, name), use, cache);
  if (save) {
    saves.push(save);
    setTimeout(save, SAVE_AFTER_MS).unref();
  }
  const module = { exports: {} };
  script.runInThisContext()(module, module.exports, load, import.meta.dirname, import.meta.url);
  modules.set(name, module);
  return module.exports;
}

// A command that was refused has run too little to be worth keeping.
process.once("exit", (code) => {
  if (code === 0) for (const save of saves) save();
});
// Nothing is left to do by then, and this spares Node the work of freeing its memory.
process.once("beforeExit", () => process.exit());
load("./command.cjs");
