import { MayflyError } from "../../base/errors.js";
import { notWaiting } from "../../engine/grants/held.js";
import {
  type Allowed,
  type AllowOptions,
  type AnswerOptions,
  allowHost,
  answerRequest,
  type HeldRequest,
  listQuestions,
} from "../../engine/grants/index.js";
import type { NetworkList } from "../../journal/events/grants.js";
import { findRun } from "../../library/internal/find-run.js";
import { escapeLine } from "../escape.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { optionsOf, runnerFor } from "../runner.js";
import { describeHeld } from "../views/held.js";

type AllowFlags = CommonFlags & { method?: string[]; path?: string[]; list?: NetworkList; reason?: string };
type AnswerFlags = CommonFlags & { yes?: boolean; no?: boolean; reason?: string };

/** Does the work: this machine, or a team's server. */
export interface Grantor {
  allow(reference: string, options: AllowOptions): Promise<Allowed>;
  answer(reference: string, options: AnswerOptions): ReturnType<typeof answerRequest>;
  listHeld(reference: string): Promise<{ id: string; held: readonly HeldRequest[] }>;
}

const thisMachine = (flags: CommonFlags): Grantor => ({
  allow: async (reference, options) => allowHost(await runnerFor(flags), flags, reference, options),
  answer: async (reference, options) => answerRequest(await runnerFor(flags), flags, reference, options),
  async listHeld(reference) {
    const folder = await findRun(reference, optionsOf(flags));
    return { id: folder.id, held: (await listQuestions(folder)).held };
  },
});

export async function allow(
  reference: string,
  host: string,
  flags: AllowFlags,
  grantor = thisMachine(flags),
): Promise<void> {
  const { method: methods, path: paths, list, reason } = flags;
  const allowed = await grantor.allow(reference, { host, methods, paths, list, reason });
  if (flags.json) return printJson(allowed);
  const { id, rule, state, advice } = allowed;
  const lines = {
    live: [`Run ${id} may now reach ${rule}.`, advice],
    on_resume: [`Run ${id} gets ${rule} when you run \`mayfly resume ${id}\`.`, advice],
    already: [`Run ${id} may reach ${rule} already.`],
  };
  await printLines(lines[state].map(escapeLine));
}

async function showHeld(reference: string, request: string | undefined, flags: CommonFlags, grantor: Grantor) {
  const { id, held: all } = await grantor.listHeld(reference);
  const held = all.filter((each) => request === undefined || each.request === request);
  if (request !== undefined && held.length === 0) throw notWaiting(id, request);
  if (flags.json) return printJson(held);
  const paint = painterFor(process.stdout);
  const lines = held.flatMap((each) => [
    ...describeHeld(each, paint),
    `  mayfly answer ${id} ${each.request} --yes, or --no`,
  ]);
  await printLines(lines.length > 0 ? lines : [`No request of run ${id} is waiting.`]);
}

export async function answer(
  reference: string,
  request: string | undefined,
  flags: AnswerFlags,
  grantor = thisMachine(flags),
): Promise<void> {
  const { yes, no, reason } = flags;
  if (!yes && !no) return showHeld(reference, request, flags, grantor);
  if (request === undefined) {
    const remedy = `Read the request with \`mayfly answer ${reference}\`, and name its id.`;
    throw new MayflyError("bad_arguments", "An answer is for one request.", remedy);
  }
  const answered = await grantor.answer(reference, { request, allow: !no, reason });
  await (flags.json ? printJson(answered) : printLines([`Request ${request} was ${answered.verdict}.`]));
}
