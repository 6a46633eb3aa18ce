import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join, resolve, sep } from "node:path";
import { errnoOf, MayflyError, messageOf } from "../../base/errors.js";
import { findPlaces } from "../../base/places.js";
import { findRunFolder } from "../../journal/run-folders.js";
import { loadReportModel } from "../../ops/report.js";
import { renderReport } from "../../reports/report/page.js";
import { escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { printAnswer, printJson, printLines } from "../output.js";
import { runnerFor } from "../runner.js";
import { reportProblems } from "../views/problems.js";

function save(path: string, page: string): void {
  try {
    mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
    writeFileSync(path, page, { mode: 0o600 });
  } catch (error) {
    if (errnoOf(error) === "ENOSPC") throw error;
    throw new MayflyError("bad_arguments", `The report cannot be written: ${messageOf(error)}`, "Name a file with -o.");
  }
}

type Flags = CommonFlags & { output?: string };

export function refuseTwoOutputs({ output, json }: Flags): void {
  if (output === "-" && json)
    throw new MayflyError("bad_arguments", "Both -o - and --json want stdout.", "Choose one.");
}

export async function printReport(id: string, path: string, page: string, { output, json }: Flags): Promise<void> {
  if (output === "-") return printAnswer(page);
  save(path, page);
  await (json ? printJson({ id, path }) : printLines([escapeLine(path)]));
}

export async function report(id: string, flags: Flags): Promise<number> {
  const { output } = flags;
  await (await runnerFor(flags)).refresh(id);
  const { home } = findPlaces();
  const run = findRunFolder(home, id);
  const path = resolve(output ?? join(home, "reports", `${run.id}.html`));
  if (path.startsWith(resolve(run.dir) + sep)) {
    throw new MayflyError(
      "bad_arguments",
      `${path} is in the run's folder, which is evidence.`,
      "Name a file outside it.",
    );
  }
  refuseTwoOutputs(flags);
  const model = await loadReportModel(run);
  await printReport(run.id, path, renderReport(model), flags);
  return reportProblems(run.id, model.digest.problems);
}
