import { MayflyError } from "../../base/errors.js";
import { findPlaces } from "../../base/places.js";
import { countOf, parseMilliseconds } from "../../base/units.js";
import { isFrozen } from "../../journal/freeze.js";
import { type Frozen, freeze as freezeAll, liftFreeze } from "../../ops/freeze.js";
import { escapeLine } from "../escape.js";
import { OUR_FAILURE } from "../exit-codes.js";
import type { CommonFlags } from "../flags.js";
import { painterFor, printJson, printLines } from "../output.js";
import { runnerFor } from "../runner.js";

export type FreezeFlags = CommonFlags & { lift?: boolean; reason?: string; since: string };

export function sinceMsOf({ since }: FreezeFlags): number {
  const sinceMs = parseMilliseconds(since);
  if (sinceMs !== undefined) return sinceMs;
  throw new MayflyError("bad_arguments", `--since ${since} is not an age.`, "Write one such as 7d.");
}

export async function printLifted(wasFrozen: boolean, flags: FreezeFlags): Promise<number> {
  const said = wasFrozen
    ? "Lifted. Loops take turns again. No stopped run restarts by itself: `mayfly resume` carries one on."
    : "It was not frozen.";
  await (flags.json ? printJson({ frozen: false }) : printLines([said]));
  return 0;
}

export async function printFrozen(frozen: Frozen, flags: FreezeFlags): Promise<number> {
  const { stopped, effects, problems } = frozen;
  const paint = painterFor(process.stdout);
  // A problem may be that the fleet was never reached.
  const [headline, where] =
    problems.length > 0
      ? [`This machine is frozen, with ${countOf(problems.length, "problem")}.`, " here"]
      : ["Frozen.", ""];
  const lines = [
    `${paint("bold", headline)} Stopped ${countOf(stopped.length, "run")}${stopped.length > 0 ? `: ${stopped.join(", ")}` : ""}. All evidence is kept.`,
    ...problems.map((problem) => `${paint("red", "problem")}: ${escapeLine(problem)}`),
    `${countOf(effects.length, "outside effect")} in the last ${escapeLine(flags.since)}${effects.length > 0 ? ":" : "."}`,
    ...effects.flatMap(({ runId, what, undo }) => [
      `  ${runId}  ${escapeLine(what)}`,
      `    ${paint("dim", "undo")} ${escapeLine(undo)}`,
    ]),
    `No run starts${where} until \`mayfly freeze --lift\`.`,
  ];
  await (flags.json ? printJson({ frozen: true, ...frozen }) : printLines(lines));
  return problems.length > 0 ? OUR_FAILURE : 0;
}

export async function freeze(flags: FreezeFlags): Promise<number> {
  const { home } = findPlaces();
  const { config, reason } = flags;
  const reachFleet = async () => (await runnerFor(flags)).fleet;
  if (!flags.lift)
    return printFrozen(await freezeAll({ home, config, reason, sinceMs: sinceMsOf(flags), reachFleet }), flags);
  const wasFrozen = (await (await reachFleet())?.liftFreeze()) || isFrozen(home);
  liftFreeze(home);
  return printLifted(wasFrozen, flags);
}
