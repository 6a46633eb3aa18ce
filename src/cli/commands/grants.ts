import { MayflyError } from "../../base/errors.js";
import { notWaiting } from "../../engine/grants/held.js";
import { allowHost, answerRequest, listQuestions } from "../../engine/grants/index.js";
import type { NetworkList } from "../../journal/events/grants.js";
import { findRun } from "../../library/internal/find-run.js";
import { escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { optionsOf, runnerFor } from "../runner.js";
import { describeHeld } from "../views/held.js";

type AllowFlags = CommonFlags & { method?: string[]; path?: string[]; list?: NetworkList; reason?: string };
type AnswerFlags = CommonFlags & { yes?: boolean; no?: boolean; reason?: string };

export async function allow(reference: string, host: string, flags: AllowFlags): Promise<void> {
  const { method: methods, path: paths, list, reason } = flags;
  const allowed = await allowHost(await runnerFor(flags), flags, reference, { host, methods, paths, list, reason });
  if (flags.json) return printJson(allowed);
  const { id, rule, state, advice } = allowed;
  const lines = {
    live: [`Run ${id} may now reach ${rule}.`, advice],
    on_resume: [`Run ${id} gets ${rule} when you run \`mayfly resume ${id}\`.`, advice],
    already: [`Run ${id} may reach ${rule} already.`],
  };
  await printLines(lines[state].map(escapeLine));
}

async function showHeld(reference: string, request: string | undefined, flags: CommonFlags): Promise<void> {
  const folder = await findRun(reference, optionsOf(flags));
  const held = (await listQuestions(folder)).held.filter((each) => request === undefined || each.request === request);
  if (request !== undefined && held.length === 0) throw notWaiting(folder.id, request);
  if (flags.json) return printJson(held);
  const paint = painterFor(process.stdout);
  const lines = held.flatMap((each) => [
    ...describeHeld(each, paint),
    `  mayfly answer ${folder.id} ${each.request} --yes, or --no`,
  ]);
  await printLines(lines.length > 0 ? lines : [`No request of run ${folder.id} is waiting.`]);
}

export async function answer(reference: string, request: string | undefined, flags: AnswerFlags): Promise<void> {
  const { yes, no, reason } = flags;
  if (!yes && !no) return showHeld(reference, request, flags);
  if (request === undefined) {
    const remedy = `Read the request with \`mayfly answer ${reference}\`, and name its id.`;
    throw new MayflyError("bad_arguments", "An answer is for one request.", remedy);
  }
  const answered = await answerRequest(await runnerFor(flags), flags, reference, { request, allow: !no, reason });
  await (flags.json ? printJson(answered) : printLines([`Request ${request} was ${answered.verdict}.`]));
}
