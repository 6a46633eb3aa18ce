import { MayflyError } from "../../core/errors.js";
import { findPlaces } from "../../core/places.js";
import { compileFilter } from "../../evidence/filter.js";
import { readJournal } from "../../evidence/journal-reader.js";
import { findRunFolder } from "../../evidence/store.js";
import { globProblem } from "../../policy/globs.js";
import { hostPattern } from "../../policy/hosts.js";
import { toSafeJson } from "../escape.js";
import { OUR_FAILURE } from "../exit-codes.js";
import type { CommonFlags } from "../flags.js";
import { note, painterFor, print, printError } from "../output.js";
import { describeEvent } from "../views/events.js";

const MAX_PROBLEMS_SHOWN = 5;

interface Flags extends CommonFlags {
  readonly denied?: boolean;
  readonly type?: string[];
  readonly path?: string;
  readonly host?: string;
}

function filterOf({ denied, type, path, host }: Flags) {
  const pattern = host === undefined ? undefined : hostPattern(host);
  if (host !== undefined && pattern === undefined) {
    throw new MayflyError("bad_arguments", `--host ${host} is not a host.`, "Write one such as '*.example.com'.");
  }
  const problem = path === undefined ? undefined : globProblem(path);
  if (problem) throw new MayflyError("bad_arguments", `--path ${path} ${problem}.`, "Write a glob such as 'src/**'.");
  return compileFilter({ denied, types: type?.flatMap((each) => each.split(",")), path, host: pattern });
}

export async function audit(id: string, flags: Flags): Promise<number> {
  const passes = filterOf(flags);
  const run = findRunFolder(findPlaces().home, id, ["runs", "execs"]);
  const paint = painterFor(process.stdout);
  const problems: string[] = [];
  let shown = 0;
  for await (const event of readJournal(
    run.dir,
    (problem) => problems.length < MAX_PROBLEMS_SHOWN && problems.push(problem),
  )) {
    if (!passes(event)) continue;
    shown++;
    await print(`${flags.json ? toSafeJson(event) : describeEvent(event, paint)}\n`);
  }
  if (shown === 0 && !flags.json) note("No event matches.");
  if (problems.length === 0) return 0;
  const remedy = "Rely only on the events before that point. After a crash, `mayfly gc` closes the journal.";
  printError({ message: `The journal of run ${run.id} is not whole: ${problems.join("; ")}.`, remedy });
  return OUR_FAILURE;
}
