import { findPlaces } from "../../core/places.js";
import { findRunFolder } from "../../evidence/store.js";
import { collectGarbage } from "../../run/gc.js";
import { killRun } from "../../run/kill.js";
import { loadOperator } from "../../run/operator.js";
import { escapeLine } from "../escape.js";
import { OUR_FAILURE } from "../exit-codes.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { summarise } from "../views/summary.js";

export async function kill(id: string, flags: CommonFlags): Promise<void> {
  const result = await killRun(findRunFolder(findPlaces().home, id));
  await (flags.json ? printJson(result) : printLines(summarise(result, painterFor(process.stdout))));
}

export async function gc(flags: CommonFlags): Promise<number> {
  const collected = await collectGarbage(loadOperator(flags), new AbortController().signal);
  const lines = [
    ...collected.sandboxes.map((id) => `Removed what was left of the sandbox ${id}.`),
    ...collected.runs.map((id) => `Closed the journal of run ${id}, whose controller was lost.`),
    ...collected.credentials.map(({ message }) => message),
    ...collected.leases,
    ...collected.signed.map((id) => `Signed the record of run ${id}.`),
    ...collected.exported.map((id) => `Exported run ${id}.`),
    ...collected.warnings,
  ].map(escapeLine);
  await (flags.json ? printJson(collected) : printLines(lines.length > 0 ? lines : ["Nothing was left behind."]));
  return collected.warnings.length > 0 ? OUR_FAILURE : 0;
}
