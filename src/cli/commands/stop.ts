import { findPlaces } from "../../core/places.js";
import { findRunFolder } from "../../evidence/store.js";
import { collectGarbage } from "../../run/gc.js";
import { killRun } from "../../run/kill.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { summarise } from "../views/summary.js";

export async function kill(id: string, flags: CommonFlags): Promise<void> {
  const result = await killRun(findRunFolder(findPlaces().home, id));
  await (flags.json ? printJson(result) : printLines(summarise(result, painterFor(process.stdout))));
}

export async function gc(flags: CommonFlags): Promise<void> {
  const collected = await collectGarbage(findPlaces(), new AbortController().signal);
  const lines = [
    ...collected.sandboxes.map((id) => `Removed what was left of the sandbox ${id}.`),
    ...collected.runs.map((id) => `Closed the journal of run ${id}, whose controller was lost.`),
  ];
  await (flags.json ? printJson(collected) : printLines(lines.length > 0 ? lines : ["Nothing was left behind."]));
}
